"""Validates a corpus and gives its splits."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from analysis.escaping import csv_text
from asc.data import health
from asc.data.formats.listing import NoDevices
from asc.data.sources import Source
from asc.data.splits.splitfile import HEADER, split_rows
from asc.errors import InputError
from sweeps.config.cells import CellReader
from sweeps.config.header import Header
from sweeps.config.studyfile import apply_overrides
from sweeps.config.user_files import UserFiles
from sweeps.config.validation import validate
from sweeps.data.audit import data_warnings
from sweeps.data.hashes import hash_clips
from sweeps.ownership import write_new
from sweeps.progress import Display
from sweeps.recipes.base import Context
from sweeps.recipes.registry import RECIPES

UNLABELLED = ""


class DataReport(TypedDict):
    recipe: str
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
    passed_over: list[str]
    clips: str
    """It says how files become clips."""


def check_corpus(path: Path, overrides: Iterable[str], quick: bool, write: Path | None, display: Display) -> DataReport:
    """Splits a corpus as its recipe would. By default that is adaptation, if the corpus has devices."""
    settings = apply_overrides({"name": "check"}, overrides)
    try:
        return _check(path, {"recipe": "adaptation"} | settings, quick, write, display)
    except NoDevices:
        if "recipe" in settings:
            raise
    display.say(f"{path} names no recording devices, so it is checked for the semi-supervised recipe.")
    return _check(
        path, {"recipe": "semi-supervised", "finetune.from_scratch": "true"} | settings, quick, write, display
    )


def _check(path: Path, settings: dict[str, Any], quick: bool, write: Path | None, display: Display) -> DataReport:
    header = validate(Header, {name: settings.pop(name) for name in ("name", "recipe")})
    reader = CellReader(
        RECIPES[header.recipe], UserFiles(Path.cwd()), lambda name: [settings[name]] if name in settings else []
    )
    config = reader.read(settings)
    *_, evaluation = next(iter(config.chains(Context("fp32")).values()))
    data, seconds = evaluation.data.data, config.features.seconds
    if data.corpus:
        raise InputError("data.corpus would take the place of the corpus that is to be checked. Leave it out.")
    source = Source(path, display.track, config.data_role, data.columns)
    if not quick:
        source.decoded()
    listed = source.corpus(data, seconds)
    split = source.split(listed, data)
    corpus = source.sides(listed, split)
    found = health.as_heard(source.root, source.headers, config.features.channel)
    if not quick:
        health.refuse_leaks(corpus, hash_clips(source, None, display.track))
    if write:
        drawn_by_clip = getattr(data, "split", None) == "random"
        rows = split_rows(split, source.root, write.parent.resolve(), seconds, drawn_by_clip)
        write_new(write, csv_text([HEADER, *rows]).encode())
    return DataReport(
        recipe=header.recipe,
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
        warnings=data_warnings(split, source.role, found, seconds, source.passed_over),
        passed_over=source.passed_over,
        clips=source.describe(data, seconds),
    )
