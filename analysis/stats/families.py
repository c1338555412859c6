"""Which cells are compared with which. A family is every test behind one claim."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from analysis.results.design import LABELLED_ONLY, PHASE, PHASES, Comparison, Design

Pair = tuple[int, int]
BASELINE = "against the baseline"
AGAINST_ORACLE = "against the oracle"
AGAINST_CONTROL = "against the control without alignment"
UNLABELLED_CLIPS = "against the control without unlabelled clips"
NO_CONTROL = "against the first phase"
# Beyond this, an axis's values are compared with its first alone: all pairs would bury every finding.
MAX_VALUES_FOR_ALL_PAIRS = 8
PAPER_COMPARISONS = [
    Comparison(name="CADA against ADA", cells={"adaptation": "CADA"}, against={"adaptation": "ADA"}),
    *(
        Comparison(
            name="variance against mean only",
            cells={"normalization": both, "adaptation": "none"},
            against={"normalization": mean},
        )
        for both, mean in (("MVM", "MM"), ("MVN", "MN"))
    ),
]


@dataclass
class Family:
    name: str
    margins: dict[Pair, float | None] = field(default_factory=dict)
    """Its pairs, each with its margin of equivalence."""


class Matcher:
    """Finds cells of one test set that differ in given axes alone. A cell counts under each of its aliases."""

    def __init__(self, design: Design) -> None:
        self.test_sets = [cell.test_set for cell in design.cells]
        self.aliases = [(at, alias) for at, cell in enumerate(design.cells) for alias in cell.aliases]
        self.cell_of = {frozenset(alias.items()): at for at, alias in self.aliases}

    def pairs(self, cells: dict[str, str], against: dict[str, str]) -> list[Pair]:
        found = (
            (at, self.cell_of.get(frozenset((alias | against).items())))
            for at, alias in self.aliases
            if cells.items() <= alias.items()
        )
        test_sets = self.test_sets
        matched = ((at, other) for at, other in found if other is not None and other != at)
        return list(dict.fromkeys((at, other) for at, other in matched if test_sets[at] == test_sets[other]))

    def along(self, axis: str) -> dict[tuple[str, str], list[Pair]]:
        """Returns the matched pairs of cells for each value of an axis and each earlier value."""
        values = list(dict.fromkeys(alias[axis] for _, alias in self.aliases))
        few = len(values) <= MAX_VALUES_FOR_ALL_PAIRS
        steps = itertools.combinations(values, 2) if few else ((values[0], value) for value in values[1:])
        matched = {(value, earlier): self.pairs({axis: value}, {axis: earlier}) for earlier, value in steps}
        if axis == "adaptation":
            matched |= {step: self._with_own_settings(*step) for step, pairs in matched.items() if not pairs}
        return {step: pairs for step, pairs in matched.items() if pairs}

    def _with_own_settings(self, method: str, against: str) -> list[Pair]:
        """Pairs the cells of two methods that differ in nothing but the method and its settings, as listed ones may."""

        def with_method(name: str) -> list[tuple[int, object]]:
            aliases = ((at, alias) for at, alias in self.aliases if alias["adaptation"] == name)
            return [
                (at, (self.test_sets[at], *(value for axis, value in alias.items() if not axis.startswith("adapt"))))
                for at, alias in aliases
            ]

        others = {rest: at for at, rest in reversed(with_method(against))}
        return list(dict.fromkeys((at, others[rest]) for at, rest in with_method(method) if rest in others))


def declared_families(design: Design, comparisons: list[Comparison]) -> list[Family]:
    matcher, families = Matcher(design), {comparison.name: Family(comparison.name) for comparison in comparisons}
    for comparison in comparisons:
        families[comparison.name].margins |= dict.fromkeys(
            matcher.pairs(comparison.cells, comparison.against), comparison.margin
        )
    return list(families.values())


def default_families(design: Design) -> list[Family]:
    matcher, test_sets = Matcher(design), design.test_sets
    against = [(at, first) for name, first in design.baselines.items() for at in test_sets[name] if at != first]
    if design.phased and PHASE not in design.baseline:
        against = list(_at_equal_phases(design, matcher, against))
    families = [Family(BASELINE, dict.fromkeys(against))]
    controlled = [(at, cell.control) for at, cell in enumerate(design.cells) if cell.control is not None]
    families.append(Family(AGAINST_CONTROL, dict.fromkeys(controlled)))
    families.append(Family(UNLABELLED_CLIPS, dict.fromkeys(matcher.pairs({PHASE: PHASES[1]}, {PHASE: LABELLED_ONLY}))))
    if not families[-1].margins:
        families.append(Family(NO_CONTROL, dict.fromkeys(matcher.pairs({PHASE: PHASES[1]}, {PHASE: PHASES[0]}))))
    for axis in design.axes:
        pairs = dict.fromkeys(itertools.chain.from_iterable(matcher.along(axis).values()))
        families.append(Family(f"along {axis}", pairs))
    if "selection" in design.axes:
        families.append(Family(AGAINST_ORACLE, dict.fromkeys(matcher.pairs({}, {"selection": "oracle"}))))
    if design.cells[0].method:
        declared = {comparison.name for comparison in design.comparisons}
        families += declared_families(design, [one for one in PAPER_COMPARISONS if one.name not in declared])
    return [family for family in families if family.margins]


def _at_equal_phases(design: Design, matcher: Matcher, pairs: list[Pair]) -> Iterator[Pair]:
    """Moves each baseline to its cell's phase. Else a better network's gain would pass for the unlabelled clips'."""
    for cell, baseline in pairs:
        axes = design.cells[cell].axes
        # The baseline is shared by several second phases, and the cell meets the one that is most like its own.
        aliases = sorted(design.cells[baseline].aliases, key=lambda alias: -len(alias.items() & axes.items()))
        moved = (matcher.cell_of.get(frozenset((alias | {PHASE: axes[PHASE]}).items())) for alias in aliases)
        if (partner := next((place for place in moved if place is not None), cell)) != cell:
            yield cell, partner


def declared_by_default(design: Design) -> tuple[str, ...]:
    """Names the default families that a study is taken to have set out to test. A control cell declares its own."""
    if design.comparisons:
        return (BASELINE,) if design.baseline else ()
    return UNLABELLED_CLIPS, NO_CONTROL, AGAINST_CONTROL, BASELINE
