"""Other people's results, as trackers export them and as papers and spreadsheets lay them out."""

import random

import pytest
from scipy import stats

import sweeps

BASE, DANN = [61.0, 62.1, 60.4, 61.7], [66.2, 67.0, 65.1, 67.1]
RUNS = [(name, seed, score) for name, own in (("base", BASE), ("dann", DANN)) for seed, score in enumerate(own)]
PAIRED = pytest.approx(stats.ttest_rel(DANN, BASE).pvalue)


@pytest.fixture
def compare(tmp_path):
    def on(header, rows, **options):
        lines = [header, *(row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)]
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return sweeps.compare(tmp_path / "t.csv", **options)

    return on


def labels(found):
    return [cell["label"].rpartition("=")[2] for cell in found["cells"] if "," not in cell["label"]]


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("Run ID,Duration,User,Status,method,seed,accuracy", "FINISHED", "FAILED"),
        ("run_id,start_time,tags.mlflow.user,status,params.method,params.seed,metrics.accuracy", "FINISHED", "KILLED"),
        ("number,datetime_start,duration,state,params_method,params_seed,value", "COMPLETE", "PRUNED"),
        ("Name,Runtime,User,State,method,seed,accuracy", "finished", "crashed"),
    ],
)
def test_an_unfinished_run_is_a_missing_seed_unless_it_was_run_again(compare, header, good, bad):
    runs = [(good, *run) for run in RUNS] + [(good, "base", 4, 61.3)]
    runs += [(bad, "dann", 4, 12.0), (bad, "dann", 4, 13.0), (bad, "base", 0, 9.0), (bad, "", "", "")]
    for seed in range(3):
        found = compare(header, [(f"r{at}", at % 3, "me", *run) for at, run in enumerate(runs)])
        assert sorted(labels(found)) == ["base", "dann"] and found["tests"][0]["p"] == PAIRED
        assert sorted(cell["missing_seeds"] for cell in found["cells"]) == [[], [4]]
        random.Random(seed).shuffle(runs)


def test_a_state_that_is_not_known_is_refused(compare):
    with pytest.raises(ValueError, match="line 3: the status 'odd' does not say"):
        compare("status,method,seed,accuracy", [("finished", *RUNS[0]), ("odd", *RUNS[1])])


def test_a_column_that_describes_single_runs_names_no_cell(compare):
    rows = [(*run, 100 + at / 7, 30 + at % 3) for at, run in enumerate(RUNS)]
    found = compare("method,seed,accuracy,seconds,epochs", rows)
    assert labels(found) == ["base", "dann"] and found["tests"][0]["p"] == PAIRED
    assert any("methods apart: seconds, epochs" in finding for finding in found["findings"])
    unseeded = compare("method,accuracy,seconds", [(name, score, time) for name, _, score, time, _ in rows])
    assert labels(unseeded) == ["base", "dann"]


def test_an_axis_stays_one_when_its_values_have_other_seeds(compare):
    assert len(compare("method,seed,accuracy,lr", [(*run, run[1] // 2) for run in RUNS])["cells"]) == 4


def test_a_summary_row_is_never_a_run(compare):
    rows = [*RUNS[:4], "base,Mean,61.3", "base,std,0.8", *RUNS[4:], "dann (avg),,66.35", "Overall,,63.8"]
    found = compare("method,seed,accuracy", rows)
    assert labels(found) == ["base", "dann"] and found["tests"][0]["p"] == PAIRED
    with pytest.raises(ValueError, match="line 6: this looks like a summary row"):
        compare("method,accuracy", [*(("base", one) for one in BASE), "Average,61.3", *(("dann", one) for one in DANN)])
    pooled = compare("pooling,seed,accuracy", [("max" if name == "base" else "mean", *run) for name, *run in RUNS])
    assert pooled["tests"][0]["p"] == PAIRED


@pytest.mark.parametrize("form", ["seed_{}", "Seed {}", "accuracy_seed{}"])
def test_a_column_per_seed_is_paired(compare, form):
    header = ",".join(["method", *map(form.format, range(4)), "mean", "std"])
    rows = [("base", *BASE, 61.3, 0.8), ("dann", *DANN, 66.4, 0.9)]
    found = compare(header, rows)
    assert labels(found) == ["base", "dann"] and found["tests"][0]["p"] == PAIRED
    with pytest.raises(ValueError, match="--n is 5"):
        compare(header, rows, n=5)
    assert compare(f"```csv\n{header}", [*rows, "```"]) == found
    with pytest.raises(ValueError, match="line 4: this looks like a summary row"):
        compare(header, [*rows, ("Total", *map(sum, zip(BASE, DANN, strict=True)))])


@pytest.mark.parametrize(
    ("header", "form"),
    [
        *(("accuracy", form) for form in ("{} ± {}", "{}±{}", "{} +/- {}", "{} ({})", r"${} \pm {}$", "{}% ± {}%")),
        ("time_mean,time_std,accuracy_mean,accuracy_std", "{1}00,3,{0},{1}"),
        ("time_mean,time_std,mean,sd", "{1}00,3,{0},{1}"),
        ("parameters,mean_acc,std_acc", "{1}00,{0},{1}"),
    ],
)
def test_means_and_deviations_in_any_layout_give_welchs_test(compare, header, form):
    found = compare(f"method,{header}", [f"base,{form.format(61.3, 0.7)}", f"dann,{form.format(66.2, 0.9)}"], n=5)
    expected = stats.ttest_ind_from_stats(66.2, 0.9, 5, 61.3, 0.7, 5, equal_var=False).pvalue
    assert labels(found) == ["base", "dann"] and found["metric"] == "accuracy"
    assert found["tests"][0]["p"] == pytest.approx(expected)


def test_a_score_keeps_its_name_and_the_lowest_loss_is_the_best(compare):
    found = compare("method,val_loss_mean,val_loss_std", ["base,1.2,0.03", "dann,0.9,0.05"], n=5)
    assert found["metric"] == "val_loss" and [cell["bold"] for cell in found["cells"]] == [False, True]
    header, rows = "method,time_mean,time_std,f1_mean,f1_std", ["base,120,3,0.5,0.1", "dann,310,5,0.7,0.1"]
    assert compare(header, rows, n=5, value="f1")["tests"][0]["difference"] == pytest.approx(0.2)
    with pytest.raises(ValueError, match=r"means of time, f1\. Name one of them with --value"):
        compare(header, rows, n=5)


def test_a_refusal_names_a_workbook_or_lists_the_columns(compare, tmp_path):
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(ValueError, match=r"is a workbook\. Save its sheet as CSV"):
        sweeps.compare(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="columns seem to be: method, seed, Top-1"):
        compare("method,seed,Top-1", RUNS)
