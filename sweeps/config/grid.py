"""Loads a study, and expands its listed cells and its grid."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from analysis.results.design import EVERY_PHASE, PHASE, Comparison
from asc.errors import InputError
from asc.schema import is_reference
from sweeps.config.combination import Combination
from sweeps.config.header import Header
from sweeps.config.search_space import read_search
from sweeps.config.study import Study
from sweeps.config.studyfile import apply_overrides, flatten, locate, read_settings, take_section
from sweeps.config.user_files import collect_user_files
from sweeps.config.validation import require_setting, setting_of, validate, value_text
from sweeps.recipes.base import Config
from sweeps.recipes.registry import RECIPES
from sweeps.workspace import RESERVED_NAMES

MAX_COMBINATIONS = 20_000
MAX_SEED_RUNS = 200_000
DEFAULT_SEEDS = "20"
Entry = dict[str, Any]


def load_study(study: str | Path, seeds: int | None = None, overrides: Iterable[str] = ()) -> Study:
    path, overrides = locate(study), list(overrides)
    settings = read_settings(path, overrides)
    if "grid" in settings:
        raise InputError(
            "grid is empty or is not a mapping. Give it axes such as `adaptation: [none, ADA]`, or leave it out."
        )
    stated_seeds = settings.pop("seeds", DEFAULT_SEEDS)
    seed_list = _seeds(stated_seeds if seeds is None else seeds)
    axes, entries = take_section(settings, "grid"), _entries(settings)
    searched = take_section(settings, "search") if "search" not in settings else _no_search(settings.pop("search"))
    whole = {key: settings.pop(key) for key in list(settings) if key.split(".")[0] in Header.model_fields}
    header = validate(Header, whole)
    if not re.fullmatch(r"\w[\w .+-]{0,99}", header.name) or header.name.casefold() in RESERVED_NAMES:
        raise InputError(f"name: {header.name!r} cannot name a study's folder. Use letters, digits, `-` and `_`.")
    recipe = RECIPES[header.recipe]
    if searched and (axes or entries or header.baseline or header.comparisons):
        raise InputError(
            "A search compares its winner with the study's own settings. Leave out grid, cells, baseline and "
            "comparisons."
        )
    overridden = {*axes, *apply_overrides({}, overrides)} - {"name"}
    if twice := sorted(overridden.intersection(itertools.chain(*entries))):
        raise InputError(
            f"{twice[0]} is set by the listed cells, and again by the grid or --set. Edit the cells instead."
        )

    combinations = list(_expand(recipe, settings, entries or [{}], axes, len(seed_list)))
    search = read_search(searched, recipe, settings, whole, seed_list) if searched else None
    configs = [one.config for one in (*combinations, *(search.corners if search else ()))]
    _check_options(configs)

    def selector(section: str, given: dict[str, str]) -> dict[str, str]:
        return _selector(section, given, recipe, settings, combinations)

    baseline = selector("baseline", header.baseline)
    if not any(
        baseline.items() <= (one.axes | {PHASE: phase}).items() for one in combinations for phase in EVERY_PHASE
    ):
        raise InputError(f"baseline: the grid has no cell with {baseline}.")
    comparisons = [
        Comparison(
            name=declared.name,
            cells=selector("comparisons", declared.cells),
            against=selector("comparisons", declared.against),
            margin=declared.margin,
        )
        for declared in header.comparisons
    ]
    user_files = collect_user_files(configs, path.parent)
    return Study(header, seed_list, combinations, baseline, comparisons, user_files, bool(entries), search)


def _seeds(given: object) -> list[int]:
    try:
        if not isinstance(given, list):
            return list(range(TypeAdapter(Annotated[int, Field(ge=1, le=MAX_SEED_RUNS)]).validate_python(given)))
        seeds = TypeAdapter(
            Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(min_length=1)]
        ).validate_python(given)
    except ValidationError:
        raise InputError(
            f"seeds: {given!r} is neither a count from 1 to {MAX_SEED_RUNS:,} nor a list of seeds."
        ) from None
    if len(set(seeds)) < len(seeds):
        raise InputError("seeds: a seed is listed twice, which would count one run as two.")
    return sorted(seeds)


def _no_search(given: object) -> dict[str, Any]:
    if str(given).casefold() not in ("none", "null"):
        raise InputError(
            "search is a section. Give it a space such as `model.rho: {integer: [0, 12]}`, or leave it out."
        )
    return {}


def _entries(settings: dict[str, Any]) -> list[Entry]:
    given = take_section(settings, "cells") or settings.pop("cells", "none")
    if str(given).casefold() in ("none", "null"):
        return []
    if not isinstance(given, list) or not given or not all(isinstance(entry, dict) for entry in given):
        raise InputError("cells is a list of settings, such as `- {name: mine, adaptation: DANN, adapt.weight: 0.1}`.")
    entries = [dict(flatten(entry)) for entry in given]
    names = [entry["name"] for entry in entries if "name" in entry]
    if not all(isinstance(name, str) and name.strip() for name in names) or len({*map(str.casefold, names)}) < len(
        names
    ):
        raise InputError("cells: each name must be a text of its own.")
    return entries


def _expand(
    recipe: type[Config], fixed: dict[str, Any], entries: list[Entry], axes: dict[str, Any], seeds: int
) -> Iterator[Combination]:
    listed = list(dict.fromkeys(key for entry in entries for key in entry if key != "name"))
    for axis in listed:
        require_setting(recipe, axis, "cells")
    for axis, values in axes.items():
        require_setting(recipe, axis, "grid")
        if values in ([], "", {}):
            raise InputError(f"grid.{axis} has no values, so the grid is empty.")
    choices = [values if isinstance(values, list) else [values] for values in axes.values()]
    size = len(entries) * math.prod(map(len, choices))
    if size > MAX_COMBINATIONS or size * seeds > MAX_SEED_RUNS:
        raise InputError(
            f"The grid has {size:,} combinations and {seeds:,} seeds. A study is limited to {MAX_COMBINATIONS:,} "
            f"combinations, and to {MAX_SEED_RUNS:,} combinations × seeds."
        )
    for entry in entries:
        name, own = entry.get("name"), {key: value for key, value in entry.items() if key != "name"}
        hidden = tuple(axis for axis in listed if name or axis not in own)
        for values in itertools.product(*choices):
            config = validate(recipe, fixed | own | dict(zip(axes, values, strict=True)))
            yield Combination(
                {axis: value_text(setting_of(config, axis)) for axis in (*listed, *axes)}, config, name, hidden
            )


def _check_options(configs: list[Config]) -> None:
    for section, setting in (("model", "model.name"), ("adapt", "adaptation")):
        given = section in type(configs[0]).model_fields and any(getattr(one, section).options for one in configs)
        if given and not any(is_reference(setting_of(one, setting)) for one in configs):
            raise InputError(f"{section}.options go to your own module:Class, but the study names none.")


def _selector(
    section: str, given: dict[str, str], recipe: type[Config], fixed: dict[str, Any], combinations: list[Combination]
) -> dict[str, str]:
    """Axis values, spelled as the cells spell them."""
    given, axes = {axis.casefold(): value for axis, value in given.items()}, combinations[0].axes
    phase = {PHASE: given.pop(PHASE).casefold()} if PHASE in given and "finetune" in recipe.model_fields else {}
    if phase and phase[PHASE] not in EVERY_PHASE:
        raise InputError(f"{section}: the phases are {', '.join(EVERY_PHASE)}.")
    if strangers := [axis for axis in given if axis not in axes]:
        raise InputError(f"{section}: {strangers[0]} is not an axis of the grid ({', '.join(axes)}).")
    if not given:
        return phase
    config = validate(recipe, fixed | {axis: setting_of(combinations[0].config, axis) for axis in axes} | given)
    return {axis: value_text(setting_of(config, axis)) for axis in given} | phase
