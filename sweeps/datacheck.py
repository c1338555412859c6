"""Validates a corpus and gives its splits."""

from collections import Counter
from pathlib import Path
from typing import TypedDict

from asc.data import health
from asc.data.protocol import split_corpus
from asc.data.sources import Source
from sweeps.display import Display, describe_oddity
from sweeps.hashes import hash_clips
from sweeps.study import Config

UNLABELLED = ""


class DataReport(TypedDict):
    source: str
    targets: list[str]
    unseen: list[str]
    classes: list[str]
    splits: dict[str, dict[str, int]]
    by_class: dict[str, dict[str, dict[str, int]]]
    """Split → device → class → clips. Target labels outside the test set are never read, and have the empty name."""
    dropped_parallel: int
    unused: int
    warnings: list[str]


def check_corpus(path: Path, config: Config, quick: bool, display: Display) -> DataReport:
    source, seconds = Source(path, display.track), config.features.seconds
    corpus = source.corpus(config.data, seconds)
    split = split_corpus(corpus, config.data)
    found = source.headers if quick else source.decoded()
    if not quick:
        health.refuse_leaks(corpus, hash_clips(source, None, display.track))
    warnings = [describe_oddity(oddity, names) for oddity, names in health.oddities(found, seconds).items()]
    if problem := health.length_problem(found, seconds):
        warnings.append(problem)
    if shared := sorted({clip.group for clip in corpus.train} & {clip.group for clip in corpus.test}):
        warnings.append(describe_oddity("locations or parallel recordings in both training and test", shared))
    if split.parallel_kept:
        warnings.append(f"{split.parallel_kept:,} source training clips are parallel to target clips, and are kept")
    return DataReport(
        source=split.source,
        targets=[*split.seen_targets, *split.unseen],
        unseen=split.unseen,
        classes=list(split.classes),
        splits=split.sizes(),
        by_class={
            name: {
                device: dict(sorted(Counter(clip.label or UNLABELLED for clip in clips).items()))
                for device, clips in part.items()
            }
            for name, part in split.parts.items()
        },
        dropped_parallel=split.dropped,
        unused=split.unused,
        warnings=warnings,
    )
