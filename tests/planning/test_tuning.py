"""A search for each cell, and a study's splits, on made-up scores. Nothing trains here."""

import math

import pytest

from asc.errors import InputError
from sweeps.config.grid import load_study
from sweeps.graph import build_graph, unchecked_keys
from sweeps.search.searching import Searching

CELLS = [
    {"name": "Nothing"},
    {"name": "Control", "adaptation": "control"},
    {"name": "DANN", "adaptation": "DANN"},
    {"name": "Strong", "adaptation": "DANN", "adapt.weight": 10},
    {"name": "TENT", "adaptation": "TENT"},
]
STUDY = {"seeds": 2, "cells": CELLS, "search": {"budget": 6, "batch": 2, "seeds": 1}}


def searching_of(folder, **changes):
    return Searching(load_study(STUDY | changes), unchecked_keys, "fp32", None, folder)


def finish(searching):
    """Scores each candidate by how near its rate is to 3e-4, and returns every stage that was asked for."""
    asked = {}

    def score(key):
        settings = asked[key].template.parent.spec.adapt
        return -abs(math.log(settings.get("lr", settings.get("tent_lr")) / 3e-4))

    for stages in searching.rounds(score):
        asked |= {stage.key: stage for stage in stages}
    return asked


def spaces(study):
    return {study.combinations[place].name: list(search.space) for place, search in study.search.searches.items()}


def test_each_cell_is_tuned_over_the_ranges_that_it_uses_and_leaves_open():
    assert spaces(load_study(STUDY)) == {
        "Control": ["adapt.lr"],
        "DANN": ["adapt.lr", "adapt.weight"],
        "Strong": ["adapt.lr"],
        "TENT": ["adapt.tent_lr"],
    }
    assert spaces(load_study(STUDY | {"adapt.lr": 1e-4})) == {"DANN": ["adapt.weight"], "TENT": ["adapt.tent_lr"]}
    assert spaces(load_study(STUDY | {"search.space.adapt.weight.uniform": [0, 2]})) == {"DANN": ["adapt.weight"]}


def test_the_winners_meet_on_fresh_seeds_with_their_budget_and_their_tuned_control(tmp_path):
    searching = searching_of(tmp_path)
    asked, final = finish(searching), build_graph(searching.final_study(), unchecked_keys, "fp32")
    assert not any("test" in stage.template.spec.reads for stage in asked.values())
    assert not {stage.seed for stage in asked.values()} & set(final.design.seeds)
    cells = final.design.cells
    assert [cell.plain_label for cell in cells] == [cell["name"] for cell in CELLS]
    assert [cell.tuned and cell.tuned.budget for cell in cells] == [None, 6, 6, 6, 6]
    assert [cell.control for cell in cells] == [None, None, 1, 1, None]
    for search, cell, chain in zip(searching.journal.searches[:3], cells[1:], final.chains[1:], strict=False):
        nearest = min((values["adapt.lr"] for values in search.proposed), key=lambda lr: abs(math.log(lr / 3e-4)))
        assert chain[1].spec.adapt["lr"] == nearest == float(cell.tuned.chosen["adapt.lr"])
    assert final.chains[3][1].spec.adapt["weight"] == 10

    (tmp_path / "winner.yaml").write_text(searching.journal.winning_study)
    assert build_graph(load_study(tmp_path / "winner.yaml"), unchecked_keys, "fp32").chains == final.chains


def test_a_search_goes_on_while_another_waits(tmp_path):
    searching, held = searching_of(tmp_path), set()
    for stages in searching.rounds(lambda key: 0.0, lambda key: key not in held):
        held.update(stage.key for stage in stages if getattr(stage.template.spec, "adaptation", "") == "TENT")
        if not stages:
            break
    assert [results.finished for results in searching.journal.results] == [True, True, True, False]


def test_the_work_ahead_is_all_needed_whoever_wins(tmp_path):
    searching = searching_of(tmp_path)
    ahead = searching.stages_ahead()
    finish(searching)
    final = build_graph(searching.final_study(), unchecked_keys, "fp32")
    assert [stage.template.spec.kind for stage in ahead] == ["pretrain"] * 2
    assert {stage.key for stage in ahead} <= {stage.key for stage in final.stages()} & set(searching.journal.keys)


def test_each_split_has_a_search_of_its_own_since_one_validates_on_what_another_tests(tmp_path):
    searching = searching_of(tmp_path, cells=CELLS[:3], splits={"folds": 3})
    asked = finish(searching)
    assert len(searching.searches) == 6
    assert all(len({one.request.data.fold for one in stage.template.lineage}) == 1 for stage in asked.values())
    assert build_graph(searching.final_study(), unchecked_keys, "fp32").design.averaged == ["data.fold"]


@pytest.mark.parametrize(
    ("study", "values"),
    [
        ({"splits": {"repeats": 3}}, [{"data.split_seed": seed} for seed in "012"]),
        ({"splits": {"repeats": 2}, "data.split_seed": 7}, [{"data.split_seed": seed} for seed in "78"]),
        ({"splits": {"folds": 3}, "grid.data.fold": [1, 3]}, [{"data.fold": fold} for fold in "13"]),
        ({"splits": {"folds": 3}, "data.fold": 2}, [{"data.fold": "2"}]),
        ({"splits": {"leave_out": "Device"}, "synthetic": {}}, [{"data.left_out_device": name} for name in "abc"]),
    ],
)
def test_splits_become_axes_that_are_averaged(study, values):
    loaded = load_study(study)
    assert [combination.axes for combination in loaded.combinations] == values
    assert list(loaded.averaged) == list(values[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search.space.adapt.temperature.uniform": [1, 3]}, "search.space: adapt.temperature has no effect"),
        ({"search.space.adapt.lr.uniform": [1e-5, 1e-3], "adapt.lr": 1e-4}, "adapt.lr: search.space has a range"),
        ({"cells": [{"name": "Nothing"}, {"adaptation": "AdaBN"}]}, "search has nothing to tune"),
        ({"average": "data.fold"}, "average: data.fold is not an axis"),
        ({"splits.folds": 1}, "splits.folds cannot be '1'"),
        ({"splits.folds": 3, "data.folds": 4}, "splits sets data.folds to 3"),
        ({"splits.folds": 3, "data.test_share": 0.3}, "data.test_share: the folds take its place"),
        ({"splits.folds": 3, "baseline": {"data.fold": 1}}, "averages over data.fold"),
        ({"data.fold": 2}, "data.folds and data.fold need each other"),
        ({"splits.leave_out": "city"}, "Name it with --data"),
        ({"data.left_out_device": "b", "data.source": "a"}, "data.left_out_device chooses the source"),
    ],
)
def test_what_cannot_run_names_its_setting(changes, message):
    with pytest.raises(InputError, match=message):
        load_study(STUDY | changes)


@pytest.mark.parametrize("kind", ["device", "city"])
def test_leaving_out_the_only_device_or_city_is_refused(kind, tmp_path):
    (tmp_path / "clips.csv").write_text("path,label,device,city\n1.wav,x,zoom,Oslo\n2.wav,y,zoom,Oslo\n")
    with pytest.raises(InputError, match=f"splits.leave_out is {kind}, which needs at least two"):
        load_study({"recipe": "supervised", "splits.leave_out": kind}, data=tmp_path / "clips.csv")
