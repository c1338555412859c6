"""One point of a grid or of a search."""

from dataclasses import dataclass, field
from typing import Any

from analysis.results.design import Tuned
from sweeps.recipes.base import Config


@dataclass(frozen=True)
class Combination:
    axes: dict[str, str]
    config: Config
    settings: dict[str, Any] = field(compare=False)
    """What the config was read from, by dotted name."""
    name: str | None = None
    hidden: tuple[str, ...] = ()
    """The axes that its label leaves out: those that its name stands for, or that only other listed cells set."""
    caveats: tuple[str, ...] = ()
    tuned: Tuned | None = None
    untuned: Config | None = None
    """If a search chose some of its settings, these say which, and what the cell was before."""
