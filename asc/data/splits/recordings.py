"""From a user's recordings to a corpus: cut into clips and, unless the user has, split into training and test."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asc.data.audio import count_cuts
from asc.data.corpus import Clip, Corpus
from asc.data.formats.listing import Recording
from asc.data.splits.folds import OWN_TEST_SET, fold_units, tested_on_cities
from asc.digest import digest
from asc.errors import InputError
from asc.settings import DeviceSplitSettings


def cut_recordings(
    root: Path, recordings: list[Recording], durations: Mapping[str, float] | None, seconds: float
) -> Corpus:
    """On the sides that the list gives, or all on the training side. With no durations, a recording is one clip."""
    clips = as_clips(recordings, lambda one: range(count_cuts(durations[one.path], seconds) if durations else 1))
    groups = [
        {one.group for one in recordings if one.group and (one.split == "test") == tested} for tested in (False, True)
    ]
    # Published folds stay as they are, and any leak in them is marked later.
    if (shared := sorted(groups[0] & groups[1])) and not recordings[0].fold:
        raise InputError("These groups have clips in both training and test, which would inflate every score:", shared)
    return by_side(root, clips)


def cut_listed_clips(corpus: Corpus, durations: Mapping[str, float], seconds: float) -> Corpus:
    """Cuts the files of a corpus whose lists take each for one clip."""

    def cut(clips: tuple[Clip, ...]) -> tuple[Clip, ...]:
        return tuple(
            replace(clip, cut=number, moment=f"{clip.moment}#{number}") if number else clip
            for clip in clips
            for number in range(count_cuts(durations[clip.path], seconds))
        )

    return replace(corpus, train=cut(corpus.train), test=cut(corpus.test), validation=cut(corpus.validation))


def as_clips(
    recordings: list[Recording], cuts_of: Callable[[Recording], Iterable[int]]
) -> list[tuple[Recording, Clip]]:
    return [
        (
            one,
            Clip(
                path=one.path,
                device=one.device,
                label=one.label,
                moment=f"{_moment(one)}#{cut}",
                segment=unit,
                group=unit if one.group else "",
                cut=cut,
                city=one.city or "",
                listed_as=one.listed_as,
                identity=one.identity,
            ),
        )
        for one, unit in zip(recordings, _units(recordings), strict=True)
        for cut in cuts_of(one)
    ]


def by_side(root: Path, clips: Iterable[tuple[Recording, Clip]]) -> Corpus:
    sides: dict[str, list[Clip]] = defaultdict(list)
    for one, clip in clips:
        sides[one.split or "train"].append(clip)
    return Corpus(root, tuple(sides["train"]), tuple(sides["test"]), tuple(sides["validation"]))


def make_corpus(
    root: Path,
    recordings: list[Recording],
    durations: Mapping[str, float] | None,
    seconds: float,
    settings: DeviceSplitSettings,
) -> Corpus:
    """Returns a corpus with a test set. A recording without a group is a group of its own."""
    cut = cut_recordings(root, recordings, durations, seconds)
    train, test, validation = (
        tuple(replace(clip, group=clip.segment) for clip in side) for side in (cut.train, cut.test, cut.validation)
    )
    if recordings[0].split is not None:
        if not train or not test:
            raise InputError(
                "The corpus's own split needs both train and test rows. To have the clips split for you, set "
                "data.split_column to none."
            )
        return within_own_split(Corpus(root, train, test, validation), settings)
    if settings.test_cities:
        return tested_on_cities(Corpus(root, train, ()), settings.test_cities)
    tested = fold_units(train, lambda clip: clip.segment, settings) if settings.folds else _drawn(train, settings)
    return Corpus(
        root,
        train=tuple(clip for clip in train if clip.segment not in tested),
        test=tuple(clip for clip in train if clip.segment in tested and clip.label is not None),
        unused=tuple(clip for clip in train if clip.segment in tested and clip.label is None),
    )


def within_own_split(corpus: Corpus, settings: DeviceSplitSettings) -> Corpus:
    """Applies the settings that choose test clips to a corpus that has a test set. No clip changes sides."""
    if settings.folds:
        raise InputError(OWN_TEST_SET)
    return tested_on_cities(corpus, settings.test_cities) if settings.test_cities else corpus


def _moment(recording: Recording) -> str:
    """Recordings are parallel when their paths differ only in the device's name and the file type."""
    stem = posixpath.splitext(recording.identity or recording.path)[0].casefold()
    folders, name = posixpath.split(stem)
    device = re.escape(recording.device)
    # In a file name only at either end: a device `a` must not match inside `take-a-2`.
    name = re.sub(rf"^{device}(?=[\W_])|(?<=[\W_]){device}$", "*", name)
    return posixpath.join(re.sub(rf"(?<![^\W_]){device}(?![^\W_])", "*", folders), name)


def _units(recordings: list[Recording]) -> list[str]:
    """For each recording, the name of all that must stay with it: through its group, or by being parallel."""
    from scipy.cluster.hierarchy import DisjointSet

    moments = [_moment(recording) for recording in recordings]
    linked, first_of = DisjointSet(moments), dict[str, str]()
    for recording, moment in zip(recordings, moments, strict=True):
        if recording.group:
            linked.merge(moment, first_of.setdefault(recording.group, moment))
    names = {linked[next(iter(unit))]: min(unit) for unit in linked.subsets()}
    return [names[linked[moment]] for moment in moments]


def _drawn(clips: Sequence[Clip], settings: DeviceSplitSettings) -> set[str]:
    """Returns the test set's units. They are taken while that brings each class of each device closer to its share."""
    units: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for clip in clips:
        if clip.label is not None:
            units[clip.segment][clip.device, clip.label] += 1
    total = Counter((clip.device, clip.label) for clip in clips)
    taken: Counter[tuple[str, str]] = Counter()
    tested = set()

    def improves(stratum: tuple[str, str], added: int) -> float:
        short = settings.test_share * total[stratum] - taken[stratum]
        return (short**2 - (short - added) ** 2) / total[stratum]

    # Units on many devices go first, since nothing else can fill the rare devices' shares.
    order = sorted(
        units, key=lambda name: (-len({device for device, _ in units[name]}), digest(settings.split_seed, "test", name))
    )

    def take(name: str) -> None:
        if all(taken[stratum] + added < total[stratum] for stratum, added in units[name].items()):
            tested.add(name)
            taken.update(units[name])

    for name in order:
        if sum(improves(*item) for item in units[name].items()) > 0:
            take(name)
    # A class that is still untested gets its smallest unit.
    for name in sorted(order, key=lambda name: units[name].total()):
        if any(not taken[stratum] for stratum in units[name]):
            take(name)
    if not tested:
        raise InputError(
            "No group can go to the test set without taking a class out of training. Add recordings or groups."
        )
    return tested
