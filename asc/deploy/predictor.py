"""Labels for new audio, by the features, transform and network that evaluation uses."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from asc.data.audio import read_every_cut
from asc.data.decoding import UnreadableAudio, open_audio
from asc.data.splits.scenes import LABELLED
from asc.deploy.folder import CODE, EXTRAS, ModelCard, open_model, weights_name
from asc.engine.backend import Backend
from asc.engine.hardware import best_device
from asc.engine.training import Weights
from asc.errors import InputError
from asc.evaluation.inference import BATCH, infer
from asc.features.clips import Clips
from asc.features.logmel import Floats, LogMel
from asc.features.moments import Statistics, Summary, clip_moments, summarise
from asc.models.building import Blueprint
from asc.models.network import Network
from asc.models.weights import DOMAIN_MARK, load_for_device
from asc.schema import is_reference
from asc.settings import JOINED
from asc.sources import read_copy, sources_key
from asc.usercode import FILE_PREFIX, provide

# With fewer clips, the mean spectrum says more about their scenes than about the recorder.
MIN_CALIBRATION_CLIPS = 10


class Prediction(NamedTuple):
    path: Path
    start: float
    probabilities: NDArray[np.float32]


class Recorder(NamedTuple):
    """How one recorder's audio is treated."""

    device: str
    affine: NDArray[np.float64]
    log_gain: NDArray[np.float64] | None = None


class Predictor:
    def __init__(self, card: ModelCard, blueprint: Blueprint, weights: list[Weights], allow_gpu: bool = True) -> None:
        """`weights` has those of each of the card's seeds."""
        self.card, self.weights, self.device = card, weights, best_device(allow_gpu)
        backend, make = Backend(self.device, "fp32"), partial(blueprint.build, card.features, len(card.classes))
        self._networks = [backend.build(make, seed, "model").eval() for seed in card.seeds]
        self._loaded_for: str | None = None
        summaries = {
            name: Summary(own.clips, np.array(own.mean), np.array(own.variance)) for name, own in card.moments.items()
        }
        self.statistics = Statistics(summaries, card.features.frames, card.source)
        self.log_mel = LogMel(card.features)
        self.channel = card.features.channel

    @staticmethod
    def open(folder: Path, trust_code: bool = False, allow_gpu: bool = True) -> "Predictor":
        card = open_model(folder)
        weights = [load_file(folder / weights_name(seed)) for seed in card.seeds]
        return Predictor(card, _provide_users_parts(card, folder, trust_code), weights, allow_gpu)

    @property
    def known_devices(self) -> list[str]:
        card = self.card
        names = dict.fromkeys([*card.moments, *card.source.split(JOINED), *card.unseen])
        # A pool of labelled clips stands where another recipe has its source device.
        return [name for name in names if name != LABELLED or not card.unseen]

    @property
    def tells_devices_apart(self) -> bool:
        return self.card.treatment.normalization != "none" or any(DOMAIN_MARK in name for name in self.weights[0])

    def known(self, recorder: str | None) -> Recorder:
        """Returns how a device of the study is treated. With no name, it is a device that training never saw."""
        names = self.known_devices
        if recorder is not None and recorder.casefold() not in names:
            raise InputError(
                f"The model knows the devices {', '.join(names)}, not {recorder!r}. For a new one, use --calibrate."
            )
        device, correction = (recorder or "").casefold(), self.card.correction
        device = self.card.source if device in self.card.source.split(JOINED) else device
        affine = self.statistics.affine(self.card.treatment, device)
        return Recorder(device, affine, correction.log_gain(device) if correction else None)

    def calibrated(self, paths: list[Path]) -> Recorder:
        """Measures a new recorder. If the model was trained without a normalisation, it gets mean matching."""
        treatment, correction = self.card.treatment, self.card.correction
        measure = self.log_mel.log_spectrum if correction else lambda audio: clip_moments(self.log_mel(audio))
        moments = np.array([measure(audio) for _, _, audio in self._cuts(paths)])
        if len(moments) < MIN_CALIBRATION_CLIPS:
            raise InputError(
                f"Calibration needs at least {MIN_CALIBRATION_CLIPS} clips of varied scenes, and found {len(moments)}."
            )
        if correction:
            return self.known(None)._replace(log_gain=np.array(correction.reference) - moments.mean(axis=0))
        if treatment.normalization == "none":
            matching = treatment.with_normalization("MM")
            return Recorder(self.card.source, self.statistics.affine(matching, "", summarise(moments)))
        return Recorder("", self.statistics.affine(treatment, "", summarise(moments)))

    def networks(self, recorder: Recorder) -> list[Network]:
        """Returns each seed's network, with the weights for this recorder."""
        if self._loaded_for != recorder.device:
            for network, weights in zip(self._networks, self.weights, strict=True):
                load_for_device(network, weights, recorder.device, self.card.source)
            self._loaded_for = recorder.device
        return self._networks

    def predict(self, paths: Iterable[Path], recorder: Recorder) -> Iterator[Prediction]:
        """Yields a prediction for each cut of each file."""
        cuts = (((path, start), audio) for path, start, audio in self._cuts(paths))
        return (Prediction(*place, probabilities) for place, probabilities in self.classify(cuts, recorder))

    def classify[Tag](self, clips: Iterable[tuple[Tag, Floats]], recorder: Recorder) -> Iterator[tuple[Tag, Floats]]:
        """Yields each clip's tag with its probabilities. It takes a batch at a time, so its memory does not grow."""
        transform = torch.tensor(recorder.affine, dtype=torch.float32, device=self.device)
        log_mels = ((tag, self.log_mel(audio, recorder.log_gain)) for tag, audio in clips)
        while tagged := list(itertools.islice(log_mels, BATCH[self.device.type])):
            tags, features = zip(*tagged, strict=True)
            rows = torch.arange(len(tags), device=self.device)
            batch = Clips(
                torch.from_numpy(np.stack(features)).to(self.device), rows, transform.expand(len(tags), -1, -1)
            )
            with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
                by_seed = [infer(network, batch).softmax(1) for network in self.networks(recorder)]
            yield from zip(tags, torch.stack(by_seed).mean(0).cpu().numpy(), strict=True)

    def _cuts(self, paths: Iterable[Path]) -> Iterator[tuple[Path, float, NDArray[np.float32]]]:
        settings = self.card.features.model_copy(update={"channel": self.channel})
        for path in paths:
            try:
                with open_audio(path) as audio:
                    for cut, clip in enumerate(read_every_cut(audio, settings)):
                        yield path, cut * settings.seconds, clip
            except UnreadableAudio as error:
                raise InputError(f"{path}: {error}") from None


def _provide_users_parts(card: ModelCard, folder: Path, trust_code: bool) -> Blueprint:
    """Makes the user's code and files in an exported model available, and returns the model's blueprint."""
    code = sources_key(read_copy(folder / CODE)) if is_reference(card.model["name"]) else None
    blueprint = Blueprint(card.model, code)
    users = [choice for choice in (blueprint.network, blueprint.norm, card.treatment.choice) if choice.code]
    if users and not trust_code:
        places = " and ".join(str(folder / part) for part in (CODE, EXTRAS) if (folder / part).exists())
        raise InputError(
            f"{folder} holds the Python code of {' and '.join(choice.name for choice in users)}. Read {places}, then "
            "pass --trust-code to run it."
        )
    for choice in users:
        assert choice.code
        provide(choice.code, folder / CODE if choice.code == code else folder / EXTRAS / choice.code)
        for reference in choice.files:
            provide(reference, folder / EXTRAS / reference.removeprefix(FILE_PREFIX))
    return blueprint
