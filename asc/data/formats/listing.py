"""A recording as a list or a folder tree describes it, and the spelling of its names."""

import difflib
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from asc.errors import InputError

CLIP_COLUMNS = ("clip_number", "clip_seconds", "clip_order")
ONLY_DEVICE = "recorder"
MOST_MISTYPED, SIMILAR = 2, 0.7
STRAIGHTENED = str.maketrans("‘’“”–—", "''\"\"--")


class NoDevices(InputError):
    def __init__(self, origin: Path, hint: str = "") -> None:
        super().__init__(
            f"{origin} names no recording devices. It needs `recipe: semi-supervised` or `supervised`.{hint}"
        )


class Piece(NamedTuple):
    """One clip of a file, as the columns of `CLIP_COLUMNS` give it."""

    cut: Annotated[int, Field(ge=0)]
    seconds: Annotated[float, Field(gt=0)]
    order: int


@dataclass(frozen=True, slots=True)
class Recording:
    path: str
    device: str
    label: str | None
    split: str | None = None
    group: str | None = None
    city: str | None = None
    listed_as: str = ""
    identity: str = ""
    """Its name wherever the corpus lies, if that is not its path. Splits are drawn from it."""
    piece: Piece | None = None
    fold: int | None = None
    """Its published fold, counted from 1."""


def finished(recordings: list[Recording], root: Path) -> list[Recording]:
    """Names each recording by its path from the deepest folder that holds them all, and checks the other names."""
    recordings = one_spelling_per_label(recordings)
    _refuse_mistyped("device", Counter(one.device for one in recordings))
    _refuse_mistyped("label", Counter(one.label for one in recordings if one.label))
    paths = [posixpath.normpath(f"{root}/{one.identity or one.path}") for one in recordings]
    common = posixpath.commonpath(list({posixpath.dirname(path) for path in paths}))
    return [replace(one, identity=path[len(common) :].lstrip("/")) for one, path in zip(recordings, paths, strict=True)]


def _refuse_mistyped(kind: str, files: Counter[str]) -> None:
    """Names that differ only in a number, as `phone1` and `phone2` do, are taken to be meant."""
    for rare in (name for name, count in files.items() if count <= MOST_MISTYPED):
        common = [
            name
            for name, count in files.items()
            if count >= 4 * files[rare] and re.sub(r"\d+", "0", name) != re.sub(r"\d+", "0", rare)
        ]
        if meant := difflib.get_close_matches(rare, common, 1, SIMILAR):
            raise InputError(
                f"The {kind} {rare!r} has only {files[rare]} of the files, and {meant[0]!r} has {files[meant[0]]:,}. "
                f"If they are one {kind}, correct the name. If not, give it a name that is less alike."
            )


def folded_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def place_name(text: str) -> str:
    """`Xi'an`, `Xi’an` and `Xian` are one city. Taken for two, it could lie on both sides of a split."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def group_name(text: str) -> str:
    """Word processors curl some apostrophes and lengthen some dashes, and not others."""
    return folded_name(text).translate(STRAIGHTENED)


def one_spelling_per_label(recordings: list[Recording]) -> list[Recording]:
    """`Park` and `park` are one class, named by the commoner spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(recording.label for recording in recordings if recording.label).items():
        spellings[folded_name(label)][" ".join(unicodedata.normalize("NFC", label).split())] += count
    usual = {folded: max(sorted(counts, reverse=True), key=counts.__getitem__) for folded, counts in spellings.items()}
    respelled = cache(lambda label: label and usual[folded_name(label)])
    return [
        one if respelled(one.label) == one.label else replace(one, label=respelled(one.label)) for one in recordings
    ]
