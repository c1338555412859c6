"""A split as a manifest, on which a study gives the results that it gives on the corpus itself."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asc.data.corpus import Clip, Corpus
from asc.data.formats.listing import CLIP_COLUMNS, Recording
from asc.data.splits.protocol import Split, clips_of
from asc.data.splits.recordings import as_clips, by_side
from asc.errors import InputError

HEADER = ("path", "label", "device", "split", "group", *CLIP_COLUMNS)
UNKNOWN_GROUP = "unknown"


def split_rows(
    split: Split, root: Path, folder: Path, seconds: float, drawn_by_clip: bool
) -> Iterator[tuple[object, ...]]:
    """Yields a row for each clip in use, with its path from `folder`. Target training clips have no label."""
    clips = [(side, clip) for side, part in split.parts.items() for clip in clips_of(part)]
    clips += [("test", clip) for clip in split.listed]
    # With no groups to show the leak, one group for all keeps the results marked.
    ungrouped = drawn_by_clip and not all(clip.group for _, clip in clips)
    for order, (side, clip) in enumerate(clips, 1):
        path = Path(os.path.relpath(root / clip.path, folder)).as_posix()
        label, group = clip.label or split.oracle.get(clip.name, ""), UNKNOWN_GROUP if ungrouped else clip.group
        yield path, label, clip.device, side, group, clip.cut, seconds, order


def listed_corpus(root: Path, recordings: list[Recording], seconds: float) -> Corpus:
    """Takes a manifest that lists single clips as it is. Nothing is cut or drawn, and a leak is marked later."""
    if other := next((one.piece.seconds for one in recordings if one.piece and one.piece.seconds != seconds), None):
        raise InputError(
            f"The manifest lists clips of {other:g} s, but features.seconds is {seconds:g}. Set features.seconds, or "
            "write the split again with it."
        )
    if recordings[0].split is None:
        raise InputError(f"A manifest with the columns {', '.join(CLIP_COLUMNS)} needs a split column too.")

    def described(one: Recording, clip: Clip) -> Clip:
        assert one.piece
        return replace(clip, group=one.group or clip.segment, order=one.piece.order)

    pairs = as_clips(recordings, lambda one: [one.piece.cut] if one.piece else [])
    return by_side(root, [(one, described(one, clip)) for one, clip in pairs])
