"""A study's `results.csv` alone gives what its folder gives, and controls are tested against."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweeps
from analysis.analyse import Analysis, Options
from analysis.findings import findings
from analysis.report.outputs import as_json, results_csv
from analysis.results.scores import Results
from analysis.tables.main import main_table
from sweeps.commands.report import Request, analyse
from sweeps.config.grid import load_study
from sweeps.graph import build_graph, unchecked_keys


def made_up(study, *overrides, noise_seed=0):
    design = build_graph(load_study(study, 4, overrides), unchecked_keys, "fp32").design
    random, rows = np.random.default_rng(noise_seed), []
    for at, cell in enumerate(design.cells):
        for seed in design.seeds:
            accuracy = 50 + 40 * ("oracle" in cell.caveats) + random.normal()
            rows.append((at, seed, "target", 100, accuracy, accuracy - random.random(), random.random()))
    scores = pd.DataFrame(rows, columns=["cell", "seed", "domain", "n", "accuracy", "macro_accuracy", "log_loss"])
    return Analysis(Results(design, scores, notes=[*design.legend]), Options())


def saved(analysis, path):
    path.write_text(results_csv(analysis))
    return path


def described(analysis):
    tests = [(test.family, test.cell, test.against, test.p_holm and round(test.p_holm, 9)) for test in analysis.tests]
    table = main_table(analysis)
    return [arm.label for arm in analysis.arms], sorted(tests), table.header, table.rows, table.bold


@pytest.mark.parametrize(
    "study",
    [
        ["table1"],
        ["table1", "grid.adaptation=[none, ADA, DANN, control]", "grid.normalization=[none, MVN, MM, RFN]"],
        ["table1", "grid={adaptation: [none, CORAL, AdaBN, TENT], adapt.lr: [1e-4, 1e-3]}", "setting=dependent"],
        ["table1", "grid={adaptation: [none, CADA], selection: [last, IM, oracle]}", "normalization=MNVM"],
        ["table1", "grid={model.width: [0.5, 1], normalization: [none, MM]}", "adaptation=MMD", "applied=inference"],
        ["baselines"],
        ["baselines", "grid.adapt.lr=[1e-4, 1e-3]"],
        ["semi-supervised"],
        ["semi-supervised", "grid.semi_supervised=[none, pseudo-label, FixMatch]", "data.split=random"],
    ],
)
def test_results_csv_gives_the_labels_tests_and_table_of_its_folder(study, tmp_path):
    analysis = made_up(*study)
    path = saved(analysis, tmp_path / "results.csv")
    assert described(analyse([path], Request())) == described(analysis)
    assert sweeps.compare(path, value="log_loss")["cells"][0]["mean"] < 1


def test_the_joint_methods_and_the_second_phase_are_tested_against_their_controls():
    def against(analysis):
        return [(test.cell, test.against) for test in analysis.tests if test.family.startswith("against the control")]

    assert against(made_up("baselines")) == [(name, "Control") for name in ("DANN", "Deep CORAL", "MMD")]
    grid = "grid={adaptation: [none, ADA, control, MMD], adapt.weight: [1, 10], normalization: [none, MN]}"
    assert against(made_up("table1", grid))[:3] == [
        ("MMD, adapt.weight=1", "control"),
        ("MN-MMD, adapt.weight=1, independent", "MN-control, independent"),
        ("MMD, adapt.weight=10", "control"),
    ]
    analysis = made_up("semi-supervised")
    assert (
        against(analysis)[0] == ("SE-Trans, pseudo_labelled", "SE-Trans, labelled_only") and len(against(analysis)) == 3
    )
    test = next(test for test in analysis.tests if test.family.startswith("against the control"))
    assert test.p == pytest.approx(stats.ttest_rel(analysis.arms[2].values, analysis.arms[1].values).pvalue)
    restarted = made_up("semi-supervised", "pseudo_label.restart=true")
    assert against(restarted)[0] == ("SE-Trans, pseudo_labelled", "SE-Trans, finetuned")


def test_an_oracle_is_neither_bold_nor_best_when_two_results_are_compared(tmp_path):
    grid = "grid={adaptation: [ADA], selection: [last, oracle]}"
    paths = [saved(made_up("table1", grid, noise_seed=at), tmp_path / f"{at}.csv") for at in (0, 1)]
    found = as_json(analyse(paths, Request()))
    oracles = [cell for cell in found["cells"] if "[oracle]" in cell["label"]]
    assert len(oracles) == 2 and not any(cell["bold"] for cell in oracles)
    (leader,) = [sentence for sentence in found["findings"] if "best mean" in sentence]
    assert leader.startswith("ADA, selection=last")


@pytest.mark.parametrize("unpaired", [False, True])
def test_the_lower_score_wins_if_lower_is_better(unpaired, tmp_path):
    rows = [
        f"{name},{seed},{base + seed * step}"
        for name, base, step in (("old", 20, 2), ("new", 10, 1))
        for seed in range(3)
    ]
    (tmp_path / "misses.csv").write_text("\n".join(["method,seed,misses", *rows]))
    for lower, wins in ((True, 1), (False, 0)):
        tests = sweeps.compare(tmp_path / "misses.csv", value="misses", lower_is_better=lower, unpaired=unpaired)[
            "tests"
        ]
        assert {test["win_rate"] if "new" in test["cell"] else 1 - test["win_rate"] for test in tests} == {wins}


def test_a_column_named_cell_may_be_an_axis_and_ours_survives_dropped_columns(tmp_path):
    rows = [f"{cell},{seed},target,{50 + seed * len(cell)}" for cell in ("GRU", "LSTM") for seed in range(3)]
    (tmp_path / "theirs.csv").write_text("\n".join(["cell,seed,domain,accuracy", *rows]))
    assert [cell["label"] for cell in sweeps.compare(tmp_path / "theirs.csv")["cells"]] == ["GRU", "LSTM"]
    analysis = made_up("table1", "grid.adaptation=[none, DANN]")
    ours = pd.read_csv(saved(analysis, tmp_path / "ours.csv"), keep_default_na=False)
    ours.drop(columns=["n", "log_loss", "macro_accuracy"]).to_csv(tmp_path / "ours.csv", sep=";", index=False)
    assert described(analyse([tmp_path / "ours.csv"], Request())) == described(analysis)


def test_the_findings_start_with_whether_the_unlabelled_clips_helped():
    analysis = made_up("semi-supervised")
    assert all(
        finding.text.startswith("The unlabelled clips are not shown to help") for finding in findings(analysis)[:3]
    )
    cells = analysis.design.cells
    assert all(cells[a].axes["phase"] == cells[b].axes["phase"] for a, b in analysis.families["against the baseline"])


def test_table_1s_findings_give_cada_against_ada_as_one_difference():
    analysis = made_up("table1")
    (finding,) = (finding for finding in findings(analysis) if "adaptation=CADA differs from ADA" in finding.text)
    pairs = analysis.families["CADA against ADA"]
    assert finding.test.difference == pytest.approx(np.mean([test.difference for test in pairs.values()]))


def test_a_listed_method_with_settings_of_its_own_is_among_the_effects():
    cells = [{"name": "Nothing"}, {"adaptation": "DANN", "adapt.weight": 3}, {"adaptation": "MMD", "adapt.lr": 1e-3}]
    effects = made_up({"cells": [*cells, {"name": "Both", "adaptation": "ADA", "normalization": "MVN"}]}).effects
    assert (effects[-1].cell, effects[-1].against) == ("Both", "Nothing")
    assert {"adaptation=DANN", "adaptation=MMD"} <= {one.cell for one in effects if one.against == "adaptation=none"}
