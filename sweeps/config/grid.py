"""Loads a study, and expands its listed cells and its grid."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from analysis.results.design import PHASE, Comparison
from asc.errors import InputError
from sweeps.config.cells import CellReader, Flat
from sweeps.config.combination import Combination
from sweeps.config.effects import Case, Idle, idle_axes, idle_settings, refuse, repeated_cells
from sweeps.config.header import Header
from sweeps.config.python_values import Overrides, Seeds, override_texts, plain
from sweeps.config.resolving import resolved_settings
from sweeps.config.search_space import Search
from sweeps.config.splits import split_axes
from sweeps.config.study import Study
from sweeps.config.studyfile import (
    StudySource,
    StudyText,
    apply_overrides,
    flatten,
    read_settings,
    read_study_text,
    take_section,
)
from sweeps.config.tuning import MAX_SEARCHES, SearchSection, Tuning
from sweeps.config.user_files import UserFiles
from sweeps.config.validation import validate, value_text
from sweeps.recipes.registry import RECIPES
from sweeps.workspace import RESERVED_NAMES
from trainables.store.folders import Store

MAX_COMBINATIONS = 20_000
MAX_SEED_RUNS = 200_000
DEFAULT_SEEDS = "20"
Entry = dict[str, Any]


def load_study(
    study: StudySource,
    seeds: Seeds = None,
    overrides: Overrides = (),
    store: Store | None = None,
    data: Path | None = None,
) -> Study:
    """Reads a study, and refuses whatever cannot run or has no effect. Only `splits.leave_out` needs `data`."""
    given, overrides = read_study_text(study), override_texts(overrides)
    loaded, idle = _read_study(given, plain(seeds), overrides, UserFiles(given.folder, store), data)
    loaded = replace(loaded, resolved=resolved_settings(read_settings(given, overrides), loaded, idle))
    if idle and overrides:
        # An override may narrow a study, and so leave parts of its file without a use.
        overridden = {name.removeprefix("grid.") for name in apply_overrides({}, overrides)}
        with suppress(InputError):
            idle_in_file = _read_study(given, 1, [], UserFiles(given.folder, store), data)[1]
            subjects = {part.subject for part in idle_in_file}
            idle = [part for part in idle if part.subject in subjects or part.origin in overridden]
    refuse(idle)
    return loaded


def _read_study(
    given: StudyText, seeds: Seeds, overrides: list[str], user_files: UserFiles, data: Path | None
) -> tuple[Study, list[Idle]]:
    settings = read_settings(given, overrides)
    if "grid" in settings:
        raise InputError(
            "grid is empty or is not a mapping. Give it axes such as `adaptation: [none, ADA]`, or leave it out."
        )
    stated_seeds = settings.pop("seeds", DEFAULT_SEEDS)
    seed_list = read_seeds(stated_seeds if seeds is None else seeds)
    axes, entries = take_section(settings, "grid"), _entries(settings)
    searched = take_section(settings, "search") if "search" not in settings else _no_search(settings.pop("search"))
    whole = {key: settings.pop(key) for key in list(settings) if key.split(".")[0] in Header.model_fields}
    header = validate(Header, whole)
    if not re.fullmatch(r"\w[\w .+-]{0,99}", header.name) or header.name.casefold() in RESERVED_NAMES:
        raise InputError(f"name: {header.name!r} cannot name a study's folder. Use letters, digits, `-` and `_`.")
    overridden = {*axes, *apply_overrides({}, overrides)} - {"name"}
    if twice := sorted(overridden.intersection(itertools.chain(*entries))):
        raise InputError(
            f"{twice[0]} is set by the listed cells, and again by the grid or --set. Edit the cells instead."
        )

    axes = {
        axis: values if isinstance(values, list) or values in ("", {}) else [values] for axis, values in axes.items()
    }
    splits = split_axes(header, settings, axes, data, user_files)
    axes |= splits
    averaged = _averaged(header, splits, axes, entries)

    def values_of(name: str) -> list[Any]:
        choices = searched.get(f"space.{name}.choice")
        single = [part[name] for part in (settings, *entries) if name in part]
        return [*single, *axes.get(name, ()), *(choices if isinstance(choices, list) else ())]

    def named_cell(name: str, beside: Mapping[str, Any]) -> Flat | None:
        entry = next((entry for entry in entries if str(entry.get("name", "")).casefold() == name.casefold()), None)
        shared = settings | {axis: beside[axis] for axis in axes if axis in beside}
        # What the study or the grid gives every cell as its teacher, the teacher itself goes without.
        shared = {setting: value for setting, value in shared.items() if setting not in recipe.names_cells}
        return entry and shared | {setting: entry[setting] for setting in _listed_axes([entry])}

    recipe = RECIPES[header.recipe]
    reader = CellReader(recipe, user_files, values_of, named_cell)
    section = SearchSection(searched, reader, settings) if searched else None
    cases = _expand(reader, settings, entries or [{}], axes, len(seed_list))
    combinations = list(_combinations(reader, entries or [{}], axes, cases))
    search = None
    if section:
        has_reference = not entries and set(axes) <= set(averaged)
        if has_reference and (header.baseline or header.comparisons):
            raise InputError(
                "A search without grid or cells tests its winner against the study's own settings. Leave out baseline "
                "and comparisons."
            )
        search = Tuning(_searches(section, entries or [{}], axes, cases, seed_list), has_reference, whole)
    idle = list(_idle_parts(reader, search, settings, entries, axes, cases))

    def selector(section: str, given: dict[str, str]) -> dict[str, str]:
        return _selector(section, given, reader, cases[0][0].settings, combinations[0].axes)

    baseline = selector("baseline", header.baseline)
    phases = reader.recipe.phases or [""]
    if not any(baseline.items() <= (cell.axes | {PHASE: phase}).items() for cell in combinations for phase in phases):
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
    study = Study(header, seed_list, combinations, baseline, comparisons, user_files, bool(entries), search, averaged)
    return study, idle


def _averaged(header: Header, splits: Iterable[str], axes: Collection[str], entries: list[Entry]) -> tuple[str, ...]:
    """Returns the axes over which the report averages."""
    averaged = tuple(dict.fromkeys([*splits, *(header.average or ())]))
    selectors = [header.baseline, *(side for one in header.comparisons for side in (one.cells, one.against))]
    for axis in averaged:
        if axis not in axes:
            raise InputError(f"average: {axis} is not an axis of the grid ({', '.join(axes) or 'which has none'}).")
        if axis in _listed_axes(entries):
            raise InputError(f"{axis} is set by the listed cells, and again by splits. Edit the cells instead.")
        if any(axis in map(str.casefold, selector) for selector in selectors):
            raise InputError(f"The report averages over {axis}, so baseline and comparisons cannot name it.")
    return averaged


def _searches(
    section: SearchSection, entries: list[Entry], axes: Iterable[str], cases: list[list[Case]], seeds: list[int]
) -> dict[int, Search]:
    if (size := sum(map(len, cases))) > MAX_SEARCHES:
        raise InputError(f"A search is limited to {MAX_SEARCHES:,} combinations, and the grid has {size:,}.")
    found = [
        section.search_of(case, pinned=[*axes, *entry])
        for entry, entry_cases in zip(entries, cases, strict=True)
        for case in entry_cases
    ]
    searches = {place: search for place, search in enumerate(found) if search}
    section.check(list(searches.values()), seeds)
    return searches


def read_seeds(given: object) -> list[int]:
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
        raise InputError("search is a section. Give it a setting such as `budget: 20`, or leave it out.")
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
    reader: CellReader, fixed: Flat, entries: list[Entry], axes: dict[str, list[Any]], seeds: int
) -> list[list[Case]]:
    """Returns, for each listed cell, a case for every point of the grid."""
    for axis in _listed_axes(entries):
        reader.vocabulary.require(axis, "cells")
    for axis, values in axes.items():
        reader.vocabulary.require(axis, "grid")
        if not values:
            raise InputError(f"grid.{axis} has no values, so the grid is empty.")
    size = len(entries) * math.prod(map(len, axes.values()))
    if size > MAX_COMBINATIONS or size * seeds > MAX_SEED_RUNS:
        raise InputError(
            f"The grid has {size:,} combinations and {seeds:,} seeds. A study is limited to {MAX_COMBINATIONS:,} "
            f"combinations, and to {MAX_SEED_RUNS:,} combinations × seeds."
        )

    def case(entry: Entry, point: tuple[Any, ...]) -> Case:
        settings = fixed | {name: entry[name] for name in _listed_axes([entry])} | dict(zip(axes, point, strict=True))
        return Case(settings, reader.read(settings))

    return [[case(entry, point) for point in itertools.product(*axes.values())] for entry in entries]


def _listed_axes(entries: list[Entry]) -> list[str]:
    return list(dict.fromkeys(key for entry in entries for key in entry if key != "name"))


def _combinations(
    reader: CellReader, entries: list[Entry], axes: Iterable[str], cases: list[list[Case]]
) -> Iterator[Combination]:
    listed = _listed_axes(entries)
    for entry, entry_cases in zip(entries, cases, strict=True):
        hidden = tuple(axis for axis in listed if "name" in entry or axis not in entry)
        for case in entry_cases:
            values = {axis: value_text(reader.value(case.config, axis)) for axis in (*listed, *axes)}
            yield Combination(values, case.config, case.settings, entry.get("name"), hidden)


def _idle_parts(
    reader: CellReader,
    search: Tuning | None,
    fixed: Flat,
    entries: list[Entry],
    axes: dict[str, list[Any]],
    cases: list[list[Case]],
) -> Iterator[Idle]:
    every_case = [*itertools.chain(*cases), *(search.cases if search else ())]
    # The study's own value of an axis is plainly replaced.
    yield from idle_settings(reader, (name for name in fixed if name not in axes), every_case)
    if search and not search.has_reference:
        for name in (name for name in fixed if any(name in one.space for one in search.searches.values())):
            yield Idle(name, name, "search.space has a range for it")
    yield from idle_axes(reader, axes, cases)
    labels = [f"the cell {entry.get('name', number)}" for number, entry in enumerate(entries, 1)]
    for place, (label, entry, entry_cases) in enumerate(zip(labels, entries, cases, strict=False)):
        yield from idle_settings(reader, _listed_axes([entry]), entry_cases, label, place)
    if len(entries) > 1:
        yield from repeated_cells(labels, cases)


def _selector(
    section: str, given: dict[str, str], reader: CellReader, first_cell: Flat, axes: Collection[str]
) -> dict[str, str]:
    """Returns axis values, spelled as the cells spell them."""
    given, phases = {axis.casefold(): value for axis, value in given.items()}, reader.recipe.phases
    phase = {PHASE: given.pop(PHASE).casefold()} if PHASE in given and phases else {}
    if phase and phase[PHASE] not in phases:
        raise InputError(f"{section}: the phases are {', '.join(phases)}.")
    if strangers := [axis for axis in given if axis not in axes]:
        raise InputError(f"{section}: {strangers[0]} is not an axis of the grid ({', '.join(axes)}).")
    if not given:
        return phase
    config = reader.read(first_cell | given)
    return {axis: value_text(reader.value(config, axis)) for axis in given} | phase
