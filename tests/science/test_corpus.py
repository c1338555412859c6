import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.processes import scenesweep

import sweeps
from asc.data.corpus import Clip, Corpus
from asc.data.formats.dcase import read_dcase
from asc.data.splits.protocol import split_corpus
from asc.errors import InputError
from asc.settings import DataSettings

SCENES = [
    "airport",
    "bus",
    "metro",
    "metro_station",
    "park",
    "public_square",
    "shopping_mall",
    "street_pedestrian",
    "street_traffic",
    "tram",
]


def rows(devices, segments, suffix=""):
    return [
        (f"audio/{SCENES[s % 10]}-city-{s // 70}-{s}{suffix}-{device}.wav", SCENES[s % 10])
        for s in segments
        for device in devices
    ]


def write_lists(
    folder, train, test, render=lambda rows: "".join(f"{name}\t{label}\n" for name, label in rows), suffix="txt"
):
    (folder / "evaluation_setup").mkdir(parents=True)
    for part, own in (("train", train), ("evaluate", test)):
        (folder / "evaluation_setup" / f"fold1_{part}.{suffix}").write_bytes(render(own).encode())
    return folder


def test_the_2018_split_sizes(tmp_path):
    train = rows("abc", range(540)) + rows("a", range(540, 6122))
    corpus = read_dcase(write_lists(tmp_path, train, rows("abc", range(7000, 7180)) + rows("a", range(7180, 9518))))
    split = split_corpus(corpus, DataSettings())
    assert split.sizes() == {
        "train": {"a": 5024, "b": 486, "c": 486},
        "validation": {"a": 558, "b": 54, "c": 54},
        "test": {"a": 2518, "b": 180, "c": 180},
    }
    assert (split.dropped, split.classes) == (540, tuple(SCENES))
    assert set(Counter(clip.label for clip in split.validation["a"]).values()) == {55, 56}
    assert {clip.moment for clip in split.validation["b"]} == {clip.moment for clip in split.validation["c"]}
    assert {clip.label for part in (split.train, split.validation) for device in "bc" for clip in part[device]} == {
        None
    }
    assert len(split_corpus(corpus, DataSettings(keep_parallel=True)).train["a"]) == 6122 - 612


def test_the_real_tau_2020_lists(public_data):
    corpus = read_dcase(public_data / "lists" / "tau2020-mobile")
    split = split_corpus(corpus, DataSettings())
    assert split.sizes()["train"] == {"a": 6332, "b": 675, "c": 674, "s1": 675, "s2": 675, "s3": 675}
    assert split.sizes()["test"] == {"a": 330, "b": 329, "c": 329} | {f"s{n}": 330 for n in range(1, 7)}
    assert (split.dropped, split.unseen) == (3180, ["s4", "s5", "s6"])
    assert len({clip.group for clip in corpus.test}) == 146
    assert split_corpus(corpus, DataSettings(targets=["B", "c"])).dropped == 1439


def test_the_2022_names_with_their_numbered_cuts(tmp_path):
    train = [
        row
        for cut in range(10)
        for row in rows(["a", "s1"], range(10), f"-{cut}") + rows("a", range(10, 110), f"-{cut}")
    ]
    corpus = read_dcase(write_lists(tmp_path, train, rows(["a", "s1", "s4"], range(200, 210), "-0"), suffix="csv"))
    split = split_corpus(corpus, DataSettings())
    assert split.sizes()["train"] == {"a": 900, "s1": 90}
    assert not {clip.segment for clip in split.train["a"]} & {clip.segment for clip in split.validation["a"]}


