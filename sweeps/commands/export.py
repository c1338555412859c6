"""`scenesweep export`: a cell's model as a portable folder."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from asc.deploy.folder import CODE, EXTRAS, DeviceMoments, ModelCard, seal, weights_name
from asc.errors import InputError
from asc.features.correction import Correction
from asc.features.moments import summarise
from sweeps.records.study import StudyRecord
from sweeps.workspace import Workspace
from trainables.specs import EvaluateSpec
from trainables.store.folders import WEIGHTS, Store, read_history
from trainables.store.indices import EvaluationIndex, TrainingIndex


def export_cell(folder: Path, cell: str | None, seed: int | None, ensemble: bool, to: Path) -> ModelCard:
    record, workspace = StudyRecord.load(folder), Workspace.around(folder)
    if record is None or workspace is None:
        raise InputError(f"{folder} is not a study's folder in its workspace, such as runs/table1.")
    if seed is not None and ensemble:
        raise InputError("Give --seed or --ensemble, not both.")
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} already exists. Name another folder with --to.")
    store, at = workspace.store, record.design.find(cell) if cell else 0
    if at is None or (cell is None and len(record.cells) > 1):
        raise InputError("Name one of the study's cells with --cell:", (one.label for one in record.design.cells))

    usable = {
        own: keys
        for own, keys in record.chain_keys(at)
        if all(map(store.sound_record, keys)) and not store.record(keys[-1]).diverged
    }
    if not usable or (seed is not None and seed not in usable):
        raise InputError(
            f"The seeds of this cell that finished without diverging are: {', '.join(map(str, usable)) or 'none'}."
        )
    if ensemble or seed is not None:
        seeds, rule = (list(usable), "every finished seed") if seed is None else ([seed], "named by the user")
    else:
        accuracy = {own: _validation_accuracy(store, keys[-2]) for own, keys in usable.items()}
        seeds = [max(accuracy, key=lambda own: accuracy[own] or 0)]
        rule = (
            "first seed"
            if accuracy[seeds[0]] is None
            else f"best {'validation macro' if record.design.phased else 'source validation'} accuracy"
        )

    keys, dataset = usable[seeds[0]], store.dataset(record.cells[at].dataset)
    spec, index = EvaluateSpec.from_record(store.record(keys[-1]).settings), TrainingIndex.load(dataset)
    moments = np.load(store.features(index.features) / "moments.npy", mmap_mode="r")
    summaries = {device: summarise(moments[rows]) for device, rows in index.rows.items()}
    trained = store.record(keys[-2])
    if spec.selection:
        raise InputError(
            "This cell has predictions but no weights of its own: TENT changes as it predicts, and a selection rule "
            "chooses among stored predictions. Export the cell without TENT, or the one with selection=last."
        )
    card = ModelCard(
        classes=index.classes,
        features=spec.features,
        model=spec.model,
        treatment=spec.treatment,
        source=index.source,
        moments={
            name: DeviceMoments(clips=own.clips, mean=own.mean.tolist(), variance=own.variance.tolist())
            for name, own in summaries.items()
        },
        unseen=[
            device
            for device in EvaluationIndex.load(dataset).rows
            if device not in index.rows and not record.design.phased
        ],
        correction=Correction.load(store.features(index.features)) if spec.treatment.corrects_spectrum else None,
        seeds=seeds,
        provenance={
            "study": record.design.name,
            "revision": record.revision,
            "cell": record.design.cells[at].label,
            "selection": rule,
            "synthetic_audio": record.synthetic,
            "data_fingerprint": record.cells[at].dataset,
            "stages": [usable[own][-2] for own in seeds],
            "settings": record.cells[at].config,
            "hardware": trained.hardware,
            "versions": trained.versions,
        },
    )
    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=to.parent, prefix=".export") as scratch:
        (draft := Path(scratch) / "model").mkdir()
        for own in seeds:
            (draft / weights_name(own)).write_bytes(store.read(usable[own][-2], WEIGHTS))
        if spec.model_code:
            shutil.copytree(store.checked_code(spec.model_code), draft / CODE)
        for choice in spec.users_choices:
            if choice.code and choice.code != spec.model_code:
                shutil.copytree(store.checked_code(choice.code), draft / EXTRAS / choice.code, dirs_exist_ok=True)
            for copy in (store.checked_file(reference).parent for reference in choice.files):
                shutil.copytree(copy, draft / EXTRAS / copy.name, dirs_exist_ok=True)
        seal(card, draft)
        draft.replace(to)
    return card


def _validation_accuracy(store: Store, key: str) -> float | None:
    """Returns the validation score of the weights that a training kept."""
    record = store.record(key)
    name = "validation_macro_accuracy" if record.kind == "finetune" else "validation_accuracy"
    curve = [epoch[name] for epoch in read_history(store.stage(key)) if name in epoch]
    if not curve:
        # AdaBN leaves the source's accuracy as it was.
        return _validation_accuracy(store, record.parent) if record.parent else None
    return max(curve) if record.settings[record.kind].get("keep") == "best" else curve[-1]
