"""The search's logic, on a made-up score that peaks at λ = 0.3 and ρ = 9. Nothing trains here."""

import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from analysis.stats.families import declared_families
from asc.errors import InputError
from sweeps.config.grid import load_study
from sweeps.config.search_space import Range
from sweeps.graph import build_graph, unchecked_keys
from sweeps.search.searching import Searching


def search(folder, *overrides, study="damping", rounds=math.inf):
    """Gives the search, and each stage that it asked for."""
    searching, asked = (
        Searching(load_study(study, 3, ["splits=none", *overrides]), unchecked_keys, "fp32", None, folder),
        {},
    )

    def score(key):
        model = {"damping": 0.1, "rho": 4} | asked[key].template.spec.model
        return 90 - 10 * math.log10(model["damping"] / 0.3) ** 2 - 0.3 * (model["rho"] - 9) ** 2 + asked[key].seed % 2

    for done, stages in enumerate(searching.rounds(score)):
        asked |= {stage.key: stage for stage in stages}
        searching.journal.save(folder)
        if done == rounds:
            break
    return searching, asked


def test_optuna_homes_in_and_halving_gives_the_better_candidates_more_seeds(tmp_path):
    searching, asked = search(tmp_path)
    results = searching.journal.results[0]
    batches = [results.candidates[first : first + 8] for first in range(0, 40, 8)]
    for batch in batches:
        assert [len(one.scores) for one in sorted(batch, key=lambda one: (-one.scores[0], -len(one.scores)))] == [
            4,
            4,
            2,
            2,
            1,
            1,
            1,
            1,
        ]
    assert sum(one.scores[0] for one in batches[-1]) > sum(one.scores[0] for one in batches[0]) + 8 * 3
    assert results.best().mean > 90 and len(results.best().scores) == 4
    assert not any("test" in stage.template.spec.reads for stage in asked.values())

    final = build_graph(searching.final_study(), unchecked_keys, "fp32")
    assert not {stage.seed for stage in final.stages()} & {stage.seed for stage in asked.values()}
    assert final.design.cells[0].label == "Reference, model.damping=0.1, model.rho=4, finetuned"
    (tmp_path / "winner.yaml").write_text(searching.journal.winning_study)
    written = build_graph(load_study(tmp_path / "winner.yaml"), unchecked_keys, "fp32")
    assert written.chains == final.chains[3:] and written.design.seeds == [0, 1, 2]


@pytest.mark.parametrize("sampler", ["optuna", "random", "grid"])
def test_a_search_is_seeded_resumes_and_extends_to_the_same_candidates(tmp_path, sampler):
    def candidates(folder, budget, *others, **options):
        overrides = [f"search.sampler={sampler}", f"search.budget={budget}", "search.batch=3", *others]
        searching, asked = search(tmp_path / folder, *overrides, **options)
        return [one.values for one in searching.journal.results[0].candidates], asked

    unbroken, stages = candidates("unbroken", 12)
    assert len(candidates("broken", 12, rounds=7)[0]) == 6
    assert candidates("broken", 12) == (unbroken, stages)
    assert candidates("extended", 7)[0] == unbroken[:7] and candidates("extended", 12)[0] == unbroken
    assert candidates("extended", 12, "search.sampler_seed=1")[0] != unbroken


def test_a_resumed_search_keeps_its_journals_candidates_whatever_the_sampler_would_say(tmp_path, monkeypatch):
    first = search(tmp_path, "search.budget=8")[0].journal
    monkeypatch.setattr("sweeps.search.samplers._from_optuna", None)
    assert search(tmp_path, "search.budget=8")[0].journal == first


def test_a_grid_covers_every_point_once(tmp_path):
    space = (
        "search.space={model.damping: {log-uniform: [0.01, 1]}, model.rho: {Integer: [8, 9]}, finetune.batch: "
        "{choice: [4, 8]}}"
    )
    results = search(tmp_path, space, "search={sampler: grid, points: 3, halving: none}")[0].journal.results[0]
    assert sorted(tuple(one.values.values()) for one in results.candidates) == [
        (damping, rho, batch) for damping in ("0.01", "0.1", "1") for rho in "89" for batch in "48"
    ]


def test_a_failed_candidate_leaves_the_search_unfinished(tmp_path):
    searching = Searching(load_study("damping"), unchecked_keys, "fp32", None, tmp_path)
    assert len(list(searching.rounds(lambda key: None))) == 1 and not searching.journal.finished


