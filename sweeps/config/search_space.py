"""One cell's search: its ranges, its budget and its objective."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from asc.errors import InputError
from asc.evaluation.registry import RULES
from asc.evaluation.rules import SelectionRule
from asc.plugins import Choice
from asc.schema import Count, Settings, folded, is_reference
from sweeps.config.cells import CellReader
from sweeps.config.combination import Combination
from sweeps.config.effects import Case
from sweeps.config.validation import value_text

MAX_BUDGET = 10_000
DEFAULT_BUDGET = 20
# Candidates are scored on seeds from here on, which leaves the study's own fresh for the winner.
FIRST_SEED = 1_000_000
DIGITS = 3
KINDS = {"uniform": "uniform", "loguniform": "log_uniform", "integer": "integer", "choice": "choice"}
Values = dict[str, Any]


class SearchSettings(Settings):
    sampler: Literal["optuna", "grid", "random"] = "optuna"
    objective: str | None = None
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] | None = None
    batch: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = 4
    seeds: Annotated[int, Field(ge=1, le=1_000)] = 3
    halving: Annotated[int, Field(ge=2)] | None = None
    points: Annotated[Count, Field(ge=2, le=MAX_BUDGET)] = 5
    sampler_seed: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True)
class Range:
    low: float = 0
    high: float = 0
    log: bool = False
    whole: bool = False
    choices: tuple[Any, ...] = ()

    def at(self, share: float) -> Any:
        """Returns the value that lies this far along the range, from 0 to 1."""
        if self.choices:
            return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]
        if self.log:
            return self.tidy(self.low * (self.high / self.low) ** share)
        # Each whole number takes an equal share.
        return self.tidy(self.low - self.whole / 2 + share * (self.high - self.low + self.whole))

    def tidy(self, value: float) -> float:
        """Rounds a value to be short enough for a label, yet fine enough for a narrow range."""
        digits = DIGITS + max(0, math.floor(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))))
        bounded = min(max(round(value) if self.whole else float(f"{value:.{digits}g}"), self.low), self.high)
        return int(bounded) if self.whole else bounded

    def steps(self, points: int) -> list[Any]:
        """Returns a grid's values: every choice, every whole number of a plain range, or evenly spaced points."""
        if self.choices:
            return list(self.choices)
        if self.whole and not self.log and self.high - self.low < MAX_BUDGET:
            return list(range(int(self.low), int(self.high) + 1))
        return list(dict.fromkeys(self.at(step / (points - 1)) for step in range(points)))

    @property
    def ends(self) -> list[Any]:
        return list(self.choices) or [self.tidy(self.low), self.tidy(self.high)]


@dataclass(frozen=True)
class Search:
    settings: SearchSettings
    objective: Choice[SelectionRule]
    space: dict[str, Range]
    reader: CellReader = field(compare=False)
    fixed: dict[str, Any] = field(compare=False)
    """The cell's other settings, as the study gave them."""
    excess: Callable[[Values], list[str]] | None = field(default=None, compare=False)
    """Describes how a candidate is beyond the study's limits. It is None if there are no limits."""

    def combination(self, values: Mapping[str, Any]) -> Combination:
        settings = self.fixed | dict(values)
        config = self.reader.read(settings)
        return Combination({name: value_text(self.reader.value(config, name)) for name in self.space}, config, settings)

    @property
    def cases(self) -> list[Case]:
        """The cells that have one setting at an end of its range, and the others as the study has them."""
        corners = (self.fixed | {name: end} for name, searched in self.space.items() for end in searched.ends)
        return [Case(settings, self.reader.read(settings)) for settings in corners]

    @property
    def grid_size(self) -> int:
        return math.prod(len(own.steps(self.settings.points)) for own in self.space.values())

    @property
    def budget(self) -> int:
        if self.settings.sampler == "grid":
            return min(self.settings.budget or self.grid_size, self.grid_size)
        return self.settings.budget or DEFAULT_BUDGET

    @property
    def batch(self) -> int:
        """Candidates that learn nothing from each other all run at once."""
        return self.settings.batch if self.settings.sampler == "optuna" or self.settings.halving else self.budget

    @property
    def rungs(self) -> list[list[int]]:
        """The seeds that a batch's survivors have after each round of halving."""
        counts, factor = [self.settings.seeds], self.settings.halving
        while factor and counts[0] > 1:
            counts.insert(0, math.ceil(counts[0] / factor))
        return [list(range(FIRST_SEED, FIRST_SEED + count)) for count in counts]


def read_objective(given: str, reader: CellReader, fixed: dict[str, Any]) -> Choice[SelectionRule]:
    """Returns the rule of this name, and takes its settings out of `fixed`."""
    name, bundled = RULES.spelled(given), reader.recipe.objectives
    if name is None and re.search(r"test|target|^\dacc|^(macro)?accuracy$", folded(given)):
        raise InputError(
            f"search.objective {given} would read test labels, and the winner's test score would then mean "
            f"nothing. Choose from {', '.join(bundled)}."
        )
    if name is None or not (name in bundled or is_reference(name)):
        raise InputError(f"search.objective: this recipe has {' and '.join(bundled)}, not {name or given}.")
    rule, values = reader.choose(RULES, name, fixed)
    if rule.plugin_class.on_target and reader.recipe.data_role != "devices":
        raise InputError(f"search.objective: {name} scores target devices, which this recipe does not have.")
    for setting in values:
        fixed.pop(setting, None)
    return rule


def read_range(key: str, given: Any, reader: CellReader, fixed: dict[str, Any]) -> tuple[str, Range]:
    name, _, last = key.rpartition(".")
    kind = KINDS.get(folded(last))
    reader.vocabulary.require(name if kind or name in reader.vocabulary else key, "search.space")
    if kind is None:
        raise InputError(
            f"search.space.{key}: give the range as {{uniform: [low, high]}}, log_uniform, integer, or "
            f"{{choice: [values]}}."
        )
    if name.startswith("data."):
        raise InputError(
            f"search.space: {name} chooses the test clips or the validation clips, so the candidates' scores could "
            "not be compared."
        )
    if kind == "choice":
        if not isinstance(given, list) or not given:
            raise InputError(f"search.space.{key} needs a list of values.")
        return name, Range(choices=tuple(given))
    try:
        low, high = TypeAdapter(tuple[Annotated[float, Field(allow_inf_nan=False)], ...]).validate_python(given)
    except (ValidationError, ValueError):
        raise InputError(f"search.space.{key} cannot be {given!r}: it should be [low, high].") from None
    if low >= high or (kind == "log_uniform" and low <= 0) or (kind == "integer" and (low % 1 or high % 1)):
        extra = {"log_uniform": " and above 0", "integer": ", and both whole numbers"}.get(kind, "")
        raise InputError(f"search.space.{key} cannot be [{low:g}, {high:g}]: low should be below high{extra}.")
    sample = reader.value(reader.read(fixed | {name: given[0]}), name)
    if isinstance(sample, bool) or not isinstance(sample, int | float):
        raise InputError(f"search.space: {name} is not a number. Give it {{choice: [values]}}.")
    whole = kind == "integer" or (isinstance(sample, int) and ".options." not in name)
    return name, Range(low, high, kind == "log_uniform", whole)
