"""How settings are typed, spelled and kept out of keys."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]

Weight = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]

NULL_WORDS = ("", "~", "null", "none")
DERIVED = "derived"
"""Annotates a field that follows from other settings, and that a study cannot set."""


@dataclass(frozen=True)
class OmittedAt:
    """Annotates a setting that was added after stages had been stored. They were made as if it had this value.

    So keys leave the setting out while it has this value, and a stored record that lacks it gets this value.
    """

    value: object


@dataclass(frozen=True)
class UsualRange:
    """Annotates a plug-in's setting with the range over which a search tunes it, if the study gives no ranges."""

    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class NamesFile:
    """Annotates a setting that names a user's file or folder. Keys hold its content, and not its path."""

    kind: Literal["weights", "impulse responses"]


def folded(word: str) -> str:
    """`CP-ResNet`, `cp_resnet` and `CPResNet` are one name."""
    return re.sub(r"(?<=\w)[\s_-]", "", word.strip().casefold())


def is_reference(name: str) -> bool:
    """Says whether a name is that of a user's own class, written as `module:Class`."""
    return ":" in name


def is_null(value: object) -> bool:
    return str(value).casefold() in NULL_WORDS


def typed(value: Any) -> Any:
    """Turns text that reads as a number, a truth value or null into one. It serves values that have no schema."""
    if not isinstance(value, str):
        return [typed(item) for item in value] if isinstance(value, list) else value
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value) if math.isfinite(kind(value)) else value
    return {"true": True, "false": False, "null": None, "none": None}.get(value.casefold(), value)


Options = Annotated[dict[str, Annotated[JsonValue, BeforeValidator(typed)]], OmittedAt({})]
"""The keyword arguments of a user's class."""


@cache
def _spellings(annotation: Any) -> dict[str, Any]:
    """Returns the words that a field of this type accepts in any letter case, with the value of each."""
    if annotation is type(None):
        return dict.fromkeys(NULL_WORDS)
    if get_origin(annotation) is Literal:
        words = {folded(word): word for word in get_args(annotation)}
        return dict.fromkeys(NULL_WORDS, "none") | words if "none" in words else words
    return {word: value for part in get_args(annotation) for word, value in _spellings(part).items()}


class Settings(BaseModel):
    """A group of typed settings, which cannot be changed. Words may be spelled in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        respelled = dict(given)
        for name, value in given.items():
            if name in cls.model_fields and isinstance(value, str):
                annotation: Any = cls.model_fields[name].annotation
                respelled[name] = _spellings(annotation).get(folded(value), value)
        return respelled

    @classmethod
    def annotated_with[Marker](cls, marker: type[Marker]) -> dict[str, Marker]:
        """Returns the settings that have an annotation of this class, each with its annotation."""
        fields = cls.model_fields.items()
        return {name: found for name, field in fields for found in field.metadata if isinstance(found, marker)}

    @classmethod
    def from_record(cls, values: Mapping[str, Any]) -> Self:
        """Reads settings from a stored record, which may predate some of them and may hold others' too."""
        given = {name: marker.value for name, marker in cls.annotated_with(OmittedAt).items()}
        for name in cls.model_fields.keys() & values.keys():
            section = cls.model_fields[name].annotation
            is_section = isinstance(section, type) and issubclass(section, Settings)
            given[name] = section.from_record(values[name]) if section and is_section else values[name]
        return cls.model_validate(given)

    @classmethod
    def without_omitted(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Drops the settings that have their `OmittedAt` value."""
        markers = cls.annotated_with(OmittedAt)
        return {name: value for name, value in values.items() if markers.get(name) != OmittedAt(value)}

    def hashed(self) -> dict[str, Any]:
        """Returns the settings as a key holds them. Every other use takes them in full."""
        sections = {name: value.hashed() for name, value in self if isinstance(value, Settings)}
        return self.without_omitted(self.model_dump(mode="json") | sections)
