"""Runs a real stage for a few steps on random features, in this process, to find out whether it works."""

import torch

from asc.digest import digest
from trainables.specs import Spec
from trainables.stages.dispatch import work_on
from trainables.store.folders import Store
from trainables.store.indices import EvaluationIndex, TrainingIndex
from trainables.store.scratch import Indices, write_dataset
from trainables.work import Member, Pack

# With ADA's usual cycle, the fifth step is the first to update the extractor.
STEPS = 5
DISTINCT_CLIPS = 8


def try_stage(store: Store, spec: Spec, member: Member, classes: int) -> None:
    """Publishes one seed of a shortened spec into a scratch store, or raises what a worker would."""
    labelled = STEPS * spec.schedule.batch if spec.schedule else 2
    unlabelled = max(2, spec.unlabelled_batch)
    dataset = digest(spec.features.hashed(), classes, labelled, unlabelled)
    if not store.dataset(dataset).exists():
        indices = _indices(dataset, classes, labelled, unlabelled)
        write_dataset(store, dataset, indices, spec.features, DISTINCT_CLIPS)
    pack = Pack(store=str(store.root), dataset=dataset, spec=spec, members=[member], threads=torch.get_num_threads())
    with torch.random.fork_rng(devices=[]):
        list(work_on(pack))


def _indices(features: str, classes: int, labelled: int, unlabelled: int) -> Indices:
    """Describes a corpus with a source and two target devices."""

    def rows(clips: int, first: int = 0) -> list[int]:
        return [(first + clip) % DISTINCT_CLIPS for clip in range(clips)]

    def labels(clips: int) -> list[int]:
        return [clip % classes for clip in range(clips)]

    targets = {"b": rows(2, 2), "c": rows(2, 4)}
    tested = {"a": rows(2), **targets}
    training = TrainingIndex(
        features=features,
        classes=[str(label) for label in range(classes)],
        source="a",
        rows={"a": rows(labelled), "b": rows(unlabelled - unlabelled // 2, 2), "c": rows(unlabelled // 2, 4)},
        source_labels=labels(labelled),
        validation_rows=rows(2),
        validation_labels=labels(2),
        held_out_rows=targets,
        test_rows=tested,
        copy_rows=rows(labelled),
        pairs=[(0, 1)],
        target_labels=labels(unlabelled),
        device_places={"a": list(range(labelled))},
    )
    return training, EvaluationIndex(rows=tested, labels=labels(6), names=[], groups=[], held_out_labels=labels(4))
