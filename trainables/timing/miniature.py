"""Times the real stages on a scaled-down dataset of random features, in a store that is thrown away."""

import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trainables.specs import FinetuneSpec, Member, Pack, Spec
from trainables.stages.dispatch import work_on
from trainables.store.folders import HISTORY, PREDICTIONS, Store, read_history
from trainables.store.indices import TrainingIndex
from trainables.store.scratch import Indices, scratch_store, write_dataset
from trainables.timing.costs import Cost, Probe

Item = TypeVar("Item")
DISTINCT_CLIPS = 128
# In an epoch: on a CPU one cycle of ADA, and on a GPU enough to hide the pause between epochs.
BATCHES = {False: 5, True: 300}
TIMED_SECONDS, TIMED_EPOCHS = 2.0, (3, 30)


def time_stages(probes: Sequence[Probe], datasets: Mapping[str, Indices], model: Pack, seeds: int) -> dict[str, Cost]:
    """Returns each probe's cost, by its shape. `model` is any pack of the real store, and says how workers run."""
    with tempfile.TemporaryDirectory() as folder:
        store, costs = scratch_store(Path(folder), Store(Path(model.store))), {}
        for probe in probes:
            store.provide_for(probe.spec)
        for probe in probes:
            full = datasets[probe.dataset]
            # The datasets of one chain must shrink alike. Only a pretraining corpus, which has no test set, is apart.
            alike = [other.spec for other in probes if bool(datasets[other.dataset][1].rows) == bool(full[1].rows)]
            batch, fewest = max(map(_batch, alike)), max(2, *(spec.unlabelled_batch for spec in alike))
            share = min(1, BATCHES[model.gpus > 0] * batch / len(full[0].source_labels))
            if not store.dataset(probe.dataset).exists():
                write_dataset(store, probe.dataset, _scaled(full, share, fewest), probe.spec.features, DISTINCT_CLIPS)
            pack = model.model_copy(update={"store": folder, "dataset": probe.dataset})
            costs[probe.shape] = _time(probe, pack, seeds, full[0], share)
        return costs


def _time(probe: Probe, pack: Pack, seeds: int, full: TrainingIndex, share: float) -> Cost:
    store, spec = Store(Path(pack.store)), probe.spec

    def run(name: str, epochs: int) -> float:
        members = [
            Member(key=f"{name}-{seed}", seed=seed, parent=probe.parent and f"{probe.parent}-{seed}")
            for seed in range(seeds)
        ]
        clock = time.perf_counter()
        list(work_on(pack.model_copy(update={"spec": spec.shortened(epochs), "members": members})))
        return (time.perf_counter() - clock) / seeds

    cold, again = run(probe.shape, 1), f"{probe.shape}-again"
    iterations = _iterations(spec, TrainingIndex.load(store.dataset(probe.dataset)))
    pace = seeds * store.record(f"{probe.shape}-0").seconds
    warm = run(again, int(np.clip(math.ceil(TIMED_SECONDS / max(pace, 1e-3)), *TIMED_EPOCHS)))
    record, ends = store.record(f"{again}-0"), [entry["time"] for entry in read_history(store.stage(f"{again}-0"))]
    sizes = {name: file.size for name, file in record.files.items()}
    predictions, history = round(sizes.pop(PREDICTIONS, 0) / share), sizes.pop(HISTORY, 0)
    size = sum(sizes.values()) + len(record.model_dump_json(indent=1))
    if not iterations or len(ends) < 2:
        # One pass, whose length follows that of the data.
        setup = max(0, warm - record.seconds)
        return Cost(
            first=seeds * max(0, cold - warm),
            setup=setup,
            epoch=record.seconds / share,
            bytes=size + predictions,
            epoch_bytes=0,
        )
    epoch = (ends[-1] - ends[0]) / (len(ends) - 1) / seeds
    setup = max(0, warm - len(ends) * epoch)
    return Cost(
        first=seeds * max(0, cold - setup - epoch),
        setup=setup,
        epoch=epoch * _iterations(spec, full) / iterations,
        bytes=size,
        epoch_bytes=(predictions + history) // len(ends),
    )


def _batch(spec: Spec) -> int:
    return spec.schedule.batch if spec.schedule else 1


def _iterations(spec: Spec, index: TrainingIndex) -> int:
    method = spec.semi_supervised if isinstance(spec, FinetuneSpec) else None
    with_unlabelled = method and method.plugin.labelling()
    clips = sum(map(len, index.rows.values())) if with_unlabelled else len(index.source_labels)
    return clips // spec.schedule.batch if spec.schedule else 0


def _scaled(indices: Indices, share: float, fewest_unlabelled: int) -> Indices:
    training, test = indices

    def cut(items: list[Item], fewest: int = 2) -> list[Item]:
        return items[: max(fewest, round(share * len(items)))]

    def rows(own: list[int], fewest: int = 2) -> list[int]:
        return [row % DISTINCT_CLIPS for row in cut(own, fewest)]

    def by_device(part: dict[str, list[int]], fewest: int = 2) -> dict[str, list[int]]:
        return {device: rows(own, fewest) for device, own in part.items()}

    def blank(part: dict[str, list[int]]) -> list[int]:
        return [0] * sum(map(len, part.values()))

    labels, held_out, tested = cut(training.source_labels), by_device(training.held_out_rows), by_device(test.rows)
    copies = len(training.copy_rows) // len(training.source_labels)
    changes: dict[str, Any] = {
        "rows": {training.source: rows(training.rows[training.source])}
        | by_device(training.target_rows, fewest_unlabelled),
        "source_labels": labels,
        "validation_rows": rows(training.validation_rows),
        "validation_labels": cut(training.validation_labels),
        "held_out_rows": held_out,
        "test_rows": tested,
        "copy_rows": [0] * (copies * len(labels)),
        "pairs": [(0, 1)],
    }
    scored = {
        "rows": tested,
        "labels": blank(tested),
        "held_out_labels": blank(held_out),
        "listed_rows": rows(test.listed_rows),
    }
    return training.model_copy(update=changes), test.model_copy(update=scored)
