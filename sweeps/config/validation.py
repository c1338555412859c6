"""From settings by dotted name to typed ones, with messages that name what is wrong."""

import difflib
import json
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from asc.errors import InputError
from asc.schema import DERIVED, folded, is_null

CANNOT_RUN = "The study cannot run:"
NEAR = 0.72
"""The least likeness, from 0 to 1, of a setting that is suggested for an unknown one."""


def validate[Model: BaseModel](
    model: type[Model], settings: dict[str, Any], section: str = "", **derived: Any
) -> Model:
    """Returns the model of these settings. `section` is where they lie in a study, if not at the top."""
    nested, names = dict(derived), setting_names(model)
    for key, value in settings.items():
        part, _, name = key.rpartition(".")
        if key in names:
            (nested.setdefault(part, {}) if part else nested)[name] = value
        elif not any(name.startswith(f"{key}.") for name in names):
            raise InputError(unknown(section + key, [section + name for name in names]))
        elif value == {}:
            nested.setdefault(key, {})
        elif model.model_fields[key].default is None and is_null(value):
            nested.pop(key, None)
        else:
            require_empty_section(key, value, names)
    try:
        return model.model_validate(nested)
    except ValidationError as error:
        raise InputError(CANNOT_RUN, _problems(error, model, section)) from None


def require_empty_section(section: str, value: object, names: Iterable[str]) -> None:
    """Refuses a single value in the place of a section. `augment: none` must not pass for the section's defaults."""
    if value != {} and str(value).casefold() not in ("", "~", "null"):
        example = min(name for name in names if name.startswith(f"{section}."))
        raise InputError(f"{section} is a section. Set one of its settings, such as {example}.")


def value_text(value: object) -> str:
    """Returns one spelling for each value, so that `1e-4` and `0.0001` name the same cell."""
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


def unknown(key: str, known: Collection[str]) -> str:
    """Returns the message for a name that is no setting."""
    section, _, name = key.rpartition(".")
    elsewhere = sorted(other for other in known if other.endswith(f".{key}"))
    likeness = {other: _likeness(key, other) for other in sorted(known)}
    nearest = max(likeness, key=likeness.__getitem__, default="")
    if suggested := elsewhere or ([nearest] if likeness.get(nearest, 0) >= NEAR else []):
        return f"Unknown setting {key}. Did you mean {' or '.join(suggested)}?"
    if siblings := sorted(other.rpartition(".")[2] for other in known if section and other.startswith(f"{section}.")):
        return f"Unknown setting {key}. The section {section} has no {name}, but {', '.join(siblings)}."
    return f"Unknown setting {key}."


def _likeness(given: str, known: str) -> float:
    """Compares two names part by part, so that a long section cannot make up for another name within it."""
    # A name with the right letters in another order, or with other separators, is a slip of the fingers.
    if sorted(folded(given.replace(".", "_"))) == sorted(folded(known.replace(".", "_"))):
        return 1
    parts = zip(given.rpartition(".")[::2], known.rpartition(".")[::2], strict=True)
    return min(difflib.SequenceMatcher(None, *pair).ratio() for pair in parts)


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
