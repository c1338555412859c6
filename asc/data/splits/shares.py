"""Nested shares of the labelled training clips, as in DCASE 2024's Task 1."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from asc.data.corpus import Clip
from asc.data.formats.tables import read_table
from asc.digest import digest
from asc.errors import InputError

Unit = list[Clip]
"""The clips of one segment, which are all in a share or all out of it."""


def share_of(clips: Sequence[Clip], fraction: float, seed: int, root: Path) -> list[Clip]:
    """Returns the clips of a share, in their order. If the corpus has an official list for the share, that decides."""
    if fraction == 1:
        return list(clips)
    if listing := official_list(root, fraction):
        listed = _file_names(listing)
        kept = [clip for clip in clips if posixpath.basename(clip.path) in listed]
    else:
        drawn = {unit[0].segment for unit in _drawn_units(clips, fraction, seed)}
        kept = [clip for clip in clips if clip.segment in drawn]
    if emptied := sorted({str(clip.label) for clip in clips} - {clip.label for clip in kept}):
        raise InputError(
            f"data.fraction is {fraction:g}, which leaves no labelled training clip of {', '.join(emptied)}. A "
            "recording or a group is in a share as a whole, so raise it."
        )
    return kept


def official_list(root: Path, fraction: float) -> Path | None:
    name = f"split{100 * fraction:g}.csv"
    return min([*root.glob(name), *root.glob(f"*/{name}")], default=None) if fraction < 1 else None


def _file_names(listing: Path) -> set[str]:
    _, columns = read_table(listing, lambda names: "filename" in names, "a column `filename`")
    return {posixpath.basename(name.replace("\\", "/")) for name in columns["filename"]}


def _drawn_units(clips: Sequence[Clip], fraction: float, seed: int) -> Iterator[Unit]:
    """Takes the first units of each class, in an order that does not depend on the fraction."""
    units: dict[str, Unit] = defaultdict(list)
    for clip in clips:
        units[clip.segment].append(clip)
    strata: dict[tuple[str, frozenset[str]], list[Unit]] = defaultdict(list)
    for segment in sorted(units, key=lambda segment: digest(seed, "share", segment)):
        unit = units[segment]
        strata[min(str(clip.label) for clip in unit), frozenset(clip.device for clip in unit)].append(unit)
    # Units with the same devices are spread evenly along their class's order, so that a share has all devices alike.
    classes: dict[str, list[tuple[float, Unit]]] = defaultdict(list)
    for (label, _), stratum in strata.items():
        classes[label] += _midpoints(stratum)
    for placed in classes.values():
        ordered = [unit for _, unit in sorted(placed, key=lambda pair: (pair[0], digest(seed, pair[1][0].segment)))]
        yield from (unit for midpoint, unit in _midpoints(ordered) if midpoint <= fraction)


def _midpoints(units: list[Unit]) -> Iterator[tuple[float, Unit]]:
    """Yields each unit with the share of all their clips that lies before its middle."""
    total, before = sum(map(len, units)), 0
    for unit in units:
        yield (before + len(unit) / 2) / total, unit
        before += len(unit)
