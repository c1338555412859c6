"""Finds audio files: all those below a folder, or those that a list names."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from asc.errors import InputError

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".mp3", ".m4a", ".opus", ".aac", ".oga", ".aif", ".aiff", ".caf", ".amr", ".3gp"),
    *(".wma", ".webm", ".w64", ".rf64", ".wv", ".au"),
)


class Scan(NamedTuple):
    audio: list[Path]
    others: list[Path]


def scan(folder: Path) -> Scan:
    """Lists the files below a folder. It leaves out hidden ones, such as the `._name.wav` that macOS adds to a clip."""
    found = Scan([], [])
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            below = scan(path)
            found.audio.extend(below.audio)
            found.others.extend(below.others)
        elif path.suffix.casefold() in AUDIO_SUFFIXES:
            found.audio.append(require_utf8(path))
        else:
            found.others.append(Path(_printable(path)))
    return found


def require_utf8(path: Path) -> Path:
    """Tables and lists are UTF-8, and could not hold another name."""
    if not str(path).isascii() and _printable(path) != str(path):
        raise InputError(f"The name of {_printable(path)} is not UTF-8. Rename it.")
    return path


def _printable(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def stem_of(name: str) -> str:
    """Returns a file's name without its folder and its suffix, in lower case."""
    base = posixpath.basename(name.replace("\\", "/")).casefold()
    return posixpath.splitext(base)[0] if base.endswith(AUDIO_SUFFIXES) else base


class Finder:
    """Looks up the files that a list names. Each path that it returns starts from `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self._entries = root, cache(self._list)

    def on_disk(self, path: str) -> str:
        """Returns a path as the disk spells it. macOS decomposes accents, and most lists compose them."""
        if path.isascii() or (self.root / path).exists():
            return path
        found = "/" if path.startswith("/") else ""
        for part in path.split("/"):
            found = posixpath.join(found, self._entries(found).get(_composed(part), part))
        return found

    def by_name(self, name: str) -> str | None:
        """Returns the one file below the root that has this name, with or without its folder and its suffix."""
        own, found = posixpath.normpath(name.replace("\\", "/")), self._by_stem.get(_composed(stem_of(name)), [])
        if len(found) > 1 and own not in found:
            raise InputError(f"The listed name {name} could be any of these files. Keep one:", found)
        return own if own in found else next(iter(found), None)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        located = defaultdict(list)
        for path in scan(self.root).audio:
            located[_composed(stem_of(path.name))].append(path.relative_to(self.root).as_posix())
        return located

    def _list(self, folder: str) -> dict[str, str]:
        paths = (self.root / folder).iterdir() if (self.root / folder).is_dir() else ()
        return {_composed(path.name): path.name for path in paths}


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
