"""Folds, test cities and a device that is left out. No audio is read."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asc.data.formats.listing import Recording
from asc.data.sources import Source
from asc.data.splits.protocol import clips_of, split_corpus
from asc.data.splits.recordings import cut_recordings, make_corpus
from asc.data.splits.scenes import split_scenes
from asc.data.splits.supervised import split_supervised
from asc.errors import InputError
from asc.settings import DataSettings, SceneDataSettings, SupervisedDataSettings
from sweeps.progress import Display

CITIES = ("lyon", "oslo", "riga")


def recordings(groups_per_class, devices="ab", takes=2):
    return [
        Recording(
            f"{device}/{label}-{group}-{take}.wav", device, str(label), group=f"{label}-{group}", city=CITIES[group % 3]
        )
        for label, groups in enumerate(groups_per_class)
        for group in range(groups)
        for take in range(1 + group % takes)
        for device in devices
    ]


def split_of(listed, settings):
    lengths = dict.fromkeys((one.path for one in listed), 1.0)
    if isinstance(settings, SceneDataSettings):
        return split_scenes(cut_recordings(Path(), listed, lengths, 1), settings)
    split = split_corpus if isinstance(settings, DataSettings) else split_supervised
    return split(make_corpus(Path(), listed, lengths, 1, settings), settings)


def learnt(split):
    return [*clips_of(split.train), *clips_of(split.validation)]


RECIPES = [
    lambda **settings: DataSettings(keep_parallel=True, **settings),
    lambda **settings: SupervisedDataSettings(holdout=0.1, **settings),
    SceneDataSettings,
]


@given(
    st.sampled_from(RECIPES), st.lists(st.integers(5, 12), min_size=2, max_size=4), st.integers(2, 5), st.integers(0, 9)
)
def test_the_folds_test_every_clip_once_with_every_class_and_whole_groups(recipe, groups, folds, seed):
    listed, tested = recordings(groups), Counter()
    for fold in range(1, folds + 1):
        split = split_of(listed, recipe(folds=folds, fold=fold, split_seed=seed))
        test = clips_of(split.test)
        tested.update(clip.path for clip in test)
        assert not {clip.group for clip in test} & {clip.group for clip in learnt(split)}
        for label, clips in Counter(one.label for one in listed).items():
            # A group has up to four clips.
            assert 0 < sum(clip.label == label for clip in test) <= clips / folds + 4
    assert tested == Counter(one.path for one in listed)


@pytest.mark.parametrize("recipe", RECIPES)
def test_folds_that_a_class_cannot_fill_are_refused(recipe):
    with pytest.raises(InputError, match=r"(?s)splits.folds or data.folds is 4.*1 fills 3"):
        split_of(recordings([8, 3]), recipe(folds=4, fold=1))


@pytest.mark.parametrize("recipe", RECIPES[:2])
def test_a_test_city_is_tested_whole_and_never_trains(recipe):
    listed = recordings([6, 6])
    split = split_of(listed, recipe(test_cities=["Oslo"]))
    assert {clip.path for clip in clips_of(split.test)} == {one.path for one in listed if one.city == "oslo"}
    assert {clip.city for clip in learnt(split)} == {"lyon", "riga"}
    with pytest.raises(InputError, match=r"data.test_cities: 'rome' has no labelled clips"):
        split_of(listed, recipe(test_cities=["Rome"]))


def test_a_left_out_device_is_all_that_is_tested_and_gives_no_label():
    listed = recordings([6, 6], "abc")
    supervised, adapted = (split_of(listed, recipe(left_out_device="B")) for recipe in RECIPES[1::-1])
    assert list(supervised.test) == ["b"] and {clip.device for clip in learnt(supervised)} == {"a", "c"}
    assert (adapted.source, adapted.seen_targets) == ("a+c", ["b"])
    assert {clip.label for clip in learnt(adapted) if clip.device == "b"} == {None}
    with pytest.raises(InputError, match="no other device has labelled training clips"):
        split_of(recordings([6, 6], "b"), RECIPES[1](left_out_device="b"))


def test_an_official_split_keeps_its_sides_for_a_city_and_refuses_folds(tmp_path):
    names = {
        part: [f"audio/{label}-{city}-{place}-0-a.wav" for label in "xy" for city in CITIES for place in places]
        for part, places in (("train", (1, 2)), ("evaluate", (3,)))
    }
    (tmp_path / "evaluation_setup").mkdir()
    for part, files in names.items():
        (tmp_path / "evaluation_setup" / f"fold1_{part}.txt").write_text("".join(f"{n}\t{n[6]}\n" for n in files))
    source = Source(tmp_path, Display(quiet=True).track, "supervised")
    corpus = source.corpus(SupervisedDataSettings(test_cities=["riga"]), 1)
    assert [clip.path for clip in corpus.test] == [name for name in names["evaluate"] if "riga" in name]
    assert [clip.path for clip in corpus.train] == [name for name in names["train"] if "riga" not in name]
    with pytest.raises(InputError, match="the corpus has one of its own"):
        source.corpus(SupervisedDataSettings(folds=2, fold=1), 1)
