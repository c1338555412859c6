"""The public corpora that can be fetched: their Zenodo records, and each archive's size and checksum."""

from importlib.resources import files

from pydantic import BaseModel, TypeAdapter

from asc.errors import InputError

ZENODO, GITHUB = "https://zenodo.org", "https://raw.githubusercontent.com"


class Archive(BaseModel):
    """A file of a release: a zip archive, or a list."""

    name: str
    size: int
    md5: str | None
    github: str | None = None
    """Its repository, commit and folder, if it is not in the Zenodo record."""


class Release(BaseModel):
    title: str
    record: str
    licence: str
    archives: list[Archive]

    def address(self, archive: Archive, mirror: str | None) -> str:
        server = (mirror or (GITHUB if archive.github else ZENODO)).rstrip("/")
        return f"{server}/{archive.github or f'records/{self.record}/files'}/{archive.name}"


def find_release(name: str) -> Release:
    known = TypeAdapter(dict[str, Release]).validate_json((files("asc.data.download") / "releases.json").read_bytes())
    if name.casefold() not in known:
        raise InputError(f"There is no corpus {name!r} to fetch. There are: {', '.join(known)}.")
    return known[name.casefold()]