def test_an_adaptation_search_is_label_free_by_default_and_shares_its_pretraining(tmp_path):
    study = {
        "adaptation": "ADA",
        "search": {
            "space": {"adapt.lr": {"log_uniform": [1e-5, 1e-3]}, "adapt.batch": {"uniform": [4, 32]}},
            "budget": 4,
        },
    }
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(study))
    searching, asked = search(tmp_path, study=tmp_path / "s.yaml")
    specs = [stage.template.spec for stage in asked.values()]
    assert [spec.kind for spec in specs].count("pretrain") == 3 and searching.journal.results[0].objective == "IM"
    assert not {"oracle", "test"} & {part for spec in specs for part in spec.reads}
    oracle = search(tmp_path, "search.objective=oracle", study=tmp_path / "s.yaml")[0]
    assert build_graph(oracle.final_study(), unchecked_keys, "fp32").design.cells[1].label.endswith("[oracle]")
    with pytest.raises(InputError, match="Leave out selection"):
        load_study(tmp_path / "s.yaml", None, ["selection=SND"])


@given(st.floats(1e-6, 1e3), st.floats(1.0001, 1e4), st.booleans(), st.floats(0, 1))
def test_a_drawn_value_lies_in_its_range_and_near_its_share(low, ratio, log, share):
    value = Range(low, low * ratio, log).at(share)
    exact = low * ratio**share if log else low + share * low * (ratio - 1)
    assert low <= value <= low * ratio and abs(value - exact) <= 0.05 * low * (ratio - 1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.objective=test_accuracy", "search.objective test_accuracy would read test labels"),
        ("search.objective=2-acc", "would read test labels"),
        ("search.objective=macro_accuracy", "would read test labels"),
        ("search.objective=entropy", "this recipe has validation_macro_accuracy"),
        ("search.space.model.rho={integer: [0, 23]}", "model.rho cannot be 23"),
        ("search.space.model.damping={uniform: [0, 1]}", "model.damping cannot be '0'"),
        ("search.space.model.damping={log_uniform: [1, 0.1]}", "low should be below high"),
        ("search.space.model.rho={integer: 3}", r"it should be \[low, high\]"),
        ("search.space.model.rho=[1, 2]", "give the range as"),
        ("search.space.model.rho={normal: [1, 2]}", "give the range as"),
        ("search.space.model.roh={integer: [1, 2]}", "Did you mean model.rho"),
        ("search.space.model.name={uniform: [1, 2]}", "model.name"),
        ("search.space.data.split_seed={integer: [1, 9]}", "chooses the test clips"),
        ("search.space.model.hidden={integer: [1, 9]}", "model.hidden has no effect"),
        ("search.space={}", "search.space needs a setting"),
        ("search.budgte=3", "Unknown setting search.budgte. Did you mean search.budget"),
        ("search.budget=0", "search.budget cannot be '0'"),
        ("baseline={phase: finetuned}", "Leave out baseline"),
        ("seeds=[1000000]", "cannot also test it"),
    ],
)
def test_bad_searches_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_study("damping", None, [override])


@pytest.mark.parametrize("reference", ["none", "pseudo-label"])
def test_a_winner_that_ends_in_another_phase_is_tested_against_the_reference(reference, tmp_path):
    winner = "none" if reference != "none" else "FixMatch"
    space = f"search.space={{semi_supervised: {{choice: [{winner}]}}}}"
    searching, _ = search(tmp_path, space, "search.budget=1", f"semi_supervised={reference}")
    design = build_graph(searching.final_study(), unchecked_keys, "fp32").design
    (family,) = declared_families(design, design.comparisons)
    (pair,) = family.margins
    phases = [design.cells[at].axes["phase"] for at in pair]
    assert phases == (["finetuned", "pseudo_labelled"] if winner == "none" else ["pseudo_labelled", "finetuned"])


@pytest.mark.parametrize(
    ("recipe", "name"), [("semi-supervised", "data.validation_share"), ("adaptation", "data.holdout")]
)
def test_a_search_cannot_range_over_what_chooses_its_validation_clips(recipe, name, tmp_path):
    (tmp_path / "study.yaml").write_text(f"recipe: {recipe}\nsearch.space.{name}.uniform: [0.1, 0.3]")
    with pytest.raises(InputError, match=f"{name} chooses the test clips or the validation clips"):
        load_study(tmp_path / "study.yaml")


def test_optunas_candidates_are_those_of_the_release(tmp_path):
    """A resumed search must ask what an unbroken one would, after an upgrade too. The first 16 are drawn at random."""
    searching, _ = search(tmp_path, "search.budget=24")
    assert searching.journal.searches[0].proposed[16:18] == [
        {"model.damping": 0.273, "model.rho": 8},
        {"model.damping": 0.797, "model.rho": 12},
    ]
