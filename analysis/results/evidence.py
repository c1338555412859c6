"""What a study's store holds beyond the scores. Large parts are loaded a cell at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.results.search import SearchResults

History = list[dict[str, float]]


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    classes: list[str]
    source: str
    labels: NDArray[np.int64]
    devices: NDArray[np.str_]
    groups: NDArray[np.str_]
    """Recording locations."""
    training_clips: dict[str, int]
    parallel_kept: int
    pools: dict[str, list[str]] = field(default_factory=dict)
    """The groups of devices that are scored together, if they are not the source and the targets."""

    def mask(self, domain: str) -> NDArray[np.bool_]:
        if domain in self.pools:
            return np.isin(self.devices, self.pools[domain])
        selected: NDArray[np.bool_] = self.devices == (self.source if domain in ("source", "target") else domain)
        return ~selected if domain == "target" else selected


@dataclass(frozen=True)
class CellEvidence:
    test_set: EvaluationSet
    settings: dict[str, str]
    probabilities: Callable[[int], NDArray[np.float32]]
    """Seed → clips × classes."""
    spectra: NDArray[np.float32]
    """Devices × (before, after the treatment) × bands."""
    parameters: int
    bytes: int
    macs: int
    epochs: list[int]
    """That a selection rule chose, by seed."""
    pseudo_labels: list[tuple[int, int]]
    """For each seed and round, the clips that got one and those that could have."""

    @property
    def cost_texts(self) -> list[str]:
        return [f"{amount:,}" for amount in (self.parameters, self.bytes, self.macs)]


@dataclass(frozen=True)
class Evidence:
    cells: dict[int, CellEvidence]
    """For the cells that have a result."""
    histories: list[tuple[str, Callable[[], list[History]]]]
    """Each training's label, and its finished seeds' epochs."""
    errors: dict[str, int]
    """How many stages failed with each message."""
    provenance: dict[str, str]
    searches: list[SearchResults] = field(default_factory=list)
