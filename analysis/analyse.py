"""Every statistic of one set of results, worked out once for the tables, the figures and the report."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.results.averaging import average
from analysis.results.design import BEYOND_LIMITS, EVERY_PHASE, ORACLE, PHASE, POOLS, SETTINGS, UPPER_BOUND
from analysis.results.evidence import EvaluationSet, Evidence
from analysis.results.predictions import Counts, count_predictions
from analysis.results.scores import Array, Results
from analysis.results.search import WINNER
from analysis.stats.best import BestSet, BoldRule, best_set
from analysis.stats.bootstrap import bootstrap_differences
from analysis.stats.effects import axis_effects
from analysis.stats.families import BASELINE, Pair, declared_by_default, declared_families, default_families
from analysis.stats.power import SeedsNeeded, plan_seeds
from analysis.stats.splits import REDRAWS, corrected_test
from analysis.stats.ttests import Contrast, adjusted_together, as_family, contrast

ONLY_COLUMN = "all cells"
LOWER_IS_BETTER = re.compile(r"(?<![a-z])(loss|error)(?![a-z])")
DEFAULT_GAINS = (1.0, 2.0, 5.0)


@dataclass(frozen=True)
class Options:
    domain: str | None = None
    metric: str | None = None
    bold: BoldRule = "best"
    margin: float | None = None
    gain: float | None = None
    lower_is_better: bool = False
    declared_only: bool = False


class Column(NamedTuple):
    """A column of the main table. Its cells are ranked against each other."""

    group: str
    """A setting, a phase, or `ONLY_COLUMN`."""
    test_set: str
    cells: list[int]


class Analysis:
    def __init__(self, given: Results, options: Options, evidence: Evidence | None = None) -> None:
        self.given, self.given_evidence = given, evidence
        """The results and their evidence before any averaging."""
        self.averaged_axes = given.design.averaged
        averaged = average(given, self.averaged_axes)
        results, self.members = averaged.results, averaged.members
        if evidence:
            known = evidence.cells
            firsts = {at: known[cells[0]] for at, cells in enumerate(self.members) if known.keys() >= set(cells)}
            evidence = replace(evidence, cells=firsts)
        self.searches = evidence.searches if evidence else []
        self.tests_winner = any(one.name == WINNER for one in given.design.comparisons) and bool(self.searches)
        """Whether the study ends with the one test that its search set out to make."""
        options = replace(options, declared_only=True) if self.tests_winner else options
        self.results, self.design, self.options, self.evidence = results, results.design, options, evidence
        self.metric = options.metric or results.design.metric
        self.domain = options.domain or ("target" if "target" in results.domains else results.domains[0])
        self.arms = results.arms(self.domain, self.metric)
        self.sign = -1 if options.lower_is_better or LOWER_IS_BETTER.search(self.metric) else 1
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

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The columns of the main table by name, each with its cells in their row order."""
        cells, grouped = self.design.cells, defaultdict(list)
        for at in self.row_order:
            method = None if self.design.listed else cells[at].method
            group = cells[at].axes[PHASE] if self.design.phased else method.column if method else ONLY_COLUMN
            grouped[group, cells[at].test_set].append(at)
        return {
            ", ".join(filter(None, [group, test_set])): Column(group, test_set, grouped[group, test_set])
            for test_set in self.design.test_sets
            for group in (*SETTINGS, *EVERY_PHASE, ONLY_COLUMN)
            if (group, test_set) in grouped
        }

    @cached_property
    def row_order(self) -> list[int]:
        def rank(place: int) -> tuple[int, ...]:
            method = self.design.cells[place].method
            return method.row_order if method and not self.design.listed else ()

        return [place for places in self.design.test_sets.values() for place in sorted(places, key=rank)]

    @cached_property
    def gap_closed(self) -> dict[int, float]:
        """The share of the way from its baseline to its test set's best upper bound that each cell's mean has come."""
        shares, cells, test_sets = dict[int, float](), self.design.cells, self.design.test_sets
        for name, baseline in self.design.baselines.items():
            means = {at: self.sign * self.arms[at].values.mean() for at in test_sets[name] if self.is_whole(at)}
            bounds = [at for at in means if (method := cells[at].method) and method.adaptation == UPPER_BOUND]
            if bounds and baseline in means and (gap := max(map(means.__getitem__, bounds)) - means[baseline]) > 0:
                shares |= {at: float((mean - means[baseline]) / gap) for at, mean in means.items()}
        return shares

    def is_whole(self, cell: int) -> bool:
        return bool(self.arms[cell].n) and not self.arms[cell].missing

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
                {at: self.arms[at] for at in column.cells if self.can_lead(at)},
                results.paired,
                results.summarised,
                self.sign,
                self.options.bold,
            )
            for name, column in self.columns.items()
        }

    @cached_property
    def families(self) -> dict[str, dict[Pair, Contrast]]:
        planned = [] if self.options.declared_only else default_families(self.design)
        stated, by_default = declared_families(self.design, self.design.comparisons), declared_by_default(self.design)
        results, families = self.results, dict[str, dict[Pair, Contrast]]()
        for place, family in enumerate((*planned, *stated)):
            name = f"{family.name} (declared)" if family.name in families else family.name
            families[name] = {}
            for (a, b), margin in family.margins.items():
                given = (results.paired, margin or self.options.margin, results.summarised, self.sign)
                families[name][a, b] = test = contrast(self.arms[a], self.arms[b], *given)
                test.declared = place >= len(planned) or name in by_default
        if self.averaged_axes:
            self._add_tests_over_splits(families)
        else:
            self._add_bootstrap(families)
        for name, tests in families.items():
            as_family(name, list(tests.values()))
        adjusted_together([test for tests in families.values() for test in tests.values() if test.declared])
        return families

    @property
    def declared(self) -> list[str]:
        """The names of the families that the study set out to test."""
        return [name for name, tests in self.families.items() if all(test.declared for test in tests.values())]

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
        every_test = [test for family in self.families.values() for test in family.values()]
        planned = sorted(every_test, key=lambda test: not test.declared)
        best = (
            [] if self.options.declared_only else [test for column in self.best.values() for test in column.contrasts]
        )
        return [*planned, *self.effects, *best]

    @cached_property
    def seeds_needed(self) -> list[SeedsNeeded]:
        usual = [gain / 100 if self.small_scale else gain for gain in DEFAULT_GAINS]
        return plan_seeds(
            [test for test in self.tests if test.declared],
            [self.options.gain] if self.options.gain else usual,
            self.results.paired,
        )

    @cached_property
    def counts(self) -> dict[int, Counts]:
        """What each cell's predictions show. A mean of several cells has their sum, if their classes are the same."""
        cells, counts = self.given_evidence.cells if self.given_evidence else {}, {}
        for at, members in enumerate(self.members):
            parts = [cells[member] for member in members if member in cells]
            if self.arms[at].n and len({tuple(part.test_set.classes) for part in parts}) == 1:
                seeds, by_class = self.arms[at].scores, self.metric == "macro_accuracy"
                first, *others = (count_predictions(part, seeds, self.domain, by_class) for part in parts)
                counts[at] = replace(
                    first,
                    confusion=sum((other.confusion for other in others), first.confusion),
                    log_loss=sum((other.log_loss for other in others), first.log_loss),
                )
        return counts

    def _add_tests_over_splits(self, families: dict[str, dict[Pair, Contrast]]) -> None:
        cells, drawn = self.given.design.cells, set(self.given.design.test_set_axes).intersection(self.averaged_axes)
        if not drawn or not drawn <= REDRAWS or not all(cell.test_ratio for cell in cells):
            return
        parts = self.given.arms(self.domain, self.metric)

        def by_split(cell: int, seeds: list[int]) -> Array:
            scores = defaultdict[str, list[float]](list)
            for member in self.members[cell]:
                scores[cells[member].test_set] += [parts[member].scores.get(seed, np.nan) for seed in seeds]
            return np.array([np.mean(scores[name]) for name in sorted(scores)])

        for family in families.values():
            for (a, b), test in family.items():
                if seeds := [seed for seed in self.arms[a].scores if seed in self.arms[b].scores]:
                    differences = by_split(a, seeds) - by_split(b, seeds)
                    ratio = np.mean([cells[member].test_ratio or 0 for member in (*self.members[a], *self.members[b])])
                    test.splits = len(differences)
                    if outcome := corrected_test(differences, float(ratio)):
                        test.p_splits, test.splits_low, test.splits_high = outcome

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
