"""Validates a corpus and gives its splits."""

from pathlib import Path
from typing import TypedDict

from asc.data import health
from asc.data.dcase import read_dcase
from asc.data.protocol import split_corpus
from sweeps.datasets import describe_oddity
from sweeps.display import Display
from sweeps.hashes import hash_clips
from sweeps.study import Config


class DataReport(TypedDict):
    source: str
    targets: list[str]
    unseen: list[str]
    classes: list[str]
    splits: dict[str, dict[str, int]]
    dropped_parallel: int
    warnings: list[str]


def check_corpus(folder: Path, config: Config, quick: bool, display: Display) -> DataReport:
    corpus, seconds = read_dcase(folder), config.features.seconds
    split = split_corpus(corpus, config.data)
    found = health.examine(corpus, display.track, 0 if quick else seconds)
    health.refuse_unreadable(corpus, found)
    warnings = [describe_oddity(oddity, names) for oddity, names in health.oddities(found, seconds).items()]
    if problem := health.length_problem(found, seconds):
        warnings.append(problem)
    if not quick and (leaks := health.leaked_clips(corpus, hash_clips(corpus, None, display.track))):
        warnings.append(describe_oddity("the same audio in test and training, which `run` refuses", leaks))
    if shared := sorted({clip.group for clip in corpus.train} & {clip.group for clip in corpus.test}):
        warnings.append(describe_oddity("locations in both training and test", shared))
    return DataReport(
        source=split.source,
        targets=[*split.seen_targets, *split.unseen],
        unseen=split.unseen,
        classes=list(split.classes),
        splits=split.sizes(),
        dropped_parallel=split.dropped,
        warnings=warnings,
    )
