"""The public corpora that can be fetched: their Zenodo records, and each archive's size and checksum."""

from importlib.resources import files

from pydantic import BaseModel, TypeAdapter

from asc.errors import InputError

ZENODO = "https://zenodo.org"


class Archive(BaseModel):
    name: str
    size: int
    md5: str | None


class Release(BaseModel):
    title: str
    record: str
    licence: str
    archives: list[Archive]


def find_release(name: str) -> Release:
    known = TypeAdapter(dict[str, Release]).validate_json((files("asc.data.download") / "releases.json").read_bytes())
    if name.casefold() not in known:
        raise InputError(f"There is no corpus {name!r} to fetch. There are: {', '.join(known)}.")
    return known[name.casefold()]
