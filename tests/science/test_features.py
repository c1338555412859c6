import librosa
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from asc.data.audio import read_cut
from asc.data.decoding import open_audio
from asc.features.clips import Clips
from asc.features.logmel import LogMel
from asc.features.moments import Statistics, clip_moments, summarise
from asc.normalization.treatment import Treatment
from asc.settings import FeatureSettings


def librosa_log_mel(audio, window="hamming", padding="reflect", power=1, htk=True):
    mel = librosa.feature.melspectrogram(
        y=audio, sr=44100, n_fft=2048, hop_length=1024, window=window, pad_mode=padding, power=power, n_mels=64, htk=htk
    )
    return np.log(mel + 2.0**-52)


def load_clip(path, settings):
    with open_audio(path) as audio:
        return read_cut(audio, 0, settings)


def features_of(path, settings):
    return LogMel(settings)(load_clip(path, settings))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (
            {"window": "hann", "padding": "constant", "power": 2, "mel_scale": "slaney"},
            {"window": "hann", "padding": "constant", "power": 2, "htk": False},
        ),
    ],
)
def test_log_mels_equal_librosas(tmp_path, ours, theirs):
    audio = np.random.default_rng(0).normal(0, 0.1, (460_000, 2)).astype(np.float32)
    soundfile.write(tmp_path / "clip.wav", audio, 44100, "FLOAT")
    features = features_of(tmp_path / "clip.wav", FeatureSettings(**ours))
    assert features.shape == (64, 431)
    np.testing.assert_allclose(features, librosa_log_mel(audio.mean(axis=1)[:441_000], **theirs), atol=1e-4)


def test_a_short_clip_is_padded_at_its_end(tmp_path):
    soundfile.write(tmp_path / "clip.wav", np.full(300_000, 0.5), 44100)
    audio = load_clip(tmp_path / "clip.wav", FeatureSettings())
    assert audio.tolist() == [0.5] * 300_000 + [0] * 141_000


def test_a_real_48_khz_stereo_clip_gives_librosas_features(public_data):
    path = next((public_data / "tau-clips").glob("*.wav"))
    expected = librosa_log_mel(librosa.load(path, sr=44100, res_type="soxr_hq")[0][:441_000])
    np.testing.assert_allclose(features_of(path, FeatureSettings()), expected, atol=2e-3)


@given(st.integers(16, 300), st.integers(1, 200), st.integers(1000, 1400))
def test_the_planned_frame_count_is_the_real_one(fft, hop, samples):
    settings = FeatureSettings(sample_rate=1000, seconds=samples / 1000, fft=fft, hop=hop, bands=2)
    assert LogMel(settings)(np.ones(samples, np.float32)).shape == (2, settings.frames)


def transformed(train, x, device, **treatment):
    statistics = Statistics(
        {name: summarise(np.array([clip_moments(c) for c in clips])) for name, clips in train.items()}, 7, "a"
    )
    clips = Clips.select(
        torch.from_numpy(x[None]), {device: [0]}, lambda name: statistics.affine(Treatment(**treatment), name)
    )
    return clips.batch(torch.tensor([0]))[0, 0].numpy()


def moments(*sets):
    values = np.concatenate(sets).astype(np.float64)
    return values.mean(axis=(0, 2))[:, None], values.std(axis=(0, 2), ddof=1)[:, None]


@pytest.mark.parametrize("normalization", ["none", "MN", "MVN", "MM", "MVM", "MNVM"])
@given(
    seed=st.integers(0, 1000),
    setting=st.sampled_from(["independent", "dependent"]),
    deviation=st.sampled_from(["average", "pooled"]),
    standardize=st.booleans(),
)
def test_each_transform_follows_its_formula(normalization, seed, setting, deviation, standardize):
    random = np.random.default_rng(seed)
    sizes = {"a": 9, "b": 4, "c": 6}
    raw = {
        d: random.normal(random.uniform(-9, 3), random.uniform(1, 3), (n, 5, 7)).astype("f") for d, n in sizes.items()
    }
    clip = random.normal(size=(5, 7)).astype("f")
    centre, spread = moments(*raw.values()) if standardize else (0, 1)
    train, x = {device: (clips - centre) / spread for device, clips in raw.items()}, (clip - centre) / spread
    (mean_a, sd_a), (mean_b, sd_b), (mean_c, sd_c) = map(moments, train.values())
    shared = (mean_b + mean_c) / 2, moments(train["b"], train["c"])[1] if deviation == "pooled" else (sd_b + sd_c) / 2
    options = {"normalization": normalization, "setting": setting, "deviation": deviation, "standardize": standardize}

    source = {"MN": x - mean_a, "MVN": (x - mean_a) / sd_a, "MNVM": x - mean_a}.get(normalization, x)
    np.testing.assert_allclose(transformed(raw, clip, "a", **options), source, atol=2e-5)
    for device, own in {"b": (mean_b, sd_b), "c": (mean_c, sd_c), "unseen": shared}.items():
        mean, sd = own if setting == "dependent" else shared
        target = {
            "none": x,
            "MN": x - mean,
            "MVN": (x - mean) / sd,
            "MM": x - mean + mean_a,
            "MVM": (x - mean) * sd_a / sd + mean_a,
            "MNVM": (x - mean) * sd_a / sd,
        }[normalization]
        np.testing.assert_allclose(transformed(raw, clip, device, **options), target, atol=5e-5)


def test_a_silent_band_becomes_zero():
    silent = np.full((3, 5, 7), -36.04365, np.float32)
    assert not transformed({"a": silent, "b": silent}, silent[0], "b", normalization="MVN").any()
