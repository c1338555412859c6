"""What a worker is asked to do, and what it says of its progress."""

from collections.abc import Generator, Mapping, Set
from typing import NamedTuple

from pydantic import BaseModel

from asc.settings import Acceleration
from trainables.specs import Spec


class Member(BaseModel):
    """One seed of a spec."""

    key: str
    seed: int
    parent: str | None


class Pack(BaseModel):
    """The work of one Tune trial."""

    store: str
    dataset: str
    spec: Spec
    members: list[Member]
    teachers: list[str] = []
    """The keys of the stages that hold the logits to distil."""
    threads: int
    gpus: float = 0
    """The trial's share of one GPU, or 0 on a CPU."""
    accelerations: tuple[Acceleration, ...] = ("eager",)
    """The ways in which its steps may run, the fastest first."""
    checkpoint_seconds: float = 1e9
    marker: str = ""
    versions: dict[str, str] = {}
    """The marker and the versions are what a worker's `node_problems` checks."""


class Headway(NamedTuple):
    epochs: dict[str, int]
    """The epochs that each seed has behind it, by its key."""
    notices: Set[str] = frozenset()
    """What the user should be told, once, about how the work runs."""
    latest: Mapping[str, Mapping[str, float]] = {}
    """The latest value of each of a seed's metrics, by its key."""


Work = Generator[Headway, None, None]
"""A pack at work. Closing it checkpoints the seeds."""
