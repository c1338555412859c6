"""The split of DCASE's Task 1: every labelled training clip trains, and the test clips are scored by device."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

from asc.data.corpus import Corpus, in_order
from asc.data.splits.folds import other_labelled_devices
from asc.data.splits.protocol import Split, by_device, clips_of, hold_out, known_classes, shuffled
from asc.data.splits.scenes import LABELLED
from asc.data.splits.shares import share_of
from asc.errors import InputError
from asc.settings import SupervisedDataSettings

ALL, REAL, SEEN, UNSEEN = POOLS = ("all", "real", "seen", "unseen")


def split_supervised(corpus: Corpus, settings: SupervisedDataSettings) -> Split:
    """The recipe has turned a `holdout` of `auto` into a number."""
    if left_out := settings.left_out_device:
        corpus = _without_device(corpus, left_out)
    labelled = shuffled([clip for clip in corpus.train if clip.label is not None], settings.split_seed)
    test = by_device(in_order(clip for clip in corpus.test if clip.label is not None))
    if not test:
        raise InputError("The corpus has no labelled test clips. Give a manifest, or use the semi-supervised recipe.")
    devices = Counter(clip.device for clip in labelled)
    if reserved := {*devices, *test} & {*POOLS, LABELLED, "source", "target"}:
        raise InputError(f"A device cannot be named {min(reserved)!r}: results use that name for several devices.")
    if settings.source is not None and settings.source not in devices:
        raise InputError(f"data.source: {settings.source!r} has no training clips. These have: {', '.join(devices)}.")
    classes = known_classes(labelled, [*corpus.validation, *clips_of(test)])

    validation = list(corpus.validation)
    if settings.holdout and not validation:
        by_location = shuffled([replace(clip, segment=clip.group) for clip in labelled], settings.split_seed)
        held = {clip.name for clip in hold_out(by_location, Fraction(str(settings.holdout)))[1]}
        validation = [clip for clip in labelled if clip.name in held]
        labelled = [clip for clip in labelled if clip.name not in held]
    listed = [clip for clip in corpus.test if clip.label is None]
    return Split(
        classes=classes,
        source=LABELLED,
        train={LABELLED: share_of(labelled, settings.fraction, settings.split_seed, corpus.root)},
        validation={LABELLED: clips_of(by_device(in_order(validation)))},
        test=test,
        unused=sum(clip.label is None for clip in corpus.train) + len(corpus.unused),
        listed=listed,
        main_device=settings.source or max(sorted(devices), key=devices.__getitem__),
        pools=device_pools(list(test), devices),
    )


def _without_device(corpus: Corpus, left_out: str) -> Corpus:
    others = other_labelled_devices(corpus, left_out)
    train, validation = (
        tuple(clip for clip in side if clip.device in others) for side in (corpus.train, corpus.validation)
    )
    test = tuple(clip for clip in corpus.test if clip.device == left_out)
    return replace(corpus, train=train, validation=validation, test=test)


def device_pools(tested: list[str], trained: Collection[str]) -> dict[str, list[str]]:
    """Returns DCASE's groups of test devices. It names its simulated devices s1, s2 and so on.

    If no device is simulated, every device with training clips counts as seen.
    """
    seen = [device for device in tested if device in trained]
    simulated = [device for device in seen if re.fullmatch(r"s\d+", device)]
    groups = {
        REAL: [device for device in seen if simulated and device not in simulated],
        SEEN: simulated or seen,
        UNSEEN: [device for device in tested if device not in trained],
    }
    return {ALL: tested} | {name: devices for name, devices in groups.items() if devices and devices != tested}
