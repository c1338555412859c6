"""The evaluate stage: class probabilities for every test clip, and scores by domain."""

import time

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save

from asc.features.clips import Clips
from asc.methods.inference import infer
from asc.methods.scores import domains, score
from asc.models.network import Network
from asc.models.size import count_macs, count_parameters
from trainables.dataset import EvaluationIndex
from trainables.inputs import Inputs
from trainables.outputs import Draft
from trainables.stages import EvaluateSpec, Pack, Work
from trainables.store import PREDICTIONS


def evaluate(pack: Pack, spec: EvaluateSpec) -> Work:
    inputs = Inputs(pack, "fp32")
    test = EvaluationIndex.load(inputs.store.dataset(pack.dataset))
    labels, classes = np.array(test.labels), len(inputs.index.classes)
    # No batch mixes devices, so a device's results never depend on how another is treated.
    by_device = [inputs.clips({device: rows}) for device, rows in test.rows.items()]
    masks = domains(test.devices, inputs.index.source)
    spectra = _mean_spectra(inputs, test)
    sample = inputs.new_model()
    size = {
        "parameters": count_parameters(sample),
        "macs": count_macs(sample, spec.features.bands, spec.features.frames),
    }

    for member in inputs.members:
        draft, clock = Draft(inputs, member), time.perf_counter()
        predicted = _predict(inputs.model(member), by_device)
        # Divergence is an outcome: with no usable weights, a seed scores chance level.
        probabilities = np.full((len(labels), classes), 1 / classes, np.float32) if predicted is None else predicted
        (draft.folder / PREDICTIONS).write_bytes(save({"probabilities": probabilities, "spectra": spectra}))
        scores = [score(probabilities[mask], labels[mask], domain) for domain, mask in masks.items()]
        draft.progress.seconds = time.perf_counter() - clock
        draft.publish(diverged=predicted is None, results={"scores": scores, **size})
        yield {member.key: 1}


def _predict(model: Network | None, by_device: list[Clips]) -> NDArray[np.float32] | None:
    if model is None:
        return None
    probabilities = torch.cat([infer(model, clips) for clips in by_device]).softmax(1)
    return probabilities.cpu().numpy() if probabilities.isfinite().all() else None


def _mean_spectra(inputs: Inputs, test: EvaluationIndex) -> NDArray[np.float32]:
    """Devices × (before, after the treatment) × bands."""
    spectra = []
    for device, rows in test.rows.items():
        before = inputs.moments[rows, 0].mean(axis=0)
        centre, scale, offset = inputs.statistics.affine(inputs.pack.spec.treatment, device)
        spectra.append([before, (before - centre) * scale + offset])
    return np.array(spectra, dtype=np.float32)
