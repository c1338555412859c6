"""Times the real stages on a scaled-down dataset of random features, in a store that is thrown away."""

import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainables.specs import FinetuneSpec, Spec
from trainables.stages.dispatch import work_on
from trainables.store.folders import HISTORY, PREDICTIONS, Store, read_history
from trainables.store.indices import IndexFile, TrainingIndex
from trainables.store.sampling import sampled, share_for
from trainables.store.scratch import Indices, scratch_store, write_dataset
from trainables.timing.costs import Cost, Probe
from trainables.work import Member, Pack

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
            share, fewest = share_for(BATCHES[model.gpus > 0], alike, full)
            if not store.dataset(probe.dataset).exists():
                write_dataset(
                    store,
                    probe.dataset,
                    _on_few_rows(sampled(full, share, fewest)),
                    probe.spec.features,
                    DISTINCT_CLIPS,
                )
            pack = model.model_copy(update={"store": folder, "dataset": probe.dataset, "teachers": []})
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


def _iterations(spec: Spec, index: TrainingIndex) -> int:
    method = spec.semi_supervised if isinstance(spec, FinetuneSpec) else None
    with_unlabelled = method and method.plugin.labelling()
    clips = sum(map(len, index.rows.values())) if with_unlabelled else len(index.source_labels)
    return clips // spec.schedule.batch if spec.schedule else 0


def _on_few_rows(indices: Indices) -> Indices:
    """Points every clip at one of the few rows of random features that are made."""

    def moved(rows: Any) -> Any:
        if isinstance(rows, dict):
            return {device: moved(device_rows) for device, device_rows in rows.items()}
        return [row % DISTINCT_CLIPS for row in rows]

    def changes(index: IndexFile) -> dict[str, Any]:
        return {name: moved(value) for name, value in index if name.endswith(("rows", "by_device"))}

    training, test = indices
    return training.model_copy(update=changes(training)), test.model_copy(update=changes(test))
