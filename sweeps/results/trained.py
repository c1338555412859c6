"""A cell's trained model, as it lies in the store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asc.deploy.folder import DeviceMoments, ModelCard
from asc.errors import InputError
from asc.features.correction import Correction
from asc.features.moments import summarise
from sweeps.records.study import StudyRecord
from sweeps.workspace import Workspace
from trainables.specs import EvaluateSpec
from trainables.store.folders import WEIGHTS, Store, kept_epoch, read_history
from trainables.store.indices import EvaluationIndex, TrainingIndex

if TYPE_CHECKING:
    from asc.deploy.predictor import Predictor


def open_record(folder: Path) -> tuple[StudyRecord, Store]:
    record, workspace = StudyRecord.load(folder), Workspace.around(folder)
    if record is None or workspace is None:
        raise InputError(f"{folder} is not a study's folder in its workspace, such as runs/table1.")
    return record, workspace.store


def find_cell(record: StudyRecord, label: str | None) -> int:
    """Returns a cell's place in the study. The only cell of a study needs no label."""
    place = record.design.find(label) if label else 0
    if place is None or (not label and len(record.cells) > 1):
        raise InputError("Name one of the study's cells with --cell:", (cell.label for cell in record.design.cells))
    return place


@dataclass(frozen=True)
class TrainedModel:
    record: StudyRecord
    store: Store
    cell: int
    keys: dict[int, tuple[str, ...]]
    """The stages of each of its seeds, from the first training to the evaluation."""
    chosen_as: str

    @staticmethod
    def choose(
        record: StudyRecord, store: Store, label: str | None, seed: int | None, ensemble: bool
    ) -> "TrainedModel":
        """Takes the named seed, or all seeds, or else the one with the best validation score."""
        if seed is not None and ensemble:
            raise InputError("Give --seed or --ensemble, not both.")
        cell = find_cell(record, label)
        usable = {
            number: keys
            for number, keys in record.chain_keys(cell)
            if all(map(store.sound_record, keys)) and not store.record(keys[-1]).diverged
        }
        if not usable or (seed is not None and seed not in usable):
            raise InputError(
                f"The seeds of this cell that finished without diverging are: {', '.join(map(str, usable)) or 'none'}."
            )
        if ensemble:
            return TrainedModel(record, store, cell, usable, "every finished seed")
        if seed is not None:
            return TrainedModel(record, store, cell, {int(seed): usable[seed]}, "named by the user")
        accuracy = {number: _validation_accuracy(store, keys[-2]) for number, keys in usable.items()}
        best = max(accuracy, key=lambda number: accuracy[number] or 0)
        rule = f"best {'validation macro' if record.design.phased else 'source validation'} accuracy"
        return TrainedModel(record, store, cell, {best: usable[best]}, "first seed" if accuracy[best] is None else rule)

    @cached_property
    def spec(self) -> EvaluateSpec:
        """The spec of the cell's evaluation. Any code of the user's that it needs can then be imported."""
        spec = EvaluateSpec.from_record(self.store.record(next(iter(self.keys.values()))[-1]).settings)
        if spec.selection:
            raise InputError(
                "This cell has predictions but no weights of its own: TENT changes as it predicts, and a selection "
                "rule chooses among stored predictions. Take the cell without TENT, or the one with selection=last."
            )
        self.store.provide_for(spec)
        return spec

    @property
    def dataset(self) -> str:
        return self.record.cells[self.cell].dataset

    def weights(self, seed: int) -> bytes:
        """Returns a seed's safetensors file, in the format in which the cell was scored."""
        stored = self.store.read(self.keys[seed][-2], WEIGHTS)
        if self.spec.weights == "fp32":
            return stored
        from safetensors.torch import load, save

        from asc.models.weights import in_format

        return save(in_format(load(stored), self.spec.weights))

    def predictor(self, allow_gpu: bool = True) -> "Predictor":
        from safetensors.torch import load

        from asc.deploy.predictor import Predictor

        return Predictor(self.card(), self.spec.blueprint, [load(self.weights(seed)) for seed in self.keys], allow_gpu)

    def card(self) -> ModelCard:
        record, store, spec = self.record, self.store, self.spec
        index, test = TrainingIndex.load(store.dataset(self.dataset)), EvaluationIndex.load(store.dataset(self.dataset))
        moments = np.load(store.features(index.features) / "moments.npy", mmap_mode="r")
        summaries = {device: summarise(moments[rows]) for device, rows in index.rows.items()}
        trainings = [keys[-2] for keys in self.keys.values()]
        return ModelCard(
            classes=index.classes,
            features=spec.features,
            model=spec.model,
            treatment=spec.treatment,
            source=index.source,
            moments={
                device: DeviceMoments(clips=clips, mean=mean.tolist(), variance=variance.tolist())
                for device, (clips, mean, variance) in summaries.items()
            },
            unseen=[] if record.design.phased else sorted({*test.rows, *index.device_places} - index.rows.keys()),
            correction=Correction.load(store.features(index.features)) if spec.treatment.corrects_spectrum else None,
            seeds=list(self.keys),
            provenance={
                "study": record.design.name,
                "revision": record.revision,
                "cell": record.design.cells[self.cell].label,
                "selection": self.chosen_as,
                "synthetic_audio": record.synthetic,
                "data_fingerprint": self.dataset,
                "stages": trainings,
                "settings": record.cells[self.cell].config,
                "hardware": store.record(trainings[0]).hardware,
                "versions": store.record(trainings[0]).versions,
            },
        )


def _validation_accuracy(store: Store, key: str) -> float | None:
    """Returns the validation score of the weights that a training kept."""
    record = store.record(key)
    name = "validation_macro_accuracy" if record.kind == "finetune" else "validation_accuracy"
    if name in (kept := kept_epoch(record, read_history(store.stage(key)))):
        return kept[name]
    # AdaBN leaves the source's accuracy as it was.
    return _validation_accuracy(store, record.parent) if record.parent else None
