"""From settings by dotted name to typed ones, with messages that name what is wrong."""

import difflib
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from asc.errors import InputError
from asc.schema import DERIVED, NULL_WORDS
from sweeps.config.header import Header
from sweeps.recipes.base import Config
from sweeps.recipes.registry import RECIPES

Model = TypeVar("Model", bound=BaseModel)
OPTION = re.compile(r"(model|adapt)\.options\.(\w+)")


def validate(model: type[Model], settings: dict[str, Any], section: str = "") -> Model:
    """`section` is where the model's settings lie in a study, if not at the top."""
    nested: dict[str, Any] = {}
    for key, value in ((model.defaults if issubclass(model, Config) else {}) | settings).items():
        part, _, name = key.rpartition(".")
        if (option := OPTION.fullmatch(key)) and option[1] in model.model_fields:
            nested.setdefault(option[1], {}).setdefault("options", {})[option[2]] = value
        elif key in setting_names(model):
            (nested.setdefault(part, {}) if part else nested)[name] = value
        elif key not in model.model_fields:
            raise InputError(unknown(key, model, section))
        elif value == {}:
            nested.setdefault(key, {})
        elif model.model_fields[key].default is None and str(value).casefold() in NULL_WORDS:
            nested.pop(key, None)
        # `augment: none` must not pass for a section that keeps its defaults.
        elif str(value).casefold() not in ("", "~", "null"):
            example = min(name for name in setting_names(model) if name.startswith(f"{key}."))
            raise InputError(f"{key} is a section. Set one of its settings, such as {example}.")
    try:
        return model.model_validate(nested)
    except ValidationError as error:
        raise InputError("The study cannot run:", _problems(error, model, section)) from None


def require_setting(recipe: type[Config], name: str, where: str) -> None:
    """For a name that is to vary between cells."""
    if name in setting_names(recipe) or ((option := OPTION.fullmatch(name)) and option[1] in recipe.model_fields):
        return
    if name == "seeds" or name in setting_names(Header):
        raise InputError(f"{where}: {name} holds for the whole study and cannot be an axis.")
    raise InputError(unknown(name, recipe))


def setting_of(config: Config, name: str) -> Any:
    value: Any = config
    for part in name.split("."):
        value = dict(value).get(part)
    return value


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


@cache
def setting_names(model: type[BaseModel]) -> frozenset[str]:
    names = set()
    for name, field in model.model_fields.items():
        sections = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel) and name != "comparisons"
        ]
        if DERIVED not in field.metadata:
            names |= {f"{name}.{inner}" for inner in setting_names(sections[0])} if sections else {name}
    return frozenset(names)


def unknown(key: str, model: type[BaseModel], section: str = "") -> str:
    if owners := [name for name, recipe in RECIPES.items() if key in setting_names(recipe) and not section]:
        return f"{key} is a setting of the {owners[0]} recipe, and this study has another."
    known = sorted(
        setting_names(model) | (set() if section else {*setting_names(Header), "seeds", "grid", "cells", "search"})
    )
    nearest = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(
        key, known, n=1, cutoff=0
    )
    return f"Unknown setting {section}{key}. Did you mean {' or '.join(section + name for name in nearest)}?"


def _problems(error: ValidationError, model: type[BaseModel], section: str) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        if problem["type"] == "value_error":
            yield problem["msg"].removeprefix("Value error, ")
            continue
        place = [str(part) for part in problem["loc"]]
        # A setting that takes a word or a number reports once for each.
        key = next(
            (
                name
                for end in (2, 1)
                if (name := ".".join(place[:end])) in setting_names(model) and name != "comparisons"
            ),
            ".".join(place),
        )
        given = "" if problem["type"] == "missing" else f" cannot be {problem['input']!r}"
        reasons.setdefault(section + key + given, []).append(problem["msg"].replace("Input should", "it should"))
    yield from (f"{subject}: {', or '.join(why)}" for subject, why in reasons.items())
