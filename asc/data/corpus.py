"""A corpus as its lists describe it, before any protocol."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Clip:
    name: str
    """The path below the corpus folder, with forward slashes."""
    device: str
    label: str | None
    moment: str
    """Equal for parallel clips: one sound, recorded by several devices."""
    segment: str
    """Where and when it was recorded, without the label. Hold-out and order derive from this."""
    group: str
    """The recording location. Its clips are not independent."""


@dataclass(frozen=True)
class Corpus:
    root: Path
    train: tuple[Clip, ...]
    test: tuple[Clip, ...]

    @property
    def names(self) -> list[str]:
        return [clip.name for clip in (*self.train, *self.test)]
