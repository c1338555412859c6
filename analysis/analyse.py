"""Every statistic of one set of results, worked out once for the tables, the figures and the report."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.results.design import BEYOND_LIMITS, EVERY_PHASE, ORACLE, PHASE, POOLS, SETTINGS
from analysis.results.evidence import EvaluationSet, Evidence
from analysis.results.predictions import Counts, count_predictions
from analysis.results.scores import Arm, Results
from analysis.stats.best import BestSet, BoldRule, best_set
from analysis.stats.bootstrap import bootstrap_differences
from analysis.stats.effects import axis_effects
from analysis.stats.families import BASELINE, Pair, declared_families, default_families
from analysis.stats.power import SeedsNeeded, plan_seeds
from analysis.stats.ttests import Contrast, as_family, contrast

ONLY_COLUMN = "all cells"
DEFAULT_GAINS = (1.0, 2.0, 5.0)


@dataclass(frozen=True)
class Options:
    domain: str | None = None
    metric: str | None = None
    bold: BoldRule = "holm"
    margin: float | None = None
    gain: float | None = None
    lower_is_better: bool = False
    declared_only: bool = False


class Analysis:
    def __init__(self, results: Results, options: Options, evidence: Evidence | None = None) -> None:
        # A search ends with the one test that it set out to make.
        options = replace(options, declared_only=True) if evidence and evidence.search else options
        self.results, self.design, self.options, self.evidence = results, results.design, options, evidence
        self.metric = options.metric or results.design.metric
        self.domain = options.domain or ("target" if "target" in results.domains else results.domains[0])
        self.arms = results.arms(self.domain, self.metric)
        self.sign = -1 if options.lower_is_better or self.metric == "log_loss" else 1
        # Accuracy as a fraction needs more decimals than accuracy in percent.
        self.small_scale = 0 < max((np.abs(arm.values).max() for arm in self.arms if arm.n), default=0) < 5
        self.digits = 3 if self.small_scale else 1

    @property
    def measure(self) -> str:
        """Such as `target accuracy`."""
        metric = self.metric.replace("_", " ")
        return metric if len(self.results.domains) == 1 or self.domain == POOLS[0] else f"{self.domain} {metric}"

    @property
    def figure_notes(self) -> list[str]:
        """A figure has room for the caveats, but not for what only describes the method."""
        return [note for note in self.results.notes if note not in self.design.notes]

    @property
    def baseline(self) -> Arm:
        return self.arms[self.design.baseline_cell]

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """The cells of each column of the main table, in its row order."""
        cells, grouped = self.design.cells, defaultdict(list)
        for at in self.row_order:
            method = None if self.design.listed else cells[at].method
            grouped[cells[at].axes[PHASE] if self.design.phased else method.column if method else ONLY_COLUMN].append(
                at
            )
        return {name: grouped[name] for name in (*SETTINGS, *EVERY_PHASE, ONLY_COLUMN) if name in grouped}

    @cached_property
    def row_order(self) -> list[int]:
        methods = [None if self.design.listed else cell.method for cell in self.design.cells]
        return sorted(range(len(methods)), key=lambda at: method.row_order if (method := methods[at]) else ())

    def can_lead(self, cell: int) -> bool:
        return {ORACLE, BEYOND_LIMITS}.isdisjoint(self.design.cells[cell].caveats)

    @property
    def cannot_lead(self) -> list[str]:
        """The caveats that keep some of the cells from counting as the best."""
        return [mark for mark in (ORACLE, BEYOND_LIMITS) if any(mark in cell.caveats for cell in self.design.cells)]

    @cached_property
    def best(self) -> dict[str, BestSet]:
        results = self.results
        return {
            name: best_set(
                name,
                {at: self.arms[at] for at in cells if self.can_lead(at)},
                results.paired,
                results.summarised,
                self.sign,
                self.options.bold,
            )
            for name, cells in self.columns.items()
        }

    @cached_property
    def families(self) -> dict[str, dict[Pair, Contrast]]:
        planned = [] if self.options.declared_only else default_families(self.design)
        families = {}
        for family in (*planned, *declared_families(self.design, self.design.comparisons)):
            tests = [
                contrast(
                    self.arms[a],
                    self.arms[b],
                    self.results.paired,
                    margin or self.options.margin,
                    self.results.summarised,
                    self.sign,
                )
                for (a, b), margin in family.margins.items()
            ]
            name = f"{family.name} (declared)" if family.name in families else family.name
            families[name] = dict(zip(family.margins, as_family(name, tests), strict=True))
        self._add_bootstrap(families)
        return families

    @property
    def against_baseline(self) -> dict[int, Contrast]:
        return {cell: test for (cell, _), test in self.families.get(BASELINE, {}).items()}

    @cached_property
    def effects(self) -> list[Contrast]:
        return (
            axis_effects(self.design, self.arms, self.sign)
            if self.results.paired and not self.options.declared_only
            else []
        )

    @cached_property
    def tests(self) -> list[Contrast]:
        planned = [test for family in self.families.values() for test in family.values()]
        best = (
            [] if self.options.declared_only else [test for column in self.best.values() for test in column.contrasts]
        )
        return [*planned, *self.effects, *best]

    @cached_property
    def seeds_needed(self) -> list[SeedsNeeded]:
        usual = [gain / 100 if self.small_scale else gain for gain in DEFAULT_GAINS]
        first_family = next(iter(self.families.values()), {})
        return plan_seeds(
            list(first_family.values()), [self.options.gain] if self.options.gain else usual, self.results.paired
        )

    @cached_property
    def counts(self) -> dict[int, Counts]:
        cells = self.evidence.cells if self.evidence else {}
        return {
            at: count_predictions(cell, self.arms[at].scores, self.domain, by_class=self.metric == "macro_accuracy")
            for at, cell in cells.items()
            if self.arms[at].n
        }

    def _add_bootstrap(self, families: dict[str, dict[Pair, Contrast]]) -> None:
        if not self.evidence or not self.results.paired or self.metric not in ("accuracy", "macro_accuracy"):
            return
        by_test_set: dict[EvaluationSet, list[int]] = defaultdict(list)
        for at, counts in self.counts.items():
            if not self.arms[at].missing and min(counts.correct.shape) > 1:
                by_test_set[self.evidence.cells[at].test_set].append(at)
        for cells in by_test_set.values():
            place = {cell: at for at, cell in enumerate(cells)}
            tests = [
                ((place[a], place[b]), test)
                for family in families.values()
                for (a, b), test in family.items()
                if a in place and b in place and test.p is not None
            ]
            if tests:
                correct = np.array([self.counts[cell].correct for cell in cells])
                intervals = bootstrap_differences(
                    correct, self.counts[cells[0]].clips, self.counts[cells[0]].strata, [pair for pair, _ in tests]
                )
                for (_, test), (low, high) in zip(tests, intervals.tolist(), strict=True):
                    test.bootstrap_low, test.bootstrap_high = low, high
