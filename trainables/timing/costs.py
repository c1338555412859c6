"""What `plan --measure` asks a worker, and what it learns."""

from pydantic import BaseModel

from trainables.specs import Spec


class Probe(BaseModel):
    """One stage to time. Its parent comes before it."""

    shape: str
    parent: str | None
    spec: Spec
    dataset: str


class Cost(BaseModel):
    """In seconds and bytes, for one seed's share of its pack."""

    first: float
    """What a worker pays once for this shape, such as compilation."""
    setup: float
    epoch: float
    bytes: int
    epoch_bytes: int
