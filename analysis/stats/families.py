"""Which cells are compared with which. A family is every test behind one claim."""

import itertools
from dataclasses import dataclass, field

from analysis.results.design import LABELLED_ONLY, PHASE, PHASES, Comparison, Design

Pair = tuple[int, int]
BASELINE = "against the baseline"
AGAINST_ORACLE = "against the oracle"
AGAINST_CONTROL = "against the control without alignment"
UNLABELLED_CLIPS = "against the control without unlabelled clips"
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
        return {step: pairs for step, pairs in matched.items() if pairs}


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
    families = [Family(BASELINE, dict.fromkeys(against))]
    controlled = [(at, cell.control) for at, cell in enumerate(design.cells) if cell.control is not None]
    families.append(Family(AGAINST_CONTROL, dict.fromkeys(controlled)))
    families.append(Family(UNLABELLED_CLIPS, dict.fromkeys(matcher.pairs({PHASE: PHASES[1]}, {PHASE: LABELLED_ONLY}))))
    for axis in design.axes:
        pairs = dict.fromkeys(itertools.chain.from_iterable(matcher.along(axis).values()))
        families.append(Family(f"along {axis}", pairs))
    if "selection" in design.axes:
        families.append(Family(AGAINST_ORACLE, dict.fromkeys(matcher.pairs({}, {"selection": "oracle"}))))
    if design.cells[0].method:
        declared = {comparison.name for comparison in design.comparisons}
        families += declared_families(design, [one for one in PAPER_COMPARISONS if one.name not in declared])
    return [family for family in families if family.margins]
