"""CAS lists and other partly labelled corpora: reading them, and keeping recordings apart."""

import csv
import itertools
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from asc.data.corpus import Clip, Corpus, parallel_pairs
from asc.data.formats import cas
from asc.data.health import Health
from asc.data.sources import Source
from asc.data.splits.scenes import split_scenes
from asc.errors import InputError
from asc.parallel import no_progress
from asc.settings import SceneDataSettings
from sweeps.data.audit import data_warnings

HEADER = "filename,scene_label,location,record_time"
ROWS = [
    f"c{at},{['Bus', 'Urban park'][at % 2] * (at % 4 < 2)},{['Jinan', 'Xi’an', 'Hefei'][at // 4 % 3]},"
    f"2023-06-{1 + at // 4:02} 0{at % 2}:05:00"
    for at in range(48)
]


def split_of(path, role="scenes", **settings):
    source, settings = Source(path, no_progress, role), SceneDataSettings(**settings)
    return source.split(source.corpus(settings, 1), settings)


def sides(split):
    return [[clip for clips in part.values() for clip in clips] for part in split.parts.values()]


def listed(folder, lines, name="list.csv", newline="\n"):
    (folder / name).write_bytes(newline.join(lines).encode())
    return folder / name


@pytest.fixture
def official(public_data):
    folder = public_data / "lists" / "cas2023"
    with (folder / cas.METADATA).open(encoding="utf-8-sig") as file:
        return folder, {row["filename"]: (row["location"], row["record_time"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize("seed", range(5))
def test_on_the_cas_lists_no_test_clip_starts_within_11_minutes_of_one_that_is_learnt_from(official, seed):
    folder, recording = official
    split = split_of(folder, split_seed=seed)
    files = [{recording[clip.listed_as] for clip in side} for side in sides(split)]
    assert sum(map(len, files)) == len(set.union(*files)) > 300
    for ours, theirs in itertools.combinations(files, 2):
        gaps = [
            abs(datetime.fromisoformat(time) - datetime.fromisoformat(other_time))
            for (city, time), (other_city, other_time) in itertools.product(ours, theirs)
            if city == other_city
        ]
        assert min(gaps) > timedelta(minutes=11)
    assert len({clip.group for side in sides(split) for clip in side}) == 56
    counts = [Counter(clip.label for clip in side if clip.label) for side in sides(split)]
    assert split.classes[:2] == ("Bus", "Airport") and sum(counts, Counter()).total() == 1_740
    assert all(set(own) == set(split.classes) for own in counts) and counts[0].total() > 1_740 / 3
    assert sum(map(len, sides(split))) + split.unused == 8_700
    assert all(clip.label for side in sides(split)[1:] for clip in side)
    (warning,) = data_warnings(split, "scenes", {"any": Health(10)}, 10)
    assert "only one recording" in warning and all(name in warning for name in ("Bar", "Bus", "Public square"))


@pytest.mark.parametrize(
    "spell",
    [
        *("{:%Y-%m-%d %H:%M:%S}", "{:%Y/%m/%d %H:%M}", "{:%d.%m.%Y %H:%M:%S}", "{:%m/%d/%y %I:%M %p}"),
        *("{:%Y-%m-%dT%H:%M:%S+08:00}", "{:%d %B %Y %H:%M}", "{:%Y%m%d%H%M%S}", "{:%Y年%m月%d日 %H:%M}"),
        lambda time: f"{(time - datetime(1899, 12, 30)) / timedelta(days=1):.6f}",
        lambda time: f"{(time - datetime(1970, 1, 1)).total_seconds():.0f}",
    ],
)
def test_files_that_follow_one_another_are_one_recording_in_any_spelling_of_the_time(tmp_path, spell):
    """The first three run past midnight. The fourth comes 12 minutes later, and the last is in another city."""
    minutes = {"a,,Jinan": 0, "b,,Jinan": 10, "c,,Jinan": 21, "d,,Jinan": 33, "e,,Hefei": 10}
    times = {row: datetime(2023, 6, 30, 23, 45) + timedelta(minutes=after) for row, after in minutes.items()}
    rows = [f"{row},{spell(time) if callable(spell) else spell.format(time)}" for row, time in times.items()]
    groups = [one.group for one in cas.read_cas(tmp_path, listed(tmp_path, [HEADER, *rows]))]
    assert [groups.index(group) for group in groups] == [0, 0, 0, 3, 4]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2023 23:55", "02/02/2023 00:05"], "which number is the day"),
        (["soon", "later"], "line 2: record_time 'soon' is not a date and time"),
    ],
)
def test_times_that_could_mean_two_things_or_none_are_refused(tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        cas.read_cas(tmp_path, listed(tmp_path, [HEADER, *(f"{at},,Jinan,{time}" for at, time in enumerate(times))]))


def test_the_random_split_of_the_cas_lists_lets_a_lookup_score_without_audio(official):
    folder, recording = official
    train, validation, test = sides(split_of(folder, split="random"))
    known = {recording[clip.listed_as]: clip.label for clip in train if clip.label}
    assert np.mean([known.get(recording[clip.listed_as]) == clip.label for clip in test]) > 0.9
    assert not {clip.path for clip in validation} & {clip.path for clip in test}


@pytest.mark.parametrize("cities", [None, ["Jinan"]])
def test_whole_cities_can_be_left_out_of_the_cas_lists(official, cities):
    folder, recording = official
    train, validation, test = (
        {recording[clip.listed_as][0] for clip in side}
        for side in sides(split_of(folder, split="city", test_cities=cities))
    )
    assert test and not test & (train | validation) and test == set(cities or test)


def test_the_cas_list_alone_has_no_groups_and_both_ways_forward_are_named(official, tmp_path):
    shutil.copy(official[0] / cas.DEVELOPMENT, tmp_path)
    with pytest.raises(InputError, match=r"No recording groups(.|\n)*`group` column(.|\n)*data.split to random"):
        split_of(tmp_path)
    assert len(split_of(tmp_path, split="random").test["target"]) >= 348
    listed(tmp_path, (official[0] / cas.DEVELOPMENT).read_text().replace(",Bar", ",").splitlines(), cas.DEVELOPMENT)
    with pytest.raises(InputError, match="no labelled clip of Bar"):
        split_of(tmp_path)


def test_a_dcase_corpus_is_validated_on_whole_locations(public_data):
    train, validation, test = (
        {clip.group for clip in side} for side in sides(split_of(public_data / "lists" / "tau2020-mobile"))
    )
    assert len(validation) > 50 and not validation & (train | test)


def test_pretraining_takes_the_whole_tau_2020_training_list_and_its_parallel_pairs(public_data):
    split = split_of(public_data / "lists" / "tau2020-mobile", "pretraining")
    clips = split.train[split.source]
    pairs = parallel_pairs(clips, clips, split.main_device)
    assert (len(clips), split.main_device, len(split.classes), len({ours for ours, _ in pairs})) == (
        13_962,
        "a",
        10,
        3_180,
    )


@given(
    st.lists(st.tuples(st.integers(0, 25), st.sampled_from(["x", "y", "z", None])), min_size=30, max_size=120),
    st.integers(0, 9),
)
def test_any_grouping_is_split_without_a_leak_or_is_refused(rows, seed):
    clips = tuple(
        Clip(f"{at}.wav", "d", label, str(at), f"g{group}", f"g{group}") for at, (group, label) in enumerate(rows)
    )
    try:
        split = split_scenes(Corpus(Path(), clips, ()), SceneDataSettings(split_seed=seed))
    except InputError as error:
        assert "class" in str(error)
        return
    groups = [{clip.group for clip in side} for side in sides(split)]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert all({clip.label for clip in side} - {None} == set(split.classes) for side in sides(split))
    assert split == split_scenes(Corpus(Path(), clips[::-1], ()), SceneDataSettings(split_seed=seed))


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: ["\ufeffMy clips", "", *(line.replace(",", ";") for line in lines), ";;;"],
        lambda lines: ["Filename,Scene Label,LOCATION,Record time", *(line.upper() for line in lines[1:])],
        lambda lines: [lines[0], *(line.replace(",", ".wav,", 1) for line in reversed(lines[1:]))],
        lambda lines: [
            line.replace("2023-06-0", "2023/6/").replace("2023-06-", "2023/6/").replace(" 0", " ") for line in lines
        ],
    ],
)
def test_a_list_as_people_save_it_gives_the_same_split(tmp_path, change):
    def described(path):
        return [[(clip.path, clip.label) for clip in side] for side in sides(split_of(path))]

    clean = described(listed(tmp_path, [HEADER, *ROWS]))
    assert described(listed(tmp_path, change([HEADER, *ROWS]), newline="\r\n")) == clean


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([*ROWS, ROWS[0]], {}, "line 50: c0 is already listed on line 2"),
        ([*ROWS, "x,,Jinan,"], {}, "1 clips, such as x.wav, have no recording group"),
        ([*ROWS, "x,,,2023-06-01 00:05:00"], {}, "x.wav, have no recording group"),
        ([*ROWS, "x,,Jinan,01.06.2023 00:05"], {}, "record_time is written one way"),
        (
            [*ROWS, "x,Bar,Jinan,2023-07-01 00:00:00"],
            {},
            r"data.split \(group\) leaves the validation set no labelled clip of Bar",
        ),
        (ROWS, {"split": "city", "test_cities": ["Paris"]}, "data.test_cities: 'paris' has no labelled clips"),
        (
            [*ROWS, "x,Bar,Jinan,2023-07-01 00:00:00"],
            {"split": "city", "test_cities": "jinan"},
            "training set no labelled clip of Bar",
        ),
        ([row.replace("Urban park", "") for row in ROWS], {}, "at least two classes"),
    ],
)
def test_a_list_that_cannot_be_split_is_refused(tmp_path, rows, settings, message):
    with pytest.raises(InputError, match=message):
        split_of(listed(tmp_path, [HEADER, *rows]), **settings)


