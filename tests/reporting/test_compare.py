import json
import shutil

import pytest
from scipy import stats
from support.processes import scenesweep

import sweeps
from analysis.olvera2022.comparison import published
from benchmarks.made_up import made_up_study

OURS, THEIRS = [61.5, 63.25, 60.0, 64.5], [60.25, 60.5, 59.5, 61.0]
ROWS = [(method, seed, value) for method, own in (("NA", THEIRS), ("01 é", OURS)) for seed, value in enumerate(own)]
SMALL = {
    "overrides": ["grid={normalization: [none, MN], adaptation: [none, ADA], setting: [independent, dependent]}"],
    "devices": {"a": 100, "b": 100},
}


def compare(tmp_path, text, **options):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    return sweeps.compare(tmp_path / "scores.csv", **options)


def table(header="method,seed,accuracy\n", row="{},{},{}\n", rows=ROWS):
    return header + "".join(row.format(*values) for values in rows)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        "\ufeff" + table(" Method ;SEED;Accuracy\r\n", "{};{};{}\r\n").replace(".", ","),
        table("Results, January\n\nmethod\tseed\taccuracy\n", "{}\t{}\t{}\n\t\t\n"),
        table("sep=,\nmethod,seed,accuracy,,\n", '"{}", {}.0 ,{}%,,\n'),
        table(",method,seed,accuracy\n", "7,{},{},{}\n"),
        table(rows=ROWS[:4] + ROWS[:3:-1]),
        table().replace("01 é", "01\u00a0e\u0301", 1),
        table(rows=ROWS[:4]) + table(rows=ROWS[4:]),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    test = compare(tmp_path, text)["tests"][0]
    assert (test["cell"], test["against"], test["test"]) == ("01 é", "NA", "paired")
    assert test["p"] == pytest.approx(stats.ttest_rel(OURS, THEIRS).pvalue)


def test_options_name_the_columns(tmp_path):
    (tmp_path / "x.csv").write_text(table("Model,Run,Error Rate,Host\n", "{0},{1},{2},node{2}\n"))
    options = [
        "--by",
        "model",
        "--seed",
        "run",
        "--value",
        "Error Rate",
        "--lower-is-better",
        "--baseline",
        "01 É",
        "--margin",
        "5",
    ]
    found = json.loads(scenesweep("compare", tmp_path / "x.csv", *options, "--json").stdout)
    assert (found["tests"][0]["cell"], found["tests"][0]["difference"]) == ("NA", -2)
    assert found["tests"][0]["p_equivalent"] < 0.05
    assert "NA has the best mean" in " ".join(found["findings"])
    assert "Declared: against the baseline" in scenesweep("compare", tmp_path / "x.csv", *options).stdout


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("method,accuracy\n", "{0},{2}\n"), {}),
        (table(rows=[(method, at, value) for at, (method, _, value) in enumerate(ROWS)]), {}),
        (table(), {"unpaired": True}),
    ],
)
def test_unrelated_runs_get_welchs_test(tmp_path, text, options):
    test = compare(tmp_path, text, **options)["tests"][0]
    assert (test["test"], test["note"]) == ("Welch", "")
    assert test["p"] == pytest.approx(stats.ttest_ind(OURS, THEIRS, equal_var=False).pvalue)


def test_an_empty_score_is_a_missing_seed(tmp_path):
    found = compare(tmp_path, table(rows=[*ROWS[:-1], ("01 é", 3, "")]))
    assert found["tests"][0]["p"] == pytest.approx(stats.ttest_rel(OURS[:3], THEIRS[:3]).pvalue)
    assert found["cells"][1]["missing_seeds"] == [3]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table(rows=[*ROWS, ROWS[0]]), {}, "line 10: a second score"),
        (table(rows=[*ROWS, ("NA", "best", 60)]), {}, "line 10: seed 'best'"),
        (table(rows=[*ROWS, ("Total", 12, 490)]), {}, "line 10: 'Total' looks like a summary row"),
        (table(rows=[*ROWS, ("NA", 9, "good")]), {}, "line 10: accuracy 'good'"),
        (table(rows=[*ROWS, ("na", 9, 60)]), {}, "spelled both 'NA' and 'na'"),
        (table(rows=[*ROWS, ("", 9, 60)]), {}, "line 10: method is empty"),
        (table(rows=[*ROWS, ("NA", 9, "60%")]), {}, "units may differ"),
        (table().replace(".", ","), {}, "4 values for 3 columns"),
        ("method;seed;score\nx;0;1,234\nx;1;2,345\n", {"value": "score"}, "ambiguous"),
        ("method,seed,accuracy\nx,0,1\ny,1,2\n", {}, "--by"),
        (table("method,seed,score\n"), {}, "--value"),
        ("method,mean,sd\nx,1,1\ny,2,1\n", {}, "--n"),
        ("method,mean,sd\nx,1,-1\ny,2,1\n", {"n": 5}, "negative"),
        (table(rows=[]), {}, "no rows"),
        (table(), {"domain": "b"}, "no domain 'b'"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, options, message):
    with pytest.raises((sweeps.InputError, sweeps.ResultsError), match=message):
        compare(tmp_path, text, **options)


def test_published_means_with_their_own_n(tmp_path):
    test = compare(tmp_path, "method,mean,std,n\nx,50,2,5\ny,53,4,12\n")["tests"][0]
    assert test["p"] == pytest.approx(stats.ttest_ind_from_stats(53, 4, 12, 50, 2, 5, equal_var=False).pvalue)
    assert test["win_rate"] is None


def test_a_table_in_the_papers_layout(tmp_path):
    analysis = published()
    rows = [
        (at, cell.method.pretrain, cell.method.adapt, cell.method.normalization, cell.method.setting, arm.mean, arm.sd)
        for at, (cell, arm) in enumerate(zip(analysis.design.cells, analysis.arms, strict=True))
    ]
    found = compare(
        tmp_path,
        table("row,pretrain,adapt,infer,setting,target_mean,target_sd\n", "{},{},{},{},{},{},{}\n", rows),
        n=20,
    )
    (test,) = (test for test in found["tests"] if (test["family"], test["cell"]) == ("CADA against ADA", "CADA"))
    assert (test["p"], test["p_holm"]) == pytest.approx((0.000483, 0.00774), rel=2e-3)
    independent = [cell for cell in found["cells"] if cell["axes"]["setting"] == "independent"]
    assert [cell["row"] for cell in independent if cell["bold"]] == [9]
    assert "published" in found["findings"][-1]


def test_results_csv_gives_the_tests_of_its_study(tmp_path):
    folder = made_up_study(tmp_path / "runs", 4, **SMALL)
    sweeps.report(folder)
    copied = shutil.copytree(folder, tmp_path / "copied")

    def tests(source):
        return [
            (test["family"], test["cell"], test["against"], test["p_holm"]) for test in sweeps.compare(source)["tests"]
        ]

    assert tests(folder) == tests(folder / "results.csv") == tests(copied)


def test_two_studies_are_compared_cell_by_cell(tmp_path):
    first, second = (
        made_up_study(tmp_path / "a", 4, **SMALL),
        made_up_study(tmp_path / "b", 3, ["name=new", "grid={normalization: [MN, MM]}"], devices=SMALL["devices"]),
    )
    found = sweeps.compare(first, second)
    (test,) = found["tests"]
    assert (test["cell"], test["against"], test["test"], test["n"]) == (
        "MN, independent, new",
        "MN, independent, table1",
        "paired",
        3,
    )
    assert "Only the 3 seeds that both have are used." in found["findings"]
