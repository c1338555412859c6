"""`scenesweep export`: a cell's model as a portable folder."""

import logging
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from asc.deploy.folder import CODE, EXTRAS, ModelCard, seal, weights_name
from asc.errors import InputError
from asc.variables import environment
from sweeps.environment import ONNX_RUNTIME_OFFLINE, log_levels
from sweeps.progress import Display
from sweeps.results.trained import TrainedModel

ONNX_FILE, MLFLOW_FOLDER = "model.onnx", "mlflow"


@dataclass(frozen=True)
class Formats:
    """The forms for other programs that an export adds, and the one recorder that they are made for."""

    onnx: bool
    mlflow: bool
    device: str | None
    calibrate: Path | None


def export_model(trained: TrainedModel, to: Path, formats: Formats, display: Display) -> ModelCard:
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} already exists. Name another folder with --to.")
    if (formats.device is not None or formats.calibrate) and not (formats.onnx or formats.mlflow):
        raise InputError("--device and --calibrate concern only --onnx and --mlflow. Otherwise give them to predict.")
    card = trained.card()
    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=to.parent, prefix=".export") as scratch:
        (draft := Path(scratch) / "model").mkdir()
        for seed in card.seeds:
            (draft / weights_name(seed)).write_bytes(trained.weights(seed))
        _copy_users_parts(trained, draft)
        if formats.onnx or formats.mlflow:
            _write_for_other_programs(trained, formats, draft, display)
        seal(card, draft)
        draft.replace(to)
    return card


def _copy_users_parts(trained: TrainedModel, folder: Path) -> None:
    spec, store = trained.spec, trained.store
    if spec.model_code:
        shutil.copytree(store.checked_code(spec.model_code), folder / CODE)
    for choice in spec.users_choices:
        if choice.code and choice.code != spec.model_code:
            shutil.copytree(store.checked_code(choice.code), folder / EXTRAS / choice.code, dirs_exist_ok=True)
        for copy in (store.checked_file(reference).parent for reference in choice.files):
            shutil.copytree(copy, folder / EXTRAS / copy.name, dirs_exist_ok=True)


def _write_for_other_programs(trained: TrainedModel, formats: Formats, folder: Path, display: Display) -> None:
    from asc.deploy.onnx_graph import INPUT, OUTPUT, onnx_model, require_libraries
    from sweeps.commands.predict import Model

    require_libraries()
    model = Model(trained.predictor(allow_gpu=False), formats.device, formats.calibrate, display)
    recorder = model.recorder()
    with environment(ONNX_RUNTIME_OFFLINE):
        # The exporter's remarks concern torch's own internals.
        with log_levels({"torch.onnx": logging.ERROR}), warnings.catch_warnings(action="ignore"):
            graph = onnx_model(model.predictor, recorder)
        if formats.onnx:
            (folder / ONNX_FILE).write_bytes(graph.SerializeToString())
        if formats.mlflow:
            from sweeps.tracking.client import save_onnx_model

            shapes = {INPUT: model.predictor.card.features.samples}, {OUTPUT: len(model.classes)}
            described = {"classes": model.classes, "sample_rate": model.sample_rate}
            save_onnx_model(graph, folder / MLFLOW_FOLDER, *shapes, described)
