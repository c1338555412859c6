"""The split of Olvera, Vincent and Gasso (ICASSP 2022): parallel source clips dropped, a share held out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from asc.data.corpus import Clip, Corpus
from asc.digest import digest
from asc.errors import InputError
from asc.settings import DataSettings

POOLED_DOMAINS = ("source", "target")


@dataclass(frozen=True)
class Split:
    """Clips by device, the source first. Outside the test set, only source clips have labels."""

    classes: tuple[str, ...]
    source: str
    train: dict[str, list[Clip]]
    validation: dict[str, list[Clip]]
    test: dict[str, list[Clip]]
    dropped: int

    @property
    def seen_targets(self) -> list[str]:
        return [device for device in self.train if device != self.source]

    @property
    def unseen(self) -> list[str]:
        return [device for device in self.test if device not in self.train]

    def sizes(self) -> dict[str, dict[str, int]]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: {device: len(clips) for device, clips in part.items()} for name, part in parts.items()}


def split_corpus(corpus: Corpus, settings: DataSettings) -> Split:
    listed, tested = _by_device(corpus.train), _by_device(corpus.test)
    source, targets = _choose_devices(listed, tested, settings)

    parallel = {clip.moment for device in targets for clip in listed.get(device, ())}
    kept = [clip for clip in listed[source] if settings.keep_parallel or clip.moment not in parallel]
    if not kept:
        raise InputError(
            f"Every training clip of the source device {source!r} is parallel to a target clip, and so is dropped. "
            "Set data.keep_parallel to true to keep them."
        )
    test = {device: sorted(tested[device], key=lambda c: c.name) for device in (source, *targets) if device in tested}
    classes = _classes(kept, [clip for clips in test.values() for clip in clips])

    share = Fraction(str(settings.holdout))
    train, validation = {}, {}
    train[source], validation[source] = _hold_out_by_class(_shuffled(kept, settings.split_seed), share)
    for device in targets:
        if device in listed:
            clips = [replace(clip, label=None) for clip in _shuffled(listed[device], settings.split_seed)]
            held = int(share * len(clips))
            train[device], validation[device] = clips[held:], clips[:held]
    return Split(classes, source, train, validation, test, len(listed[source]) - len(kept))


def _by_device(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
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
    if source in targets:
        raise InputError(f"data.targets: {source!r} is the source device.")
    if absent := [device for device in targets if device not in devices]:
        raise InputError(f"data.targets: the device {absent[0]!r} has no clips. {known}")
    if not any(device in tested for device in targets):
        raise InputError(f"No target device has test clips. {known}")
    return source, targets


def _classes(source_clips: list[Clip], test_clips: list[Clip]) -> tuple[str, ...]:
    if unlabelled := [clip.name for clip in (*source_clips, *test_clips) if clip.label is None]:
        raise InputError("Source training clips and test clips need labels. These have none:", unlabelled)
    classes = tuple(sorted({str(clip.label) for clip in source_clips}))
    if len(classes) < 2:
        raise InputError(f"The source training clips have only one class, {classes[0]!r}.")
    if unknown := [f"{clip.name}: {clip.label}" for clip in test_clips if clip.label not in classes]:
        raise InputError("No source training clip has the label of these test clips:", unknown)
    return classes


def _shuffled(clips: list[Clip], seed: int) -> list[Clip]:
    """An order that follows neither the list nor the label at the start of each file name."""
    return sorted(clips, key=lambda clip: (digest(seed, clip.segment), clip.moment.partition("-")[2], clip.name))


def _hold_out_by_class(clips: list[Clip], share: Fraction) -> tuple[list[Clip], list[Clip]]:
    counts = Counter(str(clip.label) for clip in clips)
    quota = {label: int(share * count) for label, count in counts.items()}
    # The largest remainders make up the total, but no class gives up its last clip.
    spare = sorted((c for c in counts if quota[c] + 1 < counts[c]), key=lambda c: (-(share * counts[c] % 1), c))
    for label in spare[: int(share * len(clips)) - sum(quota.values())]:
        quota[label] += 1
    train: list[Clip] = []
    held: list[Clip] = []
    for clip in clips:
        quota[str(clip.label)] -= 1
        (held if quota[str(clip.label)] >= 0 else train).append(clip)
    return train, held