def test_one_city_or_group_in_two_spellings_is_one(tmp_path):
    def groups(header, rows):
        return len({one.group for one in cas.read_cas(tmp_path, listed(tmp_path, [header, *rows]))})

    assert groups(HEADER, ["a,,Xi'an,45095.78", "b,,XI’AN,45095.78", "c,,Xian,45095.78", "d,,Xian,45095.79"]) == 2
    assert groups("filename,scene_label,group", ["a,,Ann's - 1", "b,,ann’s – 1", "c,,Ann's - 2"]) == 2
    assert {
        clip.city
        for clip in split_of(listed(tmp_path, [HEADER, *ROWS]), split="city", test_cities="xi'an").test["target"]
    } == {"xian"}


def test_audio_is_found_in_any_folder_and_the_evaluation_list_only_if_it_is_there(tmp_path):
    path = listed(tmp_path, [HEADER, *ROWS])
    listed(tmp_path, ["filename,scene_label", "e0,", "e1,"], cas.EVALUATION)

    def write(folder, names):
        (tmp_path / folder).mkdir()
        for at, name in enumerate(names):
            soundfile.write(tmp_path / folder / f"{name}.flac", np.full(50, (at + 1) / 100), 1_000)

    write("dev", [f"c{at}" for at in range(48)])
    report = sweeps.check_data(path)
    assert report["splits"] == {
        "train": {"labelled": 12, "unlabelled": 12},
        "validation": {"labelled": 6},
        "test": {"target": 6},
    }
    assert split_of(path).listed == []
    write("eval", ["e0", "e1"])
    assert [(clip.listed_as, clip.path) for clip in split_of(path).listed] == [
        ("e0", "eval/e0.flac"),
        ("e1", "eval/e1.flac"),
    ]
    write("copy", ["c3"])
    with pytest.raises(InputError, match=r"name c3 could be any of these"):
        split_of(path)


def test_a_manifest_needs_no_devices_and_may_have_its_own_test_set(tmp_path):
    rows = ["path,label,split,group"]
    for at in range(26):
        soundfile.write(tmp_path / f"{at}.wav", np.zeros(1_000), 1_000)
        rows.append(f"{at}.wav,{'xy'[at % 2] * (at % 13 < 10)},{'test' if at > 19 else 'train'},g{at}")
    split = split_of(listed(tmp_path, rows))
    assert [clip.path for clip in split.test["target"]] == ["20.wav", "21.wav", "22.wav"] and len(split.listed) == 3
    assert len(split.validation["labelled"]) == 4
    with pytest.raises(InputError, match="a test set of its own"):
        split_of(tmp_path / "list.csv", split="random")
