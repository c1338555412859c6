"""What a user should know about a corpus and its split. `data check` and `run` give the same warnings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from asc.data import health
from asc.data.corpus import Clip, Role
from asc.data.splits.protocol import Split, clips_of
from sweeps.progress import describe_oddity, describe_passed_over


def leaked_clips(split: Split) -> list[Clip]:
    """Returns the test clips that share a location, a recording or a parallel sound with a clip that is learnt from."""
    learnt, tested = [*clips_of(split.train), *clips_of(split.validation)], clips_of(split.test)
    groups, segments = {clip.group for clip in learnt} - {""}, {clip.segment for clip in learnt}
    return [clip for clip in tested if clip.group in groups or clip.segment in segments]


def data_warnings(
    split: Split, role: Role, audio: Mapping[str, health.Health], seconds: float, passed_over: Sequence[str] = ()
) -> list[str]:
    warnings = [describe_oddity(oddity, names) for oddity, names in health.oddities(audio, seconds).items()]
    if problem := health.length_problem(audio, seconds):
        warnings.append(problem)
    if passed_over:
        warnings.append(describe_passed_over(passed_over))
    return [*warnings, *_split_warnings(split, role)]


def _split_warnings(split: Split, role: Role) -> Iterator[str]:
    tested = clips_of(split.test)
    if leaked := leaked_clips(split):
        yield describe_oddity(
            f"{len(leaked):,} of {len(tested):,} test clips have locations or parallel recordings in both training "
            "and test",
            sorted({clip.group for clip in leaked}),
        )
    if split.parallel_kept:
        yield f"{split.parallel_kept:,} source training clips are parallel to target clips, and are kept"
    clips = Counter(clip.device for part in split.parts.values() for clip in clips_of(part))
    if few := [f"{device} has {count}" for device, count in clips.items() if count < len(split.classes)]:
        yield describe_oddity("devices with fewer clips than there are classes, which may be mistyped", few)
    groups = defaultdict(set)
    for clip in tested:
        groups[clip.label].add(clip.group)
    if lone := [name for name in split.classes if len(groups[name]) == 1]:
        yield f"the test set has only one recording or location of {', '.join(lone)}, so their scores hang on it"
    trained, validated = {clip.group for clip in split.train[split.source]}, split.validation[split.source]
    if role == "devices" and (near := sum(clip.group in trained for clip in validated)):
        yield (
            f"{near:,} of {len(validated):,} source validation clips share a location with training clips, as in the "
            "protocol of Olvera et al., so validation scores run high"
        )
