"""A study as a file that stands alone: with its overrides, its seeds and the full paths of its files."""

from collections.abc import Sequence
from typing import Any

from asc.settings import Precision
from asc.usercode import map_texts
from sweeps.config.effects import Idle
from sweeps.config.study import Study
from sweeps.config.studyfile import as_yaml, flatten


def resolved_settings(given: dict[str, Any], study: Study, idle: Sequence[Idle]) -> dict[str, Any]:
    """Leaves out what overrides have made idle, since a file of its own would be refused for that."""
    unused = {name for part in idle if not part.within for name in (part.origin, f"grid.{part.origin}")}
    settings = {name: value for name, value in given.items() if name not in unused}
    if isinstance(cells := settings.get("cells"), list):
        dropped = {part.within for part in idle}
        settings["cells"] = [
            {name: value for name, value in flatten(cell) if (place, name) not in dropped}
            for place, cell in enumerate(cells)
            if (place, None) not in dropped
        ]
    head = {"name": study.name, "recipe": study.header.recipe, "seeds": written_seeds(study.seeds)}
    return head | {name: value for name, value in settings.items() if name not in head}


def written_seeds(seeds: list[int]) -> int | list[int]:
    return len(seeds) if seeds == list(range(len(seeds))) else seeds


def with_full_paths(settings: Any, study: Study) -> Any:
    return map_texts(settings, lambda text: str(study.user_files.paths.get(text, text)))


def resolved_yaml(study: Study, auto_precision: Precision, generates_audio: bool) -> str:
    """Names the precision that `auto` came to, so that other hardware trains the same stages."""
    settings = {
        name: value for name, value in study.resolved.items() if generates_audio or not name.startswith("synthetic")
    }
    if (
        all(combination.config.precision == "auto" for combination in study.combinations)
        and "precision" not in study.axes
    ):
        settings["precision"] = auto_precision
    return as_yaml(with_full_paths(settings, study))
