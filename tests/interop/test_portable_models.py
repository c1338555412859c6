"""Exported models in ONNX Runtime and in MLflow's pyfunc, in a process that has neither scenesweep nor torch."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

import sweeps

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_process", "without_figures")]
RATE, SECONDS = 16_000, 1.5
STRANGER = """
import json, sys
for name in ("asc", "sweeps", "trainables", "torch"):
    sys.modules[name] = None
import mlflow.pyfunc, numpy as np, onnxruntime

waveforms = np.load("waveforms.npy")
session = onnxruntime.InferenceSession("model/model.onnx")
pyfunc = mlflow.pyfunc.load_model("model/mlflow")
described = session.get_modelmeta().custom_metadata_map
print(json.dumps({
    "onnx": session.run(None, {"waveform": waveforms})[0].tolist(),
    "one": session.run(None, {"waveform": waveforms[:1]})[0].tolist(),
    "pyfunc": pyfunc.predict(waveforms)["probabilities"].tolist(),
    "classes": [json.loads(described["classes"]), pyfunc.metadata.metadata["classes"]],
}))
"""
CASES = {
    "kaggle": ({"model": {"width": 0.1}, "normalization": "MVN", "adaptation": "AdaBN"}, {"device": "b"}),
    "cp-resnet": (
        {"model": {"width": 0.06, "deltas": True}, "normalization": "SC", "features.log": "dB"},
        {"device": "c"},
    ),
    "cp-mobile": (
        {
            "recipe": "supervised",
            "finetune.per_device": True,
            "finetune.epochs": 3,
            "pretrain.warmup_steps": 0,
            "augment.frequency_mask": False,
            "features.window_length": 400,
            "weights": "fp16",
        },
        {"device": "b"},
    ),
    "se-trans": ({"model": {"width": 0.1}, "normalization": "ResNorm", "features.fft": 500}, {"ensemble": True}),
}


@pytest.fixture(scope="module")
def real_corpus(public_data, tmp_path_factory):
    """Three classes of ESC-10, through three devices that differ in a filter."""
    folder = tmp_path_factory.mktemp("real")
    for scene in ("rain", "rooster", "chainsaw"):
        for number, path in enumerate(sorted((public_data / "esc10" / scene).glob("*.ogg"))[:36]):
            device, taps = [("a", [1]), ("a", [1]), ("b", [0.6, 0.3]), ("c", [0.6, -0.3])][number % 4]
            samples, rate = soundfile.read(path)
            clip = np.convolve(soxr.resample(samples, rate, RATE), taps)[: int(RATE * SECONDS)]
            (folder / device / scene).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / device / scene / f"{path.stem}.wav", clip / 2, RATE, "FLOAT")
    return folder


def test_every_bundled_network_is_tried():
    from asc.models.registry import NETWORKS

    assert CASES.keys() == NETWORKS.bundled.keys()


@pytest.mark.parametrize("network", CASES)
def test_other_programs_agree_with_predict_on_real_audio(real_corpus, tmp_path, network):
    settings, options = CASES[network]
    study = {
        "seeds": 2 if "ensemble" in options else 1,
        "features": {"sample_rate": RATE, "seconds": SECONDS, "hop": 128, "bands": 48},
        "pretrain": {"lr": 5e-3, "epochs": 8, "batch": 8, "keep": "last"},
        **{"model.name": network, "features.fft": 512} | settings,
    }
    sweeps.run(study, data=real_corpus, out=tmp_path)
    sweeps.export(tmp_path / "study", tmp_path / "model", onnx=True, mlflow=True, **options)
    soundfile.write(tmp_path / "silence.wav", np.zeros(int(RATE * SECONDS)), RATE)
    audible = [path for path in sorted(real_corpus.glob("[bc]/*/*.wav")) if soundfile.read(path)[0].any()]
    files = [*audible, tmp_path / "silence.wav"]
    np.save(tmp_path / "waveforms.npy", [soundfile.read(path, dtype="float32")[0] for path in files])
    expected = sweeps.predict(tmp_path / "model", files, device=options.get("device"), probabilities=True)
    expected = expected.filter(like="probability_").rename(columns=lambda name: name.removeprefix("probability_"))

    process = subprocess.run([sys.executable, "-c", STRANGER], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    found = json.loads(process.stdout)
    assert found["classes"] == [list(expected.columns)] * 2
    assert expected.std().max() > 0.01
    for way in ("onnx", "pyfunc"):
        # Of digital silence, a network that standardises each band sees nothing but rounding.
        print(network, way, np.abs(found[way] - expected.to_numpy())[:-1].max())
        np.testing.assert_allclose(found[way][:-1], expected[:-1], rtol=0, atol=1e-4)
        np.testing.assert_allclose(found[way][-1], expected.iloc[-1], rtol=0, atol=1e-2)
    np.testing.assert_allclose(found["one"], expected[:1], rtol=0, atol=1e-4)
    files = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert not any(path.suffix in (".pkl", ".py") or str(sys.prefix).encode() in path.read_bytes() for path in files)
