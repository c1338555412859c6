"""The split of Olvera, Vincent and Gasso (ICASSP 2022): parallel source clips dropped, a share held out."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from asc.data.corpus import Clip, Corpus, in_order
from asc.data.splits.folds import other_labelled_devices
from asc.data.splits.shares import share_of
from asc.digest import digest
from asc.errors import InputError
from asc.settings import JOINED, DataSettings

POOLED_DOMAINS = ("source", "target")


@dataclass(frozen=True)
class Split:
    """Clips by device, the source first. Outside the test set, only source clips have labels."""

    classes: tuple[str, ...]
    source: str
    train: dict[str, list[Clip]]
    validation: dict[str, list[Clip]]
    test: dict[str, list[Clip]]
    dropped: int = 0
    parallel_kept: int = 0
    """Source training clips that are parallel to a target clip, and were kept all the same."""
    unused: int = 0
    """Unlabelled clips of the source, or of a test or validation group."""
    listed: list[Clip] = field(default_factory=list)
    """An unlabelled evaluation list, for which predictions are written."""
    main_device: str | None = None
    """The device whose clips are augmented, where the labelled clips are of several."""
    oracle: dict[str, str] = field(default_factory=dict, compare=False)
    """The labels of target validation clips, by clip. Only the oracle reads them."""
    target_labels: dict[str, str] = field(default_factory=dict, compare=False)
    """The labels of target training clips, by clip. Only an upper bound reads them."""
    pools: dict[str, list[str]] = field(default_factory=dict)
    """The groups of test devices that are scored together. If it is empty, they are the source and the targets."""

    @property
    def seen_targets(self) -> list[str]:
        return [device for device in self.train if device != self.source]

    @property
    def unseen(self) -> list[str]:
        return [device for device in self.test if device not in self.train]

    @property
    def held_out(self) -> dict[str, list[Clip]]:
        """The targets' validation clips."""
        return {device: self.validation[device] for device in self.seen_targets if self.validation.get(device)}

    @property
    def parts(self) -> dict[str, dict[str, list[Clip]]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def sizes(self) -> dict[str, dict[str, int]]:
        return {name: {device: len(clips) for device, clips in part.items()} for name, part in self.parts.items()}


def clips_of(part: Mapping[str, Sequence[Clip]]) -> list[Clip]:
    """Lists the clips of one part of a split, device after device."""
    return [clip for clips in part.values() for clip in clips]


def split_corpus(corpus: Corpus, settings: DataSettings) -> Split:
    if left_out := settings.left_out_device:
        pooled = JOINED.join(other_labelled_devices(corpus, left_out))
        settings = settings.model_copy(update={"source": pooled, "targets": (left_out,)})
    corpus = _with_pooled_source(corpus, settings.source)
    if settings.holdout_by == "group":
        corpus = replace(corpus, train=tuple(replace(clip, segment=clip.group) for clip in corpus.train))
    listed, given, tested = map(by_device, (corpus.train, corpus.validation, corpus.test))
    source, targets = _choose_devices(listed, tested, settings)

    labelled = [clip for clip in listed[source] if clip.label is not None]
    # A written split has dropped what it was to drop, and has its validation clips apart.
    written = any(clip.order for clip in labelled)
    sides = (listed, given) if written else (listed,)
    parallel = {clip.moment for side in sides for device in targets for clip in side.get(device, ())}
    kept = [clip for clip in labelled if clip.moment not in parallel]
    lost = sorted({str(clip.label) for clip in labelled} - {clip.label for clip in kept})
    if lost and settings.keep_parallel is False:
        raise InputError(
            f"Every source training clip of {', '.join(lost)} is parallel to a target clip, and so is dropped. "
            "Set data.keep_parallel to true to keep them."
        )
    parallel_clips = len(labelled) - len(kept)
    if lost or settings.keep_parallel is True or (written and settings.keep_parallel == "auto"):
        kept = labelled
    test = {device: in_order(tested[device]) for device in (source, *targets) if device in tested}
    classes = known_classes(kept, [*given.get(source, ()), *clips_of(test)])

    train, validation = {}, {}
    for device in (device for device in (source, *targets) if device in listed):
        clips, held = (
            shuffled(own if device == source else [replace(clip, label=None) for clip in own], settings.split_seed)
            for own in (kept if device == source else listed[device], given.get(device, []))
        )
        train[device], validation[device] = (clips, held) if held else hold_out(clips, Fraction(str(settings.holdout)))
    train[source] = share_of(train[source], settings.fraction, settings.split_seed, corpus.root)
    dropped = len(labelled) - len(kept)
    labels = {clip.name: clip.label for clip in (*corpus.train, *corpus.validation) if clip.label}

    def withheld(part: dict[str, list[Clip]]) -> dict[str, str]:
        names = (clip.name for device, clips in part.items() if device != source for clip in clips)
        return {name: labels[name] for name in names if name in labels}

    return Split(
        classes,
        source,
        train,
        validation,
        test,
        dropped,
        parallel_clips - dropped,
        len(listed[source]) - len(labelled) + len(corpus.unused),
        oracle=withheld(validation),
        target_labels=withheld(train),
    )


def _with_pooled_source(corpus: Corpus, source: str | None) -> Corpus:
    """If the source is several devices, their clips get its name as their device."""
    devices = {clip.device for clip in corpus.clips}
    if not source or JOINED not in source or source in devices:
        return corpus
    pooled = source.split(JOINED)
    if absent := [device for device in pooled if device not in {clip.device for clip in corpus.train}]:
        raise InputError(f"data.source: {absent[0]!r} has no training clips. There are {', '.join(sorted(devices))}.")

    def renamed(clips: tuple[Clip, ...]) -> tuple[Clip, ...]:
        return tuple(replace(clip, device=source) if clip.device in pooled else clip for clip in clips)

    return replace(
        corpus, train=renamed(corpus.train), test=renamed(corpus.test), validation=renamed(corpus.validation)
    )


def by_device(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    grouped = defaultdict(list)
    for clip in clips:
        grouped[clip.device].append(clip)
    return dict(sorted(grouped.items()))


def _choose_devices(
    listed: dict[str, list[Clip]], tested: dict[str, list[Clip]], settings: DataSettings
) -> tuple[str, list[str]]:
    devices = sorted({*listed, *tested})
    known = f"The corpus has the devices {', '.join(devices)}."
    if reserved := set(devices) & set(POOLED_DOMAINS):
        raise InputError(f"A device cannot be named {reserved.pop()!r}: results use that name for a pooled domain.")
    source = settings.source or max(listed, key=lambda device: sum(clip.label is not None for clip in listed[device]))
    if source not in listed or source not in tested:
        side = "training" if source not in listed else "test"
        raise InputError(f"data.source: the device {source!r} has no {side} clips. {known}")
    targets = sorted(set(settings.targets or (device for device in devices if device != source)))
    if both := {source, *source.split(JOINED)}.intersection(settings.targets or ()):
        raise InputError(f"data.targets: {min(both)!r} is the source device.")
    if absent := [device for device in targets if device not in devices]:
        raise InputError(f"data.targets: the device {absent[0]!r} has no clips. {known}")
    if not any(device in tested for device in targets):
        raise InputError(f"No target device has test clips. {known}")
    return source, targets


def known_classes(trained: list[Clip], scored: list[Clip]) -> tuple[str, ...]:
    if unlabelled := [clip.name for clip in scored if clip.label is None]:
        raise InputError("Test clips and source validation clips need labels. These have none:", unlabelled)
    classes = tuple(sorted({str(clip.label) for clip in trained}, key=str.casefold))
    if len(classes) < 2:
        raise InputError(f"The source training clips need at least two classes, and have {len(classes)}.")
    if unknown := [f"{clip.name}: {clip.label}" for clip in scored if clip.label not in classes]:
        raise InputError("No source training clip has the label of these clips:", unknown)
    return classes


def shuffled(clips: list[Clip], seed: int) -> list[Clip]:
    """An order that follows neither the list nor the label at the start of each file name."""
    return sorted(
        clips,
        key=lambda clip: (clip.order, digest(seed, clip.segment), clip.moment.partition("-")[2], clip.portable_name),
    )


def hold_out(clips: list[Clip], share: Fraction) -> tuple[list[Clip], list[Clip]]:
    """Whole segments, stratified by whatever labels the clips have. No class gives up its last training clip."""
    left = Counter(str(clip.label) for clip in clips)
    quota = {label: int(share * count) for label, count in left.items()}
    # The largest remainders make up the total.
    spare = sorted((c for c in left if quota[c] + 1 < left[c]), key=lambda c: (-(share * left[c] % 1), c))
    for label in spare[: int(share * len(clips)) - sum(quota.values())]:
        quota[label] += 1
    train: list[Clip] = []
    held: list[Clip] = []
    for _, grouped in itertools.groupby(clips, lambda clip: clip.segment):
        segment = list(grouped)
        counts = Counter(str(clip.label) for clip in segment)
        if any(quota[label] > 0 for label in counts) and all(count < left[label] for label, count in counts.items()):
            held += segment
            left.subtract(counts)
            quota |= {label: quota[label] - count for label, count in counts.items()}
        else:
            train += segment
    return train, held
