"""A study whose file has been read and checked."""

from dataclasses import dataclass, field
from typing import Any

from analysis.results.design import Comparison
from sweeps.config.combination import Combination
from sweeps.config.header import Header
from sweeps.config.tuning import Tuning
from sweeps.config.user_files import UserFiles
from sweeps.recipes.base import Config
from sweeps.recipes.registry import RECIPES


@dataclass(frozen=True)
class Study:
    """The cells that a user wants compared, with their seeds and everything that holds for all of them."""

    header: Header
    seeds: list[int]
    combinations: list[Combination]
    """The listed cells times the full product of the axes, in grid order."""
    baseline: dict[str, str]
    comparisons: list[Comparison]
    user_files: UserFiles = field(compare=False)
    listed: bool = False
    search: Tuning | None = None
    averaged: tuple[str, ...] = ()
    """The axes over which the report averages."""
    resolved: dict[str, Any] = field(default_factory=dict, compare=False)
    """Its settings by dotted name, as a file that needs no overrides would give them."""

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def recipe(self) -> type[Config]:
        return RECIPES[self.header.recipe]

    @property
    def axes(self) -> list[str]:
        return list(self.combinations[0].axes)
