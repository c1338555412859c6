"""Scores by cell, seed and domain, with what is known about the gaps between them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.results.design import PARALLEL, TEST_SET, Design

Array = NDArray[np.float64]
CAVEATS, LABEL, IDLE_AXES, CONTROL = "caveats", "cell", "same_for_any", "control_cell"
TEST_RATIO, BUDGET, CHOSEN = "test_per_training_clip", "search_budget", "search_chose"
OPTIONAL_COLUMNS = (IDLE_AXES, CONTROL, TEST_SET, TEST_RATIO, BUDGET, CHOSEN, CAVEATS)
RESULT_COLUMNS = ["seed", "domain", "n", "accuracy", "macro_accuracy", "log_loss"]
ONLY_DOMAIN = "all"


@dataclass(frozen=True)
class Arm:
    """One cell's scores in one domain. One observation is one seed."""

    label: str
    scores: dict[int, float]
    missing: tuple[int, ...] = ()
    diverged: frozenset[int] = frozenset()

    @cached_property
    def values(self) -> Array:
        return np.array(list(self.scores.values()), dtype=np.float64)

    @property
    def n(self) -> int:
        return len(self.scores)

    @property
    def mean(self) -> float | None:
        return float(self.values.mean()) if self.n else None

    @property
    def sd(self) -> float | None:
        return float(self.values.std(ddof=1)) if self.n > 1 else None

    def without_diverged(self) -> "Arm":
        return Arm(self.label, {seed: score for seed, score in self.scores.items() if seed not in self.diverged})


@dataclass(frozen=True)
class Results:
    design: Design
    scores: pd.DataFrame
    """`cell` (its place in the design), `seed`, `domain` and a column per metric."""
    paired: bool = True
    summarised: bool = False
    """The scores stand in for published means and deviations, which they match exactly. They are never shown."""
    failed: dict[int, set[int]] = field(default_factory=dict)
    diverged: dict[int, set[int]] = field(default_factory=dict)
    planned: dict[int, list[int]] = field(default_factory=dict)
    """The seeds of the cells that are not meant to have the design's."""
    notes: list[str] = field(default_factory=list)
    """Every table and figure says these."""
    parallel: set[int] = field(default_factory=set)
    """The cells whose training kept parallel clips."""
    data_warnings: list[str] = field(default_factory=list)
    """The main table and the findings say these."""

    @property
    def caveats(self) -> list[str]:
        return [*self.notes, *(f"Data check: {warning.rstrip('.')}." for warning in self.data_warnings)]

    @cached_property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(self.scores["domain"])) or ["source", "target"]

    def arms(self, domain: str, metric: str) -> list[Arm]:
        if domain not in self.domains:
            raise ResultsError(f"There is no domain {domain!r}. The results have: {', '.join(self.domains)}.")
        if metric not in self.scores.columns:
            known = [name for name in self.scores.columns if name not in ("cell", "seed", "domain", "n")]
            raise ResultsError(f"There is no metric {metric!r}. The results have: {', '.join(known)}.")
        rows = self.scores[self.scores["domain"] == domain].dropna(subset=metric).sort_values("seed")
        found: list[dict[int, float]] = [{} for _ in self.design.cells]
        for cell, seed, score in zip(rows["cell"].tolist(), rows["seed"].tolist(), rows[metric].tolist(), strict=True):
            found[cell][seed] = score
        return [
            Arm(
                cell.label,
                found[at],
                tuple(seed for seed in self.planned.get(at, self.design.seeds) if seed not in found[at]),
                frozenset(self.diverged.get(at, ())),
            )
            for at, cell in enumerate(self.design.cells)
        ]

    def frame(self) -> pd.DataFrame:
        """Returns the rows of `results.csv`."""
        described = pd.DataFrame(
            cell.axes
            | {
                LABEL: cell.label,
                IDLE_AXES: "; ".join(cell.idle_axes),
                CONTROL: "" if cell.control is None else self.design.cells[cell.control].label,
                TEST_SET: cell.test_set,
                TEST_RATIO: cell.test_ratio or "",
                BUDGET: cell.tuned.budget if cell.tuned else "",
                CHOSEN: "; ".join(map("=".join, cell.tuned.chosen.items())) if cell.tuned else "",
                CAVEATS: "; ".join(dict.fromkeys([*cell.caveats, *([PARALLEL] if at in self.parallel else [])])),
            }
            for at, cell in enumerate(self.design.cells)
        )
        optional = [name for name in OPTIONAL_COLUMNS if (described[name] != "").any()]
        rows = self.scores.rename(columns={"cell": "place"}).join(described, on="place")
        return rows[[*self.design.axes, *RESULT_COLUMNS, LABEL, *optional]]
