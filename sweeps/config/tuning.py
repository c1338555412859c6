"""A study's `search:` section, and the search that it gives each cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from asc.errors import InputError
from asc.schema import UsualRange
from sweeps.config.cells import CellReader, Flat
from sweeps.config.effects import Case
from sweeps.config.search_space import MAX_BUDGET, Range, Search, SearchSettings, read_objective, read_range
from sweeps.config.studyfile import take_section
from sweeps.config.validation import validate
from sweeps.recipes.base import Config

MAX_SEARCHES = 1_000
Space = dict[str, Range]


@dataclass(frozen=True)
class Tuning:
    """The searches of a study."""

    searches: dict[int, Search]
    """Each search, by the place of its cell among the study's combinations."""
    has_reference: bool
    """Whether a winner is tested against the study's own settings. If not, it takes the place of its cell."""
    header: dict[str, Any] = field(compare=False)
    """The settings of the whole study, as it gave them."""

    @property
    def cases(self) -> list[Case]:
        return [case for search in self.searches.values() for case in search.cases]


class SearchSection:
    """The section as it was read, before the cells are known."""

    def __init__(self, given: dict[str, Any], reader: CellReader, fixed: Flat) -> None:
        """It takes the objective's settings out of `fixed`."""
        ranges = take_section(given, "space")
        if "space" in given:
            raise InputError("search.space needs a setting and its range, such as `model.rho: {integer: [0, 12]}`.")
        settings = validate(SearchSettings, given, "search.")
        self.objective = read_objective(settings.objective or reader.recipe.objectives[0], reader, fixed)
        self.settings = settings.model_copy(update={"objective": self.objective.name} if settings.objective else {})
        self.reader, self.space = reader, Space()
        for key, bounds in ranges.items():
            name, searched = read_range(key, bounds, reader, fixed)
            if self.space.setdefault(name, searched) is not searched:
                raise InputError(f"search.space gives {name} two ranges.")

    def search_of(self, case: Case, pinned: Sequence[str]) -> Search | None:
        """Returns a cell's search over the ranges that it uses, or None if it uses none.

        `pinned` names the settings that make the cell what it is, and that no range may change.
        """
        ranges = {name: searched for name, searched in self.space.items() if name not in pinned}
        if not self.space:
            ranges = {name: usual for name, usual in usual_ranges(case.config).items() if name not in case.settings}
        # A choice can switch another setting on.
        backgrounds = [{}, *({name: choice} for name, searched in ranges.items() for choice in searched.choices)]
        used = {name: searched for name, searched in ranges.items() if self._uses(case, name, searched, backgrounds)}
        # A label-free score would lower the upper bound, and every method would seem to close more of the gap.
        objective = read_objective("oracle", self.reader, {}) if case.config.is_upper_bound else self.objective
        return Search(self.settings, objective, used, self.reader, case.settings) if used else None

    def check(self, searches: Sequence[Search], seeds: list[int]) -> None:
        if unused := [name for name in self.space if not any(name in search.space for search in searches)]:
            raise InputError(
                f"search.space: {unused[0]} has no effect with the study's other settings. No cell uses it, or each "
                "that does has a value of its own."
            )
        if not searches:
            raise InputError(
                "search has nothing to tune: no method in use has a usual range for a setting that the study leaves "
                "open. Give search.space a range, such as `model.rho: {integer: [0, 12]}`."
            )
        if oversized := [search.grid_size for search in searches if search.budget > MAX_BUDGET]:
            raise InputError(
                f"The search's grid has {oversized[0]:,} points. Set search.budget to {MAX_BUDGET:,} or less."
            )
        if set(seeds) & set(searches[0].rungs[-1]):
            first = searches[0].rungs[0][0]
            raise InputError(f"seeds: those from {first:,} on choose the winner, and so cannot also test it.")
        if any(case.config.selects for search in searches for case in search.cases):
            raise InputError("A search scores the weights that a training ends with. Leave out selection.")

    def _uses(self, case: Case, name: str, searched: Range, backgrounds: Sequence[Flat]) -> bool:
        def stages(values: Flat) -> str:
            return self.reader.read(case.settings | values).fingerprint

        if len(searched.ends) == 1:
            return name not in self.reader.read(case.settings | {name: searched.ends[0]}).plugins.unused
        return any(len({stages(background | {name: end}) for end in searched.ends}) > 1 for background in backgrounds)


def usual_ranges(config: Config) -> Space:
    """Returns the ranges that a cell's plug-ins declare beside their defaults."""
    plugins = [choice.plugin_class for choice in config.plugins.choices.values()]
    return {
        f"{plugin.section}.{name}": Range(usual.low, usual.high, usual.log, plugin.model_fields[name].annotation is int)
        for plugin in plugins
        for name, usual in plugin.annotated_with(UsualRange).items()
    }
