"""Shares of the training labels, the supervised split, and several source devices."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from asc.data.corpus import Clip
from asc.data.formats.dcase import read_dcase
from asc.data.splits.protocol import clips_of, split_corpus
from asc.data.splits.shares import share_of
from asc.data.splits.supervised import split_supervised
from asc.settings import DataSettings, SupervisedDataSettings

NOWHERE = Path("nowhere")
SUPERVISED = {"recipe": "supervised", "features.seconds": 1.5}


@pytest.fixture(scope="module")
def tau(public_data):
    return read_dcase(public_data / "lists" / "tau2020-mobile")


def test_shares_of_the_official_list_are_nested_balanced_and_of_whole_segments(tau):
    splits = {
        share: split_supervised(tau, SupervisedDataSettings(holdout=0, fraction=share)) for share in (0.05, 0.25, 1)
    }
    small, medium, whole = (clips_of(split.train) for split in splits.values())
    assert set(small) < set(medium) < set(whole) and len(whole) == 13_962
    for share, clips in ((0.05, small), (0.25, medium)):
        assert splits[share].test == splits[1].test
        assert {clip.segment for clip in clips}.isdisjoint(clip.segment for clip in set(whole) - set(clips))
        for column, slack in (("label", 0.05), ("device", 0.2)):
            counts, totals = (Counter(getattr(clip, column) for clip in some) for some in (clips, whole))
            assert counts == pytest.approx({name: share * total for name, total in totals.items()}, rel=slack)
    assert {name: " ".join(devices) for name, devices in splits[1].pools.items()} == {
        "all": "a b c s1 s2 s3 s4 s5 s6",
        "real": "a b c",
        "seen": "s1 s2 s3",
        "unseen": "s4 s5 s6",
    }


def test_validation_clips_are_whole_locations_and_the_same_for_every_share(tau):
    small, whole = (split_supervised(tau, SupervisedDataSettings(holdout=0.1, fraction=share)) for share in (0.1, 1))
    validation = clips_of(whole.validation)
    assert small.validation == whole.validation and 0.1 <= len(validation) / 13_962 < 0.14
    assert {clip.group for clip in validation}.isdisjoint(clip.group for clip in clips_of(whole.train))


@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.integers(1, 4)), min_size=1, max_size=60),
    st.floats(0.01, 1),
    st.floats(0.01, 1),
    st.randoms(),
)
def test_a_smaller_share_lies_within_a_larger_in_any_order_or_names_its_setting(units, first, second, random):
    clips = [
        Clip(f"{unit}-{take}", "ab"[take % 2], label, "", str(unit), "")
        for unit, (label, size) in enumerate(units)
        for take in range(size)
    ]
    try:
        smaller = share_of(clips, min(first, second), 0, NOWHERE)
    except sweeps.InputError as error:
        assert "data.fraction" in str(error) and min(first, second) < 0.5
        return
    assert {clip.label for clip in smaller} == {label for label, _ in units}
    assert set(smaller) <= set(share_of(random.sample(clips, len(clips)), max(first, second), 0, NOWHERE))


def test_an_official_list_gives_its_share(own_corpus):
    listed = [clip.path for clip in read_dcase(own_corpus).train[::5]]
    (own_corpus / "split25.csv").write_text("\n".join(["filename\tscene_label", *(f"{path}\tx" for path in listed)]))
    split = split_supervised(read_dcase(own_corpus), SupervisedDataSettings(holdout=0, fraction=0.25))
    assert sorted(clip.path for clip in clips_of(split.train)) == sorted(listed)


def test_the_other_recipes_take_a_share_too(corpus):
    def sizes(**settings):
        return sweeps.check_data(corpus, overrides={"features": {"seconds": 1.5, "hop": 128}, **settings}, quick=True)[
            "splits"
        ]

    whole, half = sizes(), sizes(data={"fraction": 0.5})
    assert half["train"] == whole["train"] | {"a": 15} and whole["train"]["a"] == 27
    assert (half["test"], half["validation"]) == (whole["test"], whole["validation"])
    whole, half = (sizes(recipe="semi-supervised", data={"fraction": share}) for share in (1, 0.5))
    assert sum(half["train"].values()) == whole["train"]["labelled"] > 1.7 * half["train"]["labelled"]
    with pytest.raises(
        sweeps.InputError, match=r"data.fraction is 0.01, which leaves no labelled training clip of scene00"
    ):
        sizes(data={"fraction": 0.01})


def test_several_source_devices_are_pooled(tau):
    split = split_corpus(tau, DataSettings(source=["B", "a"], keep_parallel=True, holdout=0))
    assert split.source == "a+b" and split.seen_targets == ["c", "s1", "s2", "s3"]
    assert (len(split.train["a+b"]), len(split.test["a+b"])) == (10_215 + 749, 330 + 329)
    for settings, message in (
        ({"source": ["a", "s4"]}, "'s4' has no training"),
        ({"source": ["a", "b"], "targets": ["b"]}, "'b' is the source"),
    ):
        with pytest.raises(sweeps.InputError, match=message):
            split_corpus(tau, DataSettings(**settings))


def test_supervised_training_needs_no_devices(corpus, tmp_path):
    rows = ["path,label"]
    for clip in read_dcase(corpus).train[:30]:
        (tmp_path / "tree" / clip.label).mkdir(parents=True, exist_ok=True)
        rows.append(f"{shutil.copy(corpus / clip.path, tmp_path / 'tree' / clip.label)},{clip.label}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    tree, manifest = (sweeps.check_data(tmp_path / name, overrides=SUPERVISED) for name in ("tree", "clips.csv"))
    assert tree == manifest
    assert tree["splits"] == {"train": {"labelled": 24}, "validation": {"labelled": 0}, "test": {"recorder": 6}}
