"""The labels that a study gave to unlabelled clips, as a CSV per cell: its evaluation list and its pseudo-labels."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from analysis.escaping import csv_text
from analysis.results.scores import CAVEATS
from sweeps.ownership import LABEL_FOLDERS
from sweeps.results.collecting import Collection
from trainables.store.folders import PREDICTIONS

Columns = dict[str, list[Any]]


def label_files(collection: Collection) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    for at, cell in enumerate(collection.record.design.cells):
        name = f"{at + 1}-{re.sub(r'[^0-9A-Za-z.]+', '-', cell.label).strip('-')[:100]}.csv"
        for folder, columns in zip(
            LABEL_FOLDERS, (_listed(collection, at), _pseudo_labels(collection, at)), strict=True
        ):
            if columns:
                columns |= {CAVEATS: ["; ".join(cell.caveats)] * len(columns["filename"])} if cell.caveats else {}
                yield f"{folder}/{name}", csv_text([columns, *zip(*columns.values(), strict=True)])


def _listed(collection: Collection, cell: int) -> Columns:
    training, test = collection.indices(collection.record.cells[cell].dataset)
    stages = collection.evaluations[cell].values() if test.listed_rows else ()
    stored = [load_file(collection.store.stage(stage.key) / PREDICTIONS) for stage in stages]
    if not (by_seed := [own["listed"] for own in stored if "listed" in own]):
        return {}
    mean = np.mean(by_seed, axis=0, dtype=np.float64)
    return {
        "filename": test.listed_names,
        "scene_label": [training.classes[label] for label in mean.argmax(1)],
        "probability": mean.max(1).round(6).tolist(),
    }


def _pseudo_labels(collection: Collection, cell: int) -> Columns:
    record = collection.record
    rounds = [stage for name in record.cells[cell].chain if (stage := record.stages[name]).kind == "pseudolabel"]
    if not rounds:
        return {}
    training, _ = collection.indices(record.cells[cell].dataset)
    # A rejected clip's label is −1, which picks the empty name.
    classes = np.array([*training.classes, ""])
    return {"filename": training.unlabelled_names} | {
        f"seed_{seed}": classes[load_file(collection.store.stage(key) / PREDICTIONS)["labels"]].tolist()
        for seed, key in zip(record.design.seeds, rounds[-1].keys, strict=True)
        if key in collection.stages and PREDICTIONS in collection.stages[key].files
    }
