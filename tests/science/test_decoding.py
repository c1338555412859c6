"""Audio files as recorders, phones and accidents leave them. libsndfile gives the independent answers."""

import os
import struct
import unicodedata

import av
import numpy as np
import pytest
import soundfile

import sweeps
from asc import parallel
from asc.data import health
from asc.data.audio import read_cut, read_every_cut
from asc.data.corpus import Clip
from asc.data.decoding import open_audio
from asc.data.health import examine, examine_file
from asc.data.sources import Source
from asc.features.cache import extract
from asc.settings import FeatureSettings

RATE = 16_000
SHORT = {"features.seconds": 0.1, "features.hop": 16}


def noise(seconds, seed=0, channels=1):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, (round(seconds * RATE), channels)).astype(np.float32)


def encode(path, samples, codec, options=None):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode()])


def tree(folder, write=lambda path, seed: soundfile.write(path.with_suffix(".wav"), noise(0.1, seed), RATE)):
    """Writes the usual files of a zoom, and those of a phone with `write`."""
    for seed in range(16):
        path = folder / ("zoom", "phone")[seed % 2] / ("bus", "park")[seed // 8] / f"take{seed}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, seed) if seed % 2 else soundfile.write(path, noise(0.1, seed), RATE)
    return folder


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [("wav", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")]
    + [("flac", "PCM_16"), ("flac", "PCM_24")],
)
@pytest.mark.parametrize("channels", [1, 2, 6])
def test_wav_and_flac_give_libsndfiles_very_samples(tmp_path, suffix, subtype, channels):
    soundfile.write(path := tmp_path / f"x.{suffix}", noise(1.3, channels=channels), RATE, subtype)
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
    with open_audio(path) as audio:
        np.testing.assert_array_equal(np.hstack([audio.read(0.7), audio.read(0.7), audio.read(0.7)]).T, expected)


def test_16_bit_samples_end_where_the_next_chunk_starts(tmp_path):
    soundfile.write(path := tmp_path / "x.wav", noise(1, channels=3), RATE, "PCM_16", format="WAVEX")
    expected = soundfile.read(path, dtype="float32")[0]
    path.write_bytes(path.read_bytes() + b"LIST" + struct.pack("<I", 13) + b"INFO" + b"x" * 9)
    with open_audio(path) as audio:
        np.testing.assert_array_equal(np.hstack([audio.read(0.7) for _ in range(3)]).T, expected)


def without_length(path, place, size):
    soundfile.write(path, noise(6), RATE)
    content = path.read_bytes()
    path.write_bytes(content[:place] + bytes(size) + content[place + size :])


def joined_mp3(path):
    encode(path, noise(2), "mp3")
    path.write_bytes(3 * (path.read_bytes() + b"TAG" + bytes(125)))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("no header.mp3", lambda path: encode(path, noise(6), "mp3", {"write_xing": "0"})),
        ("joined.mp3", joined_mp3),
        ("unfinished.wav", lambda path: without_length(path, 40, 4)),
        ("piped.flac", lambda path: without_length(path, 22, 4)),
        ("memo.m4a", lambda path: encode(path, noise(6), "aac")),
        ("note.opus", lambda path: encode(path, noise(6), "libopus")),
    ],
)
def test_a_file_is_read_whole_whatever_its_header_says(tmp_path, name, write):
    write(path := tmp_path / name)
    assert [examine_file(path, decode).seconds for decode in (False, True)] == pytest.approx([6, 6], abs=0.35)
    with open_audio(path) as audio:
        cuts = list(read_every_cut(audio, FeatureSettings(seconds=1.5)))
    assert len(cuts) == 4 and min(cut.std() for cut in cuts) > 0.05


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("x.wav", lambda old: old[:40] + struct.pack("<I", RATE) + old[44:], "its header covers only 25% of it"),
        ("x.wav", lambda old: old * 2, "its header covers only 50% of it"),
        ("x.flac", lambda old: old * 2, "does not last the 2 s of its header"),
        ("x.flac", lambda old: old[: len(old) // 2], "undecodable"),
        ("x.wav", lambda old: b"ffconcat version 1.0\nfile other.wav\n", "undecodable"),
        ("x.wav", lambda old: old + b"LIST" + struct.pack("<I", 12) + b"INFOISFT\0\0\0\0", None),
        ("x.wav", lambda old: old + b"TAG" + b"x" * 125, None),
        ("x.wav", lambda old: old + bytes(5_000), None),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_named_with_the_reason(tmp_path, name, change, fault):
    for path in (tmp_path / "other.wav", tmp_path / name):
        soundfile.write(path, noise(2), RATE)
    path.write_bytes(change(path.read_bytes()))
    found = examine_file(path, decode=True)
    assert fault in found.fault if fault else (found.fault, found.seconds) == (None, 2)


def test_a_scan_reads_phones_and_names_what_it_passes_over(tmp_path):
    def by_a_phone(path, seed):
        encode(path.with_suffix(".M4A" if seed < 8 else ".opus"), noise(0.1, seed), "aac" if seed < 8 else "libopus")

    (tree(tmp_path, by_a_phone) / "phone/bus/notes.txt").touch()
    (tmp_path / ".DS_Store").touch()
    report = sweeps.check_data(tmp_path, overrides=SHORT | {"data.long_files": "crop"})
    assert sum(part["phone"] for part in report["splits"].values()) == 8
    assert report["passed_over"] == ["phone/bus/notes.txt"]
    assert any(warning.endswith("passed over (1): phone/bus/notes.txt") for warning in report["warnings"])


def test_channels_that_cancel_are_refused_until_one_is_chosen(tmp_path):
    tree(tmp_path, lambda path, seed: soundfile.write(path, noise(0.1, seed) * [1, -1, 0], RATE, "FLOAT"))
    with pytest.raises(sweeps.InputError, match=r"(?s)8 of the 16 clips.*take1\.wav: its channels cancel"):
        sweeps.check_data(tmp_path, overrides=SHORT)

    def silent(channel):
        warnings = sweeps.check_data(tmp_path, overrides=SHORT | {"features.channel": channel})["warnings"]
        return any(warning.startswith("silent") for warning in warnings)

    assert not silent(2) and silent(3)
    with pytest.raises(sweeps.InputError, match="it has 3 channels, and so no channel 4"):
        silent(4)
    with open_audio(tmp_path / "phone/bus/take1.wav") as audio:
        heard = read_cut(audio, 0, FeatureSettings(seconds=0.1, sample_rate=RATE, fft=512, channel=2))
    np.testing.assert_array_equal(heard, -noise(0.1, 1)[:, 0])


def test_a_name_is_found_however_its_accents_are_stored(tmp_path):
    files = sorted(tree(tmp_path / unicodedata.normalize("NFD", "café")).rglob("*.wav"))
    rows = [f"café/{path.parts[-3]}/{path.parts[-2]}/é{path.name},{path.parts[-2]},{path.parts[-3]}" for path in files]
    for path in files:
        path.rename(path.with_name(unicodedata.normalize("NFD", f"é{path.name}")))
    (tmp_path / "list.csv").write_text("\n".join(["path,label,device", *rows]), encoding="utf-8")
    assert sweeps.check_data(tmp_path / "list.csv", overrides=SHORT)["splits"]["test"] == {"phone": 2, "zoom": 2}


def test_a_name_that_is_not_utf8_is_refused_by_name(tmp_path):
    (tree(tmp_path) / "zoom/bus/take0.wav").rename(tmp_path / "zoom/bus" / os.fsdecode(b"caf\xe9.wav"))
    with pytest.raises(sweeps.InputError, match=r"caf\\xe9\.wav is not UTF-8"):
        sweeps.check_data(tmp_path, overrides=SHORT)


def test_many_files_get_the_same_features_and_health_in_processes(tmp_path, monkeypatch):
    names = [path.relative_to(tmp_path).as_posix() for path in tree(tmp_path).rglob("*.wav")]
    clips, found = [Clip(name, "a", None, "", "", "") for name in names], []
    for fewest in (100, 1):
        monkeypatch.setattr(parallel, "FEWEST_FOR_PROCESSES", fewest)
        (folder := tmp_path / str(fewest)).mkdir()
        extract(
            tmp_path,
            clips,
            FeatureSettings(seconds=0.1),
            folder,
            parallel.no_progress,
            responses={3: noise(0.01)[:, 0]},
        )
        found.append(((folder / "logmel.npy").read_bytes(), examine(tmp_path, names, parallel.no_progress, True)))
    assert found[0] == found[1]


def test_a_file_that_was_decoded_for_its_length_is_not_decoded_again(tmp_path, monkeypatch):
    tree(tmp_path, lambda path, seed: soundfile.write(path.with_suffix(".ogg"), noise(0.1, seed), RATE))
    decoded, measure = [], health._measured
    monkeypatch.setattr(health, "_measured", lambda audio: decoded.append(audio) or measure(audio))
    source = Source(tmp_path, parallel.no_progress)
    assert len(source.read_lengths()) == 16 and len(decoded) == 8
    found = source.decoded()
    assert len(decoded) == 16 and found == {name: examine_file(tmp_path / name, True) for name in source.paths}
