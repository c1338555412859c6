"""A study whose file has been read and checked."""

from dataclasses import dataclass

from analysis.results.design import Comparison
from sweeps.config.combination import Combination
from sweeps.config.header import Header
from sweeps.config.search_space import Search
from sweeps.config.user_files import UserFiles


@dataclass(frozen=True)
class Study:
    header: Header
    seeds: list[int]
    combinations: list[Combination]
    """The listed cells times the full product of the axes, in grid order."""
    baseline: dict[str, str]
    comparisons: list[Comparison]
    user_files: UserFiles
    listed: bool = False
    search: Search | None = None

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def axes(self) -> list[str]:
        return list(self.combinations[0].axes)
