"""Test sets that take turns: the folds of a corpus, its cities and its devices."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from asc.data.corpus import Clip, Corpus
from asc.data.formats.listing import place_name
from asc.digest import digest
from asc.errors import InputError
from asc.settings import SplitSettings

OWN_TEST_SET = "splits.folds or data.folds would draw a test set, but the corpus has one of its own. Leave one out."
Stratum = tuple[str, str]
"""A class and a device."""


def fold_units(clips: Sequence[Clip], unit: Callable[[Clip], str], settings: SplitSettings) -> set[str]:
    """Returns the units of the tested fold. Each unit goes to the fold that has the least of its classes so far."""
    assert settings.folds and settings.fold
    units: dict[str, Counter[Stratum]] = defaultdict(Counter)
    for clip in clips:
        if clip.label is not None:
            units[unit(clip)][clip.label, clip.device] += 1
    totals = Counter((clip.label, clip.device) for clip in clips)
    members: list[set[str]] = [set() for _ in range(settings.folds)]
    filled: list[Counter[Stratum]] = [Counter() for _ in members]
    # Units on many devices go first, since nothing else can fill the rare devices' shares.
    for name in sorted(units, key=lambda name: (-len(units[name]), digest(settings.split_seed, "fold", name))):
        loads = [(sum(fold[stratum] / totals[stratum] for stratum in units[name]), fold.total()) for fold in filled]
        emptiest = loads.index(min(loads))
        members[emptiest].add(name)
        filled[emptiest].update(units[name])
    folds_with = Counter(label for fold in filled for label in {label for label, _ in fold})
    if short := sorted(label for label, folds in folds_with.items() if folds < settings.folds):
        raise InputError(
            f"splits.folds or data.folds is {settings.folds}, but these classes have too few groups or recordings to "
            "be in every fold. Lower it:",
            (f"{label} fills {folds_with[label]}" for label in short),
        )
    return members[settings.fold - 1]


def cities_of(clips: Sequence[Clip]) -> list[str]:
    """Lists the cities that have labelled clips."""
    if not all(clip.city for clip in clips):
        raise InputError(
            "The test set is to be whole cities (data.split, data.test_cities or splits.leave_out), but not every clip "
            "has one. Give a `location` or `city` column."
        )
    return sorted({clip.city for clip in clips if clip.label is not None})


def named_cities(clips: Sequence[Clip], names: Collection[str]) -> set[str]:
    """Returns the cities as the clips spell them. It refuses one that is unknown, or shares a group with the rest."""
    known, chosen = cities_of(clips), set(map(place_name, names))
    if strangers := chosen.difference(known):
        raise InputError(f"data.test_cities: {min(strangers)!r} has no labelled clips. These have: {', '.join(known)}.")
    held = {clip.segment for clip in clips if clip.city in chosen}
    if spanning := sorted({clip.name for clip in clips if clip.segment in held and clip.city not in chosen}):
        raise InputError("These clips share a recording group with a test city, and are of another:", spanning[:5])
    return chosen


def tested_on_cities(corpus: Corpus, names: Collection[str]) -> Corpus:
    """Takes these cities out of training and validation. If the corpus has a test set, only their part of it stays."""
    cities = named_cities(corpus.clips, names)
    train, validation = (
        tuple(clip for clip in side if clip.city not in cities) for side in (corpus.train, corpus.validation)
    )
    test = tuple(clip for clip in corpus.test or corpus.train if clip.city in cities and clip.label is not None)
    if not train or not test:
        raise InputError(f"data.test_cities ({', '.join(names)}) leaves no {'test' if train else 'training'} clips.")
    used = {*train, *validation, *test}
    unused = tuple(clip for clip in corpus.clips if clip not in used)
    return replace(corpus, train=train, validation=validation, test=test, unused=unused)


def other_labelled_devices(corpus: Corpus, left_out: str) -> list[str]:
    """Lists the devices whose labels train if this one is left out."""
    if left_out not in (tested := sorted({clip.device for clip in corpus.test})):
        raise InputError(f"data.left_out_device: {left_out!r} has no test clips. These have: {', '.join(tested)}.")
    if not (others := sorted({clip.device for clip in corpus.train if clip.label is not None} - {left_out})):
        raise InputError(f"data.left_out_device is {left_out}, and no other device has labelled training clips.")
    return others
