"""What a running stage keeps in the store, per seed, so that any pack on any node can take it up."""

import hashlib
import shutil

import safetensors.torch
import torch
from pydantic import BaseModel

from asc.digest import file_digest
from asc.engine.training import Weights
from asc.settings import Acceleration
from trainables.store.folders import Store, write_atomically

CHECKSUM_BYTES = 32


class Progress(BaseModel):
    """What the stage's folder would hold so far."""

    device_type: str
    started: float
    seconds: float
    history: list[dict[str, float]]
    acceleration: Acceleration = "eager"
    stepped_down: dict[Acceleration, str] = {}
    """Why each faster way to run its steps was passed over."""
    predictions: list[str] = []
    """The checksum of each epoch's predictions. They wait in files of their own, so a checkpoint does not grow."""


def save_checkpoint(store: Store, key: str, progress: Progress, state: Weights) -> None:
    described = torch.frombuffer(bytearray(progress.model_dump_json().encode()), dtype=torch.uint8)
    content = safetensors.torch.save(state | {"progress": described})
    write_atomically(store.checkpoint(key), hashlib.sha256(content).digest() + content)


def load_checkpoint(store: Store, key: str, device_type: str, watched: bool) -> tuple[Progress, Weights] | None:
    """Returns None if there is none that can be used. A `watched` training needs every epoch's predictions too."""
    if not store.checkpoint(key).exists():
        return None
    stored = store.checkpoint(key).read_bytes()
    if hashlib.sha256(stored[CHECKSUM_BYTES:]).digest() != stored[:CHECKSUM_BYTES]:
        return None
    state = safetensors.torch.load(stored[CHECKSUM_BYTES:])
    progress = Progress.model_validate_json(state.pop("progress").numpy().tobytes())
    # A CPU's random streams mean nothing to a GPU.
    if progress.device_type != device_type:
        return None
    if watched:
        files = [store.epoch_predictions(key) / str(epoch) for epoch in range(len(progress.history))]
        if [file_digest(path) for path in files if path.exists()] != progress.predictions:
            return None
        if len(progress.predictions) != len(files):
            return None
    return progress, state


def discard_checkpoint(store: Store, key: str) -> None:
    store.checkpoint(key).unlink(missing_ok=True)
    shutil.rmtree(store.epoch_predictions(key), ignore_errors=True)


def keep_predictions(store: Store, key: str, progress: Progress, predictions: Weights) -> None:
    content = safetensors.torch.save(predictions)
    write_atomically(store.epoch_predictions(key) / str(len(progress.predictions)), content)
    progress.predictions.append(hashlib.sha256(content).hexdigest())


def stacked_predictions(store: Store, key: str, progress: Progress) -> Weights:
    """Returns epochs × clips × classes for each set of clips."""
    stacked: Weights = {}
    epochs = len(progress.predictions)
    for epoch in range(epochs):
        for name, tensor in safetensors.torch.load_file(store.epoch_predictions(key) / str(epoch)).items():
            if name not in stacked:
                stacked[name] = tensor.new_empty(epochs, *tensor.shape)
            stacked[name][epoch] = tensor
    return stacked
