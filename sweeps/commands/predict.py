"""`scenesweep predict`. Starts neither Ray nor MLflow."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from asc.data import health
from asc.data.corpus import audio_files
from asc.deploy.predictor import Prediction, Predictor
from asc.errors import InputError
from asc.parallel import no_progress, single_threaded
from sweeps.progress import Display, describe_oddity

Row = tuple[str | float, ...]


def predict_rows(
    model: Path,
    audio: Sequence[Path],
    device: str | None,
    calibrate: Path | None,
    segments: bool,
    trust_code: bool,
    display: Display,
) -> Iterator[Row]:
    """The header, then a row per file, or per cut with `segments`. Bad input is refused before the header."""
    if device is not None and calibrate is not None:
        raise InputError("Give --device for a recorder that the model knows, or --calibrate for a new one, not both.")
    predictor = Predictor(model, trust_code)
    card, paths = predictor.card, _readable(audio, predictor.card.features.seconds, display)
    if calibrate is not None:
        with single_threaded():
            recorder = predictor.calibrated(_readable([calibrate], card.features.seconds, display))
    else:
        recorder = predictor.known(device)
        if device is None and predictor.tells_devices_apart:
            display.warn(
                "The audio is treated as from an unseen recorder. Name its recorder with --device "
                f"({', '.join(card.moments)}), "
                "or give audio of a new one with --calibrate."
            )

    def row(cuts: list[Prediction]) -> Row:
        probabilities = np.mean([cut.probabilities for cut in cuts], axis=0)
        start = [round(cuts[0].start, 6)] if segments else []
        return (str(cuts[0].path), *start, card.classes[probabilities.argmax()], round(float(probabilities.max()), 6))

    yield ("path", *["start"] * segments, "label", "probability")
    with single_threaded():
        for _, cuts in itertools.groupby(
            predictor.predict(paths, recorder), lambda cut: (cut.path, segments and cut.start)
        ):
            yield row(list(cuts))


def _readable(given: Sequence[Path], seconds: float, display: Display) -> list[Path]:
    paths = list(dict.fromkeys(path for one in given for path in (audio_files(one) if one.is_dir() else [one])))
    if not paths:
        raise InputError(f"There is no audio in {', '.join(map(str, given))}.")
    found = health.examine(Path(), list(map(str, paths)), no_progress, decode=False)
    health.refuse_faults(Path.cwd(), {path: clip.fault for path, clip in found.items()})
    for oddity, names in health.oddities(found, seconds).items():
        display.warn(describe_oddity(oddity, names))
    return paths
