"""Validates a study's settings and expands its grid."""

import difflib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from analysis.design import Comparison
from asc.errors import InputError
from asc.settings import NULL_WORDS, is_reference
from sweeps.code import collect_code
from sweeps.study import Combination, Config, Header, Study
from sweeps.studyfile import locate, read_settings
from sweeps.workspace import RESERVED_NAMES

Model = TypeVar("Model", bound=BaseModel)
MAX_COMBINATIONS = 20_000
MAX_SEED_RUNS = 200_000
DEFAULT_SEEDS = "20"
OPTION = re.compile(r"(model|adapt)\.options\.(\w+)")


def load_study(study: str | Path, seeds: int | None = None, overrides: Iterable[str] = ()) -> Study:
    path = locate(study)
    settings = read_settings(path, overrides)
    if "grid" in settings:
        raise InputError(
            "grid is empty or is not a mapping. Give it axes such as `adaptation: [none, ADA]`, or leave it out."
        )
    stated_seeds = settings.pop("seeds", DEFAULT_SEEDS)
    seed_list = _seeds(stated_seeds if seeds is None else seeds)
    axes = {key.removeprefix("grid."): settings.pop(key) for key in list(settings) if key.startswith("grid.")}
    header = _validate(
        Header, {key: settings.pop(key) for key in list(settings) if key.split(".")[0] in Header.model_fields}
    )
    if not re.fullmatch(r"\w[\w .+-]{0,99}", header.name) or header.name.casefold() in RESERVED_NAMES:
        raise InputError(f"name: {header.name!r} cannot name a study's folder. Use letters, digits, `-` and `_`.")

    combinations = list(_expand(settings, axes, len(seed_list)))
    _check_options(combinations)
    baseline = _selector("baseline", header.baseline, combinations[0])
    if not any(baseline.items() <= combination.axes.items() for combination in combinations):
        raise InputError(f"baseline: the grid has no cell with {baseline}.")
    comparisons = [
        Comparison(
            name=declared.name,
            cells=_selector("comparisons", declared.cells, combinations[0]),
            against=_selector("comparisons", declared.against, combinations[0]),
            margin=declared.margin,
        )
        for declared in header.comparisons
    ]
    return Study(header, seed_list, combinations, baseline, comparisons, collect_code(combinations, path.parent))


def validate_config(settings: dict[str, Any]) -> Config:
    return _validate(Config, settings)


def value_text(value: object) -> str:
    """One spelling for each value, so that `1e-4` and `0.0001` name the same cell."""
    if isinstance(value, tuple | list):
        return " ".join(map(value_text, value))
    if isinstance(value, str):
        return value
    return "none" if value is None else json.dumps(value).removesuffix(".0")


def flat_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in settings.items():
        flat |= (
            flat_settings(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value_text(value)}
        )
    return flat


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


def _expand(fixed: dict[str, Any], axes: dict[str, Any], seeds: int) -> Iterator[Combination]:
    for axis, values in axes.items():
        if axis not in _setting_names(Config) and not OPTION.fullmatch(axis):
            whole_study = axis == "seeds" or axis in _setting_names(Header)
            raise InputError(
                f"grid: {axis} holds for the whole study and cannot be an axis." if whole_study else _unknown(axis)
            )
        if values in ([], "", {}):
            raise InputError(f"grid.{axis} has no values, so the grid is empty.")
    choices = [values if isinstance(values, list) else [values] for values in axes.values()]
    size = math.prod(map(len, choices))
    if size > MAX_COMBINATIONS or size * seeds > MAX_SEED_RUNS:
        raise InputError(
            f"The grid has {size:,} combinations and {seeds:,} seeds. A study is limited to {MAX_COMBINATIONS:,} "
            f"combinations, and to {MAX_SEED_RUNS:,} combinations × seeds."
        )
    for values in itertools.product(*choices):
        config = validate_config(fixed | dict(zip(axes, values, strict=True)))
        yield Combination({axis: _value_of(config, axis) for axis in axes}, config)


def _check_options(combinations: list[Combination]) -> None:
    configs = [combination.config for combination in combinations]
    for section, names in (
        ("model", [one.model.name for one in configs]),
        ("adapt", [one.adaptation for one in configs]),
    ):
        if getattr(configs[0], section).options and not any(map(is_reference, names)):
            raise InputError(f"{section}.options go to your own module:Class, but the study names none.")


def _value_of(config: Config, axis: str) -> str:
    return value_text(reduce(lambda section, name: dict(section)[name], axis.split("."), config))


def _selector(section: str, given: dict[str, str], sample: Combination) -> dict[str, str]:
    """Axis values, spelled as the cells spell them."""
    given = {axis.casefold(): value for axis, value in given.items()}
    if strangers := [axis for axis in given if axis not in sample.axes]:
        raise InputError(f"{section}: {strangers[0]} is not an axis of the grid ({', '.join(sample.axes)}).")
    config = _validate(Config, given, sample.config.model_dump())
    return {axis: _value_of(config, axis) for axis in given}


@cache
def _setting_names(model: type[BaseModel]) -> frozenset[str]:
    names = set()
    for name, field in model.model_fields.items():
        sections = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel) and name != "comparisons"
        ]
        names |= {f"{name}.{inner}" for inner in _setting_names(sections[0])} if sections else {name}
    return frozenset(names)


def _unknown(key: str) -> str:
    known = sorted(_setting_names(Config) | _setting_names(Header) | {"seeds", "grid"})
    same_ending = [name for name in known if name.endswith(f".{key}")]
    nearest = same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0)
    return f"Unknown setting {key}. Did you mean {' or '.join(nearest)}?"


def _validate(model: type[Model], settings: dict[str, Any], base: dict[str, Any] | None = None) -> Model:
    nested: dict[str, Any] = base or {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        if model is Config and (option := OPTION.fullmatch(key)):
            nested.setdefault(option[1], {}).setdefault("options", {})[option[2]] = value
        elif key in _setting_names(model):
            (nested.setdefault(section, {}) if section else nested)[name] = value
        elif key not in model.model_fields:
            raise InputError(_unknown(key))
        elif value == {}:
            nested.setdefault(key, {})
        elif str(value).casefold() in NULL_WORDS:
            nested.pop(key, None)
        else:
            raise InputError(
                f"{key} is a section. Set one of its settings, such as "
                f"{min(n for n in _setting_names(model) if n.startswith(key + '.'))}."
            )
    try:
        return model.model_validate(nested)
    except ValidationError as error:
        raise InputError("The study cannot run:", _problems(error, model)) from None


def _problems(error: ValidationError, model: type[BaseModel]) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        if problem["type"] == "value_error":
            yield problem["msg"].removeprefix("Value error, ")
            continue
        place = [str(part) for part in problem["loc"]]
        # A setting that takes a word or a number reports once for each.
        key = ".".join(place[:2]) if ".".join(place[:2]) in _setting_names(model) else ".".join(place)
        given = "" if problem["type"] == "missing" else f" cannot be {problem['input']!r}"
        reasons.setdefault(key + given, []).append(problem["msg"].replace("Input should", "it should"))
    yield from (f"{subject}: {', or '.join(why)}" for subject, why in reasons.items())
