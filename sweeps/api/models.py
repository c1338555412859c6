"""The calls that export a trained model, and that label new audio with one."""

from pathlib import Path
from typing import TYPE_CHECKING

from asc.errors import InputError
from sweeps.api.arguments import optional_path
from sweeps.environment import environment_restored
from sweeps.progress import Display

if TYPE_CHECKING:
    import pandas as pd

    from asc.deploy.folder import ModelCard
    from sweeps.commands.predict import Audio, Model


@environment_restored()
def export(
    study_folder: str | Path,
    to: str | Path,
    *,
    cell: str | None = None,
    seed: int | None = None,
    ensemble: bool = False,
    onnx: bool = False,
    mlflow: bool = False,
    device: str | None = None,
    calibrate: str | Path | None = None,
) -> "ModelCard":
    """Writes a cell's model as a portable folder, and returns its description.

    `onnx` and `mlflow` add forms that need no scenesweep. They are for the recorder of `device` or `calibrate`.
    """
    from sweeps.commands.export import Formats, export_model
    from sweeps.results.trained import TrainedModel, open_record

    trained = TrainedModel.choose(*open_record(Path(study_folder).expanduser()), cell, seed, ensemble)
    formats = Formats(onnx, mlflow, device, optional_path(calibrate))
    return export_model(trained, Path(to).expanduser(), formats, Display())


@environment_restored()
def load_model(
    model: str | Path,
    *,
    device: str | None = None,
    calibrate: str | Path | None = None,
    channel: int | None = None,
    trust_code: bool = False,
) -> "Model":
    """Loads an exported model, to keep and to call on waveforms or files."""
    from asc.deploy.predictor import Predictor
    from sweeps.commands.predict import Model

    if channel is not None and channel < 1:
        raise InputError("--channel counts from 1.")
    predictor = Predictor.open(Path(model).expanduser(), trust_code)
    predictor.channel = channel or predictor.channel
    return Model(predictor, device, optional_path(calibrate), Display())


@environment_restored()
def predict(
    model: str | Path,
    audio: "Audio",
    *,
    device: str | None = None,
    calibrate: str | Path | None = None,
    channel: int | None = None,
    segments: bool = False,
    probabilities: bool = False,
    submission: str | Path | None = None,
    trust_code: bool = False,
) -> "pd.DataFrame":
    """Labels audio files, folders of them or lists of them with an exported model."""
    loaded = load_model(model, device=device, calibrate=calibrate, channel=channel, trust_code=trust_code)
    return loaded.predict(audio, segments=segments, probabilities=probabilities, submission=submission)
