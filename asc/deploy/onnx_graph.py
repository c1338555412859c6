"""A model as one ONNX graph, from waveforms to class probabilities. It runs without scenesweep and without torch."""

import copy
import json
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from asc.deploy.predictor import Predictor, Recorder
from asc.errors import InputError
from asc.features.clips import treated
from asc.usercode import describe_error

if TYPE_CHECKING:
    from onnx import ModelProto

INPUT, OUTPUT = "waveform", "probabilities"
LIBRARIES = ("onnx", "onnxruntime", "onnxscript")
GREATEST_DIFFERENCE = 1e-3


class WaveformClassifier(nn.Module):
    def __init__(self, predictor: Predictor, recorder: Recorder) -> None:
        super().__init__()
        self.log_mel, self.log_gain = predictor.log_mel, recorder.log_gain
        # In single precision, ONNX Runtime's FFT is far off unless its size is a power of two.
        self.spectrogram = copy.deepcopy(predictor.log_mel.spectrogram).double()
        self.affine = nn.Buffer(torch.tensor(recorder.affine, dtype=torch.float32).unsqueeze(0))
        self.networks = nn.ModuleList(predictor.networks(recorder))

    def forward(self, waveform: Tensor) -> Tensor:
        x = treated(self.log_mel.of_spectrum(self.spectrogram(waveform.double()).float(), self.log_gain), self.affine)
        return torch.stack([network(x).softmax(1) for network in self.networks]).mean(0)


def require_libraries() -> None:
    if missing := [name for name in LIBRARIES if not find_spec(name)]:
        raise InputError(f"--onnx and --mlflow need more libraries: pip install {' '.join(missing)}")


def onnx_model(predictor: Predictor, recorder: Recorder) -> "ModelProto":
    """Returns the graph for one recorder, once ONNX Runtime has been seen to agree with the predictor."""
    card = predictor.card
    # The levels differ, so that a graph that mixes up the clips of a batch is noticed.
    noise = np.random.default_rng(0).normal(0, [[0.3], [0.03], [0.003]], (3, card.features.samples)).astype(np.float32)
    try:
        model = _export(WaveformClassifier(predictor, recorder).eval(), torch.from_numpy(noise[:2]))
        import onnxruntime

        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        (found,) = session.run([OUTPUT], {INPUT: noise})
    except Exception as error:
        cause = describe_error(error.__cause__ or error)
        raise InputError(f"{card.model['name']} cannot be written as ONNX: {cause}") from error
    expected = [probabilities for _, probabilities in predictor.classify(enumerate(noise), recorder)]
    if not np.allclose(found, expected, rtol=0, atol=GREATEST_DIFFERENCE):
        raise InputError(f"As ONNX, {card.model['name']} would give other probabilities, so it was not written.")
    model.metadata_props.add(key="classes", value=json.dumps(card.classes))
    model.metadata_props.add(key="sample_rate", value=str(card.features.sample_rate))
    return model


@torch.no_grad()
def _export(classifier: nn.Module, waveforms: Tensor) -> "ModelProto":
    program = torch.onnx.export(
        classifier,
        (waveforms,),
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_shapes=({0: "clips"},),
        verbose=False,
        # The optimiser takes the tiny floor of the logarithm for zero, and silence would then give NaN.
        optimize=False,
    )
    assert program
    model = program.model_proto
    for node in model.graph.node:
        # These hold stack traces, with this machine's paths.
        del node.metadata_props[:]
    return model
