"""A table with one JSON object per line, as in Hugging Face's `metadata.jsonl`. Every cell becomes text."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue, TypeAdapter, ValidationError

from asc.data.formats.tables import Row, column_name, read_text
from asc.errors import InputError

MAX_KEYS = 200
OBJECT = TypeAdapter(dict[str, JsonValue])


def is_json_lines(path: Path) -> bool:
    return path.suffix.casefold() == ".jsonl"


def first_keys(path: Path) -> set[str]:
    """Returns the keys of the first object, spelled as column names."""
    return next((set(map(column_name, cells)) for _, cells in _objects(path)), set())


def read_json_rows(path: Path) -> list[Row]:
    """Returns a header of all the keys, and then one row per object."""
    objects = dict(_objects(path))
    header = list(dict.fromkeys(key for cells in objects.values() for key in cells))
    if len(header) > MAX_KEYS:
        raise InputError(f"{path} has more than the limit of {MAX_KEYS} different keys.")
    return [Row(1, header), *(Row(line, [cells.get(key, "") for key in header]) for line, cells in objects.items())]


def _objects(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            try:
                values = OBJECT.validate_json(text)
            except ValidationError:
                raise InputError(f"{path}, line {line}: this is not one whole JSON object.") from None
            yield line, {key: "" if value is None else str(value).strip() for key, value in values.items()}
