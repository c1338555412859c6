"""The splits of the semi-supervised recipe: a partly labelled corpus, by recording, and a corpus to pretrain on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from asc.data.corpus import Clip, Corpus, in_order
from asc.data.formats.cas import CLASSES
from asc.data.splits.folds import OWN_TEST_SET, cities_of, fold_units, named_cities
from asc.data.splits.protocol import Split
from asc.data.splits.shares import share_of
from asc.digest import digest
from asc.errors import InputError
from asc.settings import SceneDataSettings

# They stand where another split has devices.
LABELLED, UNLABELLED, TESTED = "labelled", "unlabelled", "target"
Unit = Callable[[Clip], str]


def split_scenes(corpus: Corpus, settings: SceneDataSettings) -> Split:
    """Validation clips choose epochs and settings, and test clips are scored. Both have true labels only."""
    train, validation = list(corpus.train), list(corpus.validation)
    test = [clip for clip in corpus.test if clip.label is not None]
    unit = _unit(train, settings, own_split=bool(test))
    totals = Counter(clip.label for clip in (*train, *validation, *test) if clip.label is not None)
    if not test:
        if settings.split == "city":
            tested = named_cities(train, settings.test_cities or _drawn_cities(train, settings))
        elif settings.folds:
            tested = fold_units(train, unit, settings)
        else:
            tested = _fill(train, unit, totals, settings.test_share, settings.split_seed, spare=2)
        train, test = _apart(train, (lambda clip: clip.city) if settings.split == "city" else unit, tested)
    if not validation:
        share = settings.validation_share
        train, validation = _apart(train, unit, _fill(train, unit, totals, share, settings.split_seed, spare=1))

    labelled, validated, scored = (
        in_order([c for c in clips if c.label is not None]) for clips in (train, validation, test)
    )
    classes = _classes(totals)
    own_test_set = settings.split == "city" or any(clip.label for clip in corpus.test)
    for part, clips in (("training", labelled), ("validation", validated), ("test", scored)):
        absent = [name for name in classes if name not in {clip.label for clip in clips}]
        if absent and (part == "training" or not clips or not own_test_set):
            raise InputError(
                f"data.split ({settings.split}) leaves the {part} set no labelled clip of {', '.join(absent)}. Each "
                "class needs labelled clips of at least three recordings, with one outside the test set."
            )
    labelled = share_of(labelled, settings.fraction, settings.split_seed, corpus.root)
    kept = {clip.name for clip in labelled}
    unlabelled = in_order([replace(clip, label=None) for clip in train if clip.name not in kept])
    listed = [clip for clip in corpus.test if clip.label is None]
    used = sum(map(len, (labelled, unlabelled, validated, scored, listed)))
    return Split(
        classes=classes,
        source=LABELLED,
        train={LABELLED: labelled} | ({UNLABELLED: unlabelled} if unlabelled else {}),
        validation={LABELLED: validated},
        test={TESTED: [replace(clip, group=clip.group or clip.segment) for clip in scored]},
        unused=len(corpus.clips) - used,
        listed=listed,
    )


def split_pretraining(corpus: Corpus, source: str | None) -> Split:
    """Every labelled clip of the training list, whatever its device."""
    clips = in_order([clip for clip in corpus.train if clip.label is not None])
    devices, labels = Counter(clip.device for clip in clips), Counter(clip.label for clip in clips)
    if source is not None and source not in devices:
        raise InputError(f"data.source: --pretrain-data has no device {source!r}. It has {', '.join(sorted(devices))}.")
    classes = _classes(labels, "--pretrain-data")
    main_device = source or max(sorted(devices), key=devices.__getitem__)
    return Split(classes, LABELLED, {LABELLED: clips}, {LABELLED: []}, {}, main_device=main_device)


def _unit(clips: Sequence[Clip], settings: SceneDataSettings, own_split: bool) -> Unit:
    """What must stay on one side."""
    if own_split and settings.folds:
        raise InputError(OWN_TEST_SET)
    if own_split and settings.split != "group":
        raise InputError(f"data.split is {settings.split}, but the corpus has a test set of its own. Leave one out.")
    if settings.split == "random":
        return lambda clip: clip.portable_name
    ungrouped = [clip.name for clip in clips if not clip.group]
    if ungrouped and not own_split:
        extent = (
            "No recording groups are known"
            if len(ungrouped) == len(clips)
            else f"{len(ungrouped):,} clips, such as {ungrouped[0]}, have no recording group"
        )
        raise InputError(
            f"{extent}. Clips of one recording could then fall into both training and test, which inflates "
            "every score. "
            "There are two ways forward:",
            [
                (
                    "Give the groups: a `group` column, or for CAS 2023 the file APSIPA2025_GC_ASC_dev_metadata.csv "
                    "beside the list."
                ),
                "Set data.split to random, as in the paper. Every output is then marked as leaking.",
            ],
        )
    return lambda clip: clip.group or clip.segment


def _fill(clips: Sequence[Clip], unit: Unit, totals: Counter[str], share: float, seed: int, spare: int) -> set[str]:
    """Takes whole units until each class has its share, but never one of a class's last `spare` units.

    It passes over a unit that would give a class over twice its share, unless the class would then have none.
    """
    units: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in clips:
        if clip.label is not None:
            units[unit(clip)][clip.label] += 1
    left = Counter(label for counts in units.values() for label in counts)
    taken: Counter[str] = Counter()
    chosen: set[str] = set()

    def take(name: str) -> None:
        if all(left[label] > spare for label in units[name]):
            chosen.add(name)
            taken.update(units[name])
            left.subtract(list(units[name]))

    order = sorted(units, key=lambda name: digest(seed, name))
    for name in order:
        short = any(taken[label] < share * totals[label] - 1e-9 for label in units[name])
        # One long recording can be most of a class, and is then of more use in training.
        if short and all(taken[label] + clips <= 2 * share * totals[label] for label, clips in units[name].items()):
            take(name)
    for name in sorted(order, key=lambda name: units[name].total()):
        if any(not taken[label] for label in units[name]):
            take(name)
    return chosen


def _drawn_cities(clips: Sequence[Clip], settings: SceneDataSettings) -> set[str]:
    """Takes cities until the test set has its share, but none without which a class could not train."""
    sizes = Counter(clip.city for clip in clips if clip.label is not None)
    chosen: set[str] = set()
    for city in sorted(cities_of(clips), key=lambda city: digest(settings.split_seed, city)):
        others = {clip.label for clip in clips if clip.city not in {*chosen, city}}
        short = sum(sizes[taken] for taken in chosen) < settings.test_share * sizes.total()
        if short and others >= {clip.label for clip in clips if clip.label}:
            chosen.add(city)
    return chosen


def _apart(clips: Sequence[Clip], unit: Unit, chosen: set[str]) -> tuple[list[Clip], list[Clip]]:
    return [clip for clip in clips if unit(clip) not in chosen], [clip for clip in clips if unit(clip) in chosen]


def _classes(labels: Counter[str] | Counter[str | None], option: str = "--data") -> tuple[str, ...]:
    if len(labels) < 2:
        raise InputError(f"{option} needs labelled clips of at least two classes, and has {len(labels)}.")
    return CLASSES if set(labels) == set(CLASSES) else tuple(sorted(map(str, labels), key=str.casefold))
