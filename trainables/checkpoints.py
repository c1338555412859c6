"""A running stage's last checkpoint: one file per seed, so that any pack on any node can take it up."""

import hashlib

import safetensors.torch
import torch
from pydantic import BaseModel

from asc.engine.training import Weights
from trainables.store import Store, write_atomically

CHECKSUM_BYTES = 32


class Progress(BaseModel):
    """What the stage's folder would hold so far."""

    device_type: str
    started: float
    seconds: float
    history: list[dict[str, float]]


def save_checkpoint(store: Store, key: str, progress: Progress, state: Weights) -> None:
    described = torch.frombuffer(bytearray(progress.model_dump_json().encode()), dtype=torch.uint8)
    content = safetensors.torch.save(state | {"progress": described})
    write_atomically(store.checkpoint(key), hashlib.sha256(content).digest() + content)


def load_checkpoint(store: Store, key: str, device_type: str) -> tuple[Progress, Weights] | None:
    """None if there is none that can be used: the stage then starts from its beginning."""
    if not store.checkpoint(key).exists():
        return None
    stored = store.checkpoint(key).read_bytes()
    if hashlib.sha256(stored[CHECKSUM_BYTES:]).digest() != stored[:CHECKSUM_BYTES]:
        return None
    state = safetensors.torch.load(stored[CHECKSUM_BYTES:])
    progress = Progress.model_validate_json(state.pop("progress").numpy().tobytes())
    # A CPU's random streams mean nothing to a GPU.
    return (progress, state) if progress.device_type == device_type else None
