"""A store to throw away, with datasets of random features, in which stages are tried or timed."""

from pathlib import Path

import numpy as np

from asc.features.moments import clip_moments
from asc.settings import FeatureSettings
from trainables.store.folders import Store
from trainables.store.indices import EvaluationIndex, TrainingIndex

Indices = tuple[TrainingIndex, EvaluationIndex]


def scratch_store(folder: Path, real: Store) -> Store:
    """Returns a store in an empty folder, which shares the real store's copies of the user's code and files."""
    for section in ("code", "imported"):
        (folder / section).symlink_to(real.root / section)
    return Store(folder)


def write_indices(store: Store, key: str, indices: Indices) -> None:
    with store.building(store.dataset(key)) as draft:
        for index in indices:
            index.save(draft)


def write_dataset(store: Store, key: str, indices: Indices, settings: FeatureSettings, clips: int) -> None:
    write_indices(store, key, indices)
    features = np.random.default_rng(0).standard_normal((clips, settings.bands, settings.frames), np.float32)
    with store.building(store.features(indices[0].features)) as draft:
        np.save(draft / "logmel.npy", features)
        np.save(draft / "moments.npy", np.array([clip_moments(clip) for clip in features]))
