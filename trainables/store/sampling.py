"""A small share of a dataset, on which a stage ends within a few steps."""

from collections.abc import Sequence

import numpy as np

from trainables.specs import Spec
from trainables.store.scratch import Indices

ByDevice = dict[str, list[int]]


def sampled(indices: Indices, share: float, fewest_unlabelled: int) -> Indices:
    """Takes evenly spaced clips of each part, since a corpus may list its clips class by class."""
    training, test = indices

    def places(clips: int, fewest: int = 2) -> list[int]:
        count = min(clips, max(fewest, round(share * clips)))
        return [int(place) for place in np.linspace(0, clips - 1, count).round()]

    def spaced[Item](items: Sequence[Item], fewest: int = 2) -> list[Item]:
        return [items[place] for place in places(len(items), fewest)]

    def by_device(part: ByDevice, fewest: int = 2) -> ByDevice:
        return {device: spaced(rows, fewest) for device, rows in part.items()}

    def labels_of(part: ByDevice, labels: list[int], fewest: int = 2) -> list[int]:
        ends = np.cumsum([len(rows) for rows in part.values()], dtype=int)
        # A clip without a label gets the first, so that no sample is left with none.
        return [
            max(0, int(label))
            for device_labels in np.split(labels, ends)
            for label in spaced(list(device_labels), fewest)
        ]

    source = sorted({*places(len(training.source_labels)), *(training.pairs[0] if training.pairs else ())})
    new_place = {old: new for new, old in enumerate(source)}
    copies = np.reshape(training.copy_rows, (len(training.source_labels), -1)).astype(int)
    validation = training.scored_rows["validation"]
    devices = {
        device: [new_place[place] for place in some if place in new_place]
        for device, some in training.device_places.items()
    }
    trained = {
        "rows": {training.source: [training.rows[training.source][place] for place in source]}
        | by_device(training.target_rows, fewest_unlabelled),
        "source_labels": [training.source_labels[place] for place in source],
        "target_labels": labels_of(training.target_rows, training.target_labels, fewest_unlabelled),
        "validation_rows": [row for rows in by_device(validation).values() for row in rows],
        "validation_labels": labels_of(validation, training.validation_labels),
        "validation_by_device": by_device(training.validation_by_device),
        "device_places": {device: some for device, some in devices.items() if some},
        "held_out_rows": by_device(training.held_out_rows),
        "test_rows": by_device(test.rows),
        "copy_rows": copies[source].ravel().tolist(),
        "other_devices": [new_place[place] for place in training.other_devices if place in new_place],
        "pairs": [tuple(map(new_place.get, pair)) for pair in training.pairs if new_place.keys() >= set(pair)],
        "unlabelled_names": [],
    }
    tested = {
        "rows": by_device(test.rows),
        "labels": labels_of(test.rows, test.labels),
        "held_out_labels": labels_of(training.held_out_rows, test.held_out_labels),
        "listed_rows": spaced(test.listed_rows),
        "names": [],
        "groups": [],
    }
    return training.model_copy(update=trained), test.model_copy(update=tested)


def share_for(steps: int, specs: Sequence[Spec], indices: Indices) -> tuple[float, int]:
    """Returns the share that gives each of these stages this many steps, and the unlabelled clips that they need."""
    batch = max(spec.schedule.batch if spec.schedule else 1 for spec in specs)
    return min(1, steps * batch / len(indices[0].source_labels)), max(2, *(spec.unlabelled_batch for spec in specs))