SAVED_FORMS = {
    "header and CRLF": lambda rows: "filename\tscene_label\r\n" + "".join(f"{n}\t{s}\r\n" for n, s in rows),
    "BOM and commas": lambda rows: "\ufeffFilename, Scene Label\n" + "".join(f"{n}, {s}\n" for n, s in rows),
    "quoted semicolons": lambda rows: "".join(f'"{n}";"{s}";;\n' for n, s in rows),
    "title and empty rows": lambda rows: "Fold 1, train\n\n" + "".join(f"{n}\t{s}\n\t\n" for n, s in rows),
    "Windows paths": lambda rows: "".join(".\\" + n.replace("/", "\\") + f"\t{s}\n" for n, s in rows),
    "labels as typed": lambda rows: "".join(f"{n}\t {s.replace('_', ' ').title()} \n" for n, s in rows),
    "other column order": lambda rows: "scene_label,notes,filename\n" + "".join(f"{s},,{n}\n" for n, s in rows),
    "other row order": lambda rows: "".join(f"{n}\t{s}\n" for n, s in reversed(rows)),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_lists_as_people_save_them(tmp_path, form):
    lists = rows("ab", range(10)) + rows("a", range(10, 50)), rows("ab", range(100, 110))
    clean, saved = write_lists(tmp_path / "clean", *lists), write_lists(tmp_path / "saved", *lists, SAVED_FORMS[form])
    assert split_corpus(read_dcase(saved), DataSettings()) == split_corpus(read_dcase(clean), DataSettings())


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.integers(0, 50), st.integers(1, 60), st.integers(0, 9))
def test_any_split_is_a_stratified_partition_that_ignores_target_labels(class_sizes, percent, targets, seed):
    def clip(label, number, device):
        return Clip(
            f"{label}-x-1-{number}-{device}.wav", device, label, f"{label}-x-1-{number}", f"x-1-{number}", "x-1"
        )

    source = [clip(f"class{c}", 100 * c + n, "a") for c, size in enumerate(class_sizes) for n in range(size)]
    test = (clip("class0", 9000, "a"), clip("class0", 9000, "b"))
    settings, shuffle = DataSettings(source="a", holdout=percent / 100, split_seed=seed), random.Random(seed)
    splits = [
        split_corpus(
            Corpus(None, (*source, *(clip(shuffle.choice("pqr"), 5000 + n, "b") for n in range(targets))), test),
            settings,
        )
        for _ in range(2)
    ]
    split = splits[0]
    assert Counter(split.train["a"] + split.validation["a"]) == Counter(source)
    held = Counter(clip.label for clip in split.validation["a"])
    assert all(
        abs(held[f"class{c}"] - size * percent / 100) <= 1 and held[f"class{c}"] < size
        for c, size in enumerate(class_sizes)
    )
    assert len(split.validation["b"]) == targets * percent // 100
    assert [clip.segment for clip in split.train["b"]] == [clip.segment for clip in splits[1].train["b"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "z"}, "'z' has no training clips. The corpus has the devices a, b, c"),
        ({"targets": ["b", "s1"]}, "'s1' has no clips"),
        ({"targets": ["a"]}, "is the source device"),
        ({"source": "b", "keep_parallel": False}, "data.keep_parallel"),
    ],
)
def test_devices_that_cannot_work(corpus, settings, message):
    with pytest.raises(InputError, match=message):
        split_corpus(read_dcase(corpus), DataSettings(**settings))


def test_a_test_label_that_training_lacks(corpus):
    read = read_dcase(corpus)
    with pytest.raises(InputError, match="volcano"):
        split_corpus(replace(read, test=(replace(read.test[0], label="volcano"), *read.test[1:])), DataSettings())


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("audio/clip.wav", "bus"), "line 21: 'audio/clip.wav' is not named"),
        (rows("a", [100])[0], "more than once"),
        (("total", "20"), "line 21"),
    ],
)
def test_rows_that_cannot_be_read(tmp_path, extra, message):
    with pytest.raises(InputError, match=message):
        read_dcase(write_lists(tmp_path, [*rows("ab", range(10)), extra], rows("ab", [100])))


def test_data_check_gives_the_splits_and_only_warns_of_odd_audio(own_corpus):
    silent, clipped = sorted(own_corpus.glob("audio/*.wav"))[:2]
    soundfile.write(silent, np.zeros(24000), 16000)
    soundfile.write(clipped, np.tile([1.0, -1.0], 12000), 16000)
    report = json.loads(scenesweep("data", "check", own_corpus, "--json").stdout)
    assert report["splits"] == {
        "train": {"a": 27, "b": 11, "c": 11},
        "validation": {"a": 3, "b": 1, "c": 1},
        "test": dict.fromkeys("abc", 12),
    }
    assert f"silent: audio/{silent.name}" in report["warnings"]
    assert f"clipped: audio/{clipped.name}" in report["warnings"]


@pytest.mark.parametrize("call", ["check", "run"])
def test_every_bad_clip_is_listed_at_once(own_corpus, tiny, tmp_path, call):
    missing, garbage, empty, not_finite = sorted(own_corpus.glob("audio/*.wav"))[:4]
    missing.unlink()
    garbage.write_text("not audio")
    soundfile.write(empty, np.zeros(0), 16000)
    soundfile.write(not_finite, np.full(24000, np.nan), 16000, "FLOAT")
    with pytest.raises(InputError, match="4 of the 102 clips") as refusal:
        sweeps.check_data(own_corpus) if call == "check" else sweeps.run(tiny, data=own_corpus, out=tmp_path / "out")
    assert all(path.name in str(refusal.value) for path in (missing, garbage, empty, not_finite))
    assert not list(tmp_path.glob("out/store/*/*/*.npy"))


def test_test_audio_in_the_training_set_is_refused(own_corpus, tiny, tmp_path):
    read = read_dcase(own_corpus)
    (own_corpus / read.train[0].name).write_bytes((own_corpus / read.test[0].name).read_bytes())
    with pytest.raises(InputError, match=f"{read.test[0].name} = {read.train[0].name}"):
        sweeps.run(tiny, data=own_corpus, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features.seconds=10", "Most clips last 1.5 s, but features.seconds is 10"),
        ("adapt.batch=25", "only 22 target training clips"),
        ("pretrain.batch=28", "only 27 source training clips"),
        ("adapt.warmup=115", "nothing would be adapted"),
        ("data.holdout=0.01", "no source clip to validate on"),
    ],
)
def test_settings_that_do_not_fit_the_corpus(corpus, tiny, tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        sweeps.run(tiny, data=corpus, out=tmp_path, overrides=[override])
