"""Manifests and folder trees."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from asc.data.audio import read_cut
from asc.data.decoding import open_audio
from asc.data.formats.dcase import read_dcase
from asc.data.formats.listing import Recording
from asc.data.sources import Source
from asc.data.splits.protocol import split_corpus
from asc.data.splits.recordings import make_corpus
from asc.features.cache import extract
from asc.features.logmel import LogMel
from asc.parallel import no_progress
from asc.settings import DataSettings, FeatureSettings

SHORT = ["features={sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}"]
LABELS = {"scene00": "NA", "scene01": "01", "scene02": "Café"}


def manifest_rows(corpus):
    read = read_dcase(corpus)
    return [
        (clip.path, LABELS[clip.label], clip.device, side) for side in ("train", "test") for clip in getattr(read, side)
    ]


def write(folder, rows, header="path,label,device,split\n", row="{},{},{},{}\n"):
    (folder / "clips.csv").write_bytes((header + "".join(row.format(*values) for values in rows)).encode())
    return folder / "clips.csv"


def split_of(path, **settings):
    return split_corpus(Source(path, no_progress).corpus(DataSettings(**settings), 1.5), DataSettings(**settings))


def test_a_manifest_gives_the_splits_of_the_same_corpus_in_dcases_layout(own_corpus):
    report = sweeps.check_data(write(own_corpus, manifest_rows(own_corpus)), overrides=SHORT)
    assert report["splits"] == sweeps.check_data(own_corpus, overrides=SHORT)["splits"]
    assert (report["classes"], report["dropped_parallel"], report["warnings"]) == (["01", "Café", "NA"], 12, [])
    assert report["by_class"]["test"]["b"] == {"01": 4, "Café": 4, "NA": 4}


@pytest.mark.parametrize(
    "save",
    [
        lambda folder, rows: write(folder, rows, "\ufeff Path ;LABEL;Device;Split;Notes\r\n", '"{}"; {};{};{};1,5\r\n'),
        lambda folder, rows: write(
            folder, rows, "My recordings\n\npath\tlabel\tdevice\tsplit\n", "{}\t{}\t{}\t{}\n\t\t\t\n"
        ),
        lambda folder, rows: write(
            folder, [(".\\" + p.replace("/", "\\"), c, d.upper(), s.title()) for p, c, d, s in rows]
        ),
        lambda folder, rows: write(folder, [(folder / p, c, d, s) for p, c, d, s in reversed(rows)]),
        lambda folder, rows: write(
            folder, [(p, c.replace("é", "e\u0301") if at % 2 else c, d, s) for at, (p, c, d, s) in enumerate(rows)]
        ),
        lambda folder, rows: write(
            folder, [(p, c if at % 5 else c.swapcase(), d, s) for at, (p, c, d, s) in enumerate(rows)]
        ),
        lambda folder, rows: write(folder, [(p, c if d == "a" or s == "test" else "", d, s) for p, c, d, s in rows]),
    ],
)
def test_a_manifest_as_people_save_it(own_corpus, save):
    rows = manifest_rows(own_corpus)
    assert split_of(write(own_corpus, rows)) == split_of(save(own_corpus, rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, ("./" + rows[0][0], *rows[0][1:])], "line 104: .* is already listed on line 2"),
        (lambda rows: [(*rows[0][:3], "holdout"), *rows[1:]], "line 2: the split 'holdout'"),
        (lambda rows: [(*rows[0][:3], ""), *rows[1:]], "line 2: the split ''"),
        (lambda rows: [(*rows[0][:2], "", "train"), *rows[1:]], "line 2: the device is empty"),
        (lambda rows: [(*row[:3], "train") for row in rows], "both train and test"),
        (lambda rows: [*rows[:-1], (rows[-1][0], "", *rows[-1][2:])], "need labels"),
        (lambda rows: [*rows, ("gone.wav", "NA", "a", "train")], "gone.wav: missing"),
    ],
)
def test_a_bad_manifest_is_refused(own_corpus, change, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.check_data(write(own_corpus, change(manifest_rows(own_corpus))), overrides=SHORT)


def test_leaks_between_training_and_test_are_found(own_corpus):
    rows = manifest_rows(own_corpus)
    grouped = [(*row, "Station" if row in (rows[0], rows[-1]) else "") for row in rows]
    with pytest.raises(sweeps.InputError, match=r"both training and test.*\n  station"):
        sweeps.check_data(
            write(own_corpus, grouped, "path,label,device,split,group\n", "{},{},{},{},{}\n"), overrides=SHORT
        )
    shutil.copy(own_corpus / rows[0][0], own_corpus / rows[-1][0])
    with pytest.raises(sweeps.InputError, match=f"{rows[-1][0]} = {rows[0][0]}"):
        sweeps.check_data(write(own_corpus, rows), overrides=SHORT)


def test_a_validation_split_replaces_the_hold_out(own_corpus):
    rows = [(*row[:3], "val" if at in (0, 10) else row[3]) for at, row in enumerate(manifest_rows(own_corpus))]
    split = split_of(write(own_corpus, rows))
    assert ({clip.path for clip in split.validation["a"]}, len(split.train["a"])) == ({rows[0][0], rows[10][0]}, 28)


def test_a_folder_tree_whose_clips_are_all_parallel(corpus, tmp_path):
    for clip in read_dcase(corpus).clips:
        if "town0" not in clip.path:
            folder = tmp_path / {"a": "Zoom", "b": "phone", "c": "watch"}[clip.device] / clip.label
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(corpus / clip.path, folder / f"{clip.segment}.WAV")
    (tmp_path / "phone" / "scene00" / "._junk.wav").write_text("left by macOS")
    shutil.copy(next(corpus.glob("audio/*town0*")), tmp_path / "phone" / "unlabelled.wav")
    split = split_of(tmp_path, source="ZOOM")
    assert split.sizes()["test"] == {"zoom": 6, "phone": 6, "watch": 6}
    assert (split.parallel_kept, len(split.train["phone"]) + len(split.validation["phone"])) == (18, 19)
    assert not {clip.moment for clip in split.test["phone"]} & {clip.moment for clip in split.train["zoom"]}


@given(
    st.integers(0, 99),
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 4), st.booleans()), min_size=8, max_size=40),
)
def test_a_made_split_keeps_groups_cuts_and_parallel_clips_together(seed, groups):
    recordings, durations = [], {}
    for group, (takes, cuts, parallel) in enumerate(groups):
        for take in range(takes):
            for device in "ab" if parallel or group < 4 else "a":
                path = f"{device}/{group}_{take}.wav"
                recordings.append(
                    Recording(path, device, f"class{group % 2}", group=str(group) if device == "a" else None)
                )
                durations[path] = 2.0 * cuts
    settings = DataSettings(split_seed=seed, keep_parallel=True, source="a")
    split = split_corpus(make_corpus(Path(), recordings, durations, 2.0, settings), settings)

    def groups_of(part, devices):
        return {clip.path[2:].partition("_")[0] for device in devices for clip in part[device]}

    assert not groups_of(split.test, "ab") & (groups_of(split.train, "ab") | groups_of(split.validation, "ab"))
    assert not groups_of(split.train, "a") & groups_of(split.validation, "a")
    assert all(
        {clip.label for clip in clips} == {"class0", "class1"} for clips in (*split.test.values(), split.train["a"])
    )
    assert sum(sum(sizes.values()) for sizes in split.sizes().values()) == sum(durations.values()) / 2


def test_a_made_split_is_stratified_and_seeded():
    recordings = [
        Recording(f"{device}/{label}{device}{n}x.wav", device, label)
        for device in "ab"
        for label, size in (("p", 100), ("q", 20))
        for n in range(size)
    ]
    durations = {recording.path: 10.0 for recording in recordings}
    tests = [make_corpus(Path(), recordings, durations, 10, DataSettings(split_seed=seed)).test for seed in (0, 0, 1)]
    assert Counter((clip.device, clip.label) for clip in tests[0]) == {
        ("a", "p"): 20,
        ("a", "q"): 4,
        ("b", "p"): 20,
        ("b", "q"): 4,
    }
    assert tests[0] == tests[1] != tests[2]


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("x.wav", "PCM_16", 16000, 1),
        ("x.wav", "FLOAT", 96000, 6),
        ("x.flac", "PCM_24", 48000, 2),
        ("x.ogg", "VORBIS", 44100, 2),
        ("x.mp3", "MPEG_LAYER_III", 22050, 1),
    ],
)
def test_a_long_recording_in_any_format_is_cut_in_order(tmp_path, name, subtype, rate, channels):
    def tone(hertz, rate, seconds=1.0):
        return 0.3 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)

    pitches, settings = (300, 1200, 5000), FeatureSettings(sample_rate=16000, seconds=1, fft=512, hop=128, bands=48)
    audio = np.concatenate([*(tone(hertz, rate) for hertz in pitches), tone(700, rate, 0.3)])
    soundfile.write(tmp_path / name, np.tile(audio[:, None], channels), rate, subtype)
    rows = [(name, "x", "a", "train"), (shutil.copy(tmp_path / name, tmp_path / f"y{name}").name, "x", "a", "test")]
    clips = Source(write(tmp_path, rows), no_progress).corpus(DataSettings(), 1).train
    assert [clip.cut for clip in clips] == [0, 1, 2] and len({clip.group for clip in clips}) == 1
    extract(tmp_path, list(reversed(clips)), settings, tmp_path, no_progress)
    for features, hertz in zip(np.load(tmp_path / "logmel.npy")[::-1], pitches, strict=True):
        expected = LogMel(settings)(tone(hertz, 16000).astype("f"))[:, 5:-5]
        assert (features[:, 5:-5].argmax(0) == expected.argmax(0)).all()
        assert features[:, 5:-5].max(0).mean() == pytest.approx(expected.max(0).mean(), abs=0.1)


def test_cuts_of_an_mp3_equal_the_whole_file_decoded_at_once(tmp_path):
    settings = FeatureSettings(sample_rate=22050, seconds=0.5)
    soundfile.write(tmp_path / "x.mp3", 0.3 * np.sin(np.arange(22050 * 6) / 3), 22050)
    whole = soundfile.read(tmp_path / "x.mp3", dtype="float32")[0].reshape(12, -1)
    with open_audio(tmp_path / "x.mp3") as audio:
        for cut in (0, 1, 2, 3, 7, 11):
            np.testing.assert_allclose(read_cut(audio, cut, settings), whole[cut], atol=1e-5)
