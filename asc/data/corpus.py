"""A corpus as its lists describe it, before any protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Role = Literal["devices", "scenes", "pretraining", "supervised"]
"""What a corpus is for: adaptation between its devices, fine-tuning, the pretraining before that, or plain training."""


@dataclass(frozen=True, slots=True)
class Clip:
    path: str
    """From the corpus folder, with forward slashes."""
    device: str
    label: str | None
    moment: str
    """Equal for parallel clips: one sound, recorded by several devices."""
    segment: str
    """The clips of one segment stay on one side of the hold-out. It never derives from the label column."""
    group: str
    """Its clips are not independent: a recording location, or one long recording."""
    cut: int = 0
    """Which clip-length piece of its file this is."""
    city: str = ""
    listed_as: str = ""
    """Its name in a list that gives no paths."""
    identity: str = ""
    """Its file's name wherever the corpus lies, if that is not its path."""
    order: int = 0
    """Its place in a written split."""

    @property
    def name(self) -> str:
        return f"{self.path}#{self.cut}" if self.cut else self.path

    @property
    def portable_name(self) -> str:
        """Draws and orders use this, so that they do not change when the files or their list are moved."""
        return (self.identity or self.path) + (f"#{self.cut}" if self.cut else "")


def in_order(clips: Iterable[Clip]) -> list[Clip]:
    return sorted(clips, key=lambda clip: (clip.order, clip.identity or clip.path, clip.cut))


@dataclass(frozen=True)
class Corpus:
    root: Path
    train: tuple[Clip, ...]
    test: tuple[Clip, ...]
    validation: tuple[Clip, ...] = ()
    """Given by the user. A device with none has a share of its training clips held out."""
    unused: tuple[Clip, ...] = ()
    """Unlabelled clips that belong with test clips, and so can serve neither side."""

    @property
    def clips(self) -> tuple[Clip, ...]:
        return (*self.train, *self.validation, *self.test, *self.unused)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(clip.path for clip in self.clips))


def parallel_pairs(ours: Sequence[Clip], theirs: Sequence[Clip], device: str) -> list[tuple[int, int]]:
    """The places of a clip of ours on `device`, and of one of theirs that another device recorded with it."""
    place = {clip.moment: at for at, clip in enumerate(ours) if clip.device == device}
    return [
        (place[clip.moment], at) for at, clip in enumerate(theirs) if clip.device != device and clip.moment in place
    ]
