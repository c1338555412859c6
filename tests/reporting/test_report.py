import csv
import html
import itertools
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.processes import lacking, program
from support.results import results_of

import sweeps
from analysis import escaping
from analysis.analyse import Analysis, Options
from analysis.figures.strategies import strategies_figure
from analysis.figures.style import paper_style
from analysis.olvera2022.comparison import published
from analysis.report.outputs import render_outputs
from benchmarks.made_up import made_up_study
from sweeps.ownership import OutputFolder

AWKWARD = ["<b>x</b>", "a_b & 50%", "$x$", "=1+1", "地铁", "α ≥ 0.5 ± Δ", r"[\input{x}]|~^#"]
TWO_CELLS = ["grid={normalization: [none, MN]}"]


def write_outputs(analysis, folder):
    OutputFolder(folder, print).write(render_outputs(analysis).contents)


def visible_text(folder):
    page = re.sub(
        r"<style>.*?</style>|<script>.*?</script>|<[^>]*>", " ", (folder / "report.html").read_text(), flags=re.S
    )
    return re.sub(r"\s+", " ", html.unescape(page))


def assert_truthful(folder):
    for text in (
        visible_text(folder),
        *((folder / name).read_text() for name in ("table.md", "table.tex", "tests.csv")),
    ):
        assert not re.search(r"\b(nan|inf|None)\b", text.replace("NaN", "nan"))
    tests = pd.read_csv(folder / "tests.csv")
    assert not (tests[["p", "p_holm"]] == 0).any(axis=None)


@pytest.mark.parametrize(
    ("scores", "gaps", "bold", "says"),
    [
        ({"x": [50], "y": [60]}, {}, ["y"], "can be tested"),
        ({"x": [50, 50, 50], "y": [60, 60, 60]}, {}, ["y"], "the same for every seed"),
        (
            {"x": [50, 51, 53], "y": [90, None, 91], "z": [60, 61.2, 63.1]},
            {"failed": {1: {1}}},
            ["z"],
            "1 of 9 scores are missing (1 failed)",
        ),
        (
            {"x": [50, 51, 53], "y": [60, 10, 62]},
            {"diverged": {1: {1}}},
            ["x"],
            "Training diverged behind 1 score",
        ),
        ({"x": [None, None], "y": [60, 62]}, {}, [], "no result"),
        ({"x": [None], "y": [None]}, {}, [], "no results yet"),
    ],
)
def test_gaps_give_a_truthful_report(tmp_path, scores, gaps, bold, says):
    write_outputs(
        Analysis(results_of(["method"], {(name,): own for name, own in scores.items()}, **gaps), Options()), tmp_path
    )
    assert_truthful(tmp_path)
    assert re.findall(r"^\| (\w) .*\*\*", (tmp_path / "table.md").read_text(), re.M) == bold
    assert says in visible_text(tmp_path)


def test_a_half_finished_study_with_unseen_devices(tmp_path):
    def unfinished(stage):
        return stage.template.spec.kind != "pretrain" and (stage.template.spec.treatment.normalization, stage.seed) in {
            ("MN", 2),
            *(("MVN", seed) for seed in range(3)),
        }

    devices = {"a": 30, "b": 20, "s1": 40, "s4": 60}
    folder = sweeps.report(
        made_up_study(tmp_path, 3, ["grid={normalization: [none, MN, MVN, MM]}"], devices=devices, skip=unfinished)
    )
    assert_truthful(folder)
    rows = {line.split("|")[1].strip(): line for line in (folder / "table.md").read_text().splitlines()[2:6]}
    assert "†n=2" in rows["MN"] and "**" not in rows["MN"] and "no result" in rows["MVN"] and "**" in rows["MM"]

    scores = (
        pd.read_csv(folder / "results.csv")
        .query("normalization == 'none'")
        .pivot(index="seed", columns="domain", values="accuracy")
    )
    groups = [(30 * scores.a + 20 * scores.b) / 50, (40 * scores.s1 + 60 * scores.s4) / 100, scores.s4]
    text = visible_text(folder)
    assert " ".join(f"{group.mean():.1f} ({group.std():.1f})" for group in groups) in text
    assert "real devices simulated devices unseen devices" in text and "Against the paper" not in text


def test_on_the_papers_data_each_cell_stands_beside_the_published_one(tmp_path):
    folder = sweeps.report(made_up_study(tmp_path, 3, ["grid.normalization=[none, MN]"]))
    text, results = visible_text(folder), pd.read_csv(folder / "results.csv")
    ours = results.query("normalization == 'none' and adaptation == 'none' and domain == 'target'").accuracy
    assert f"59.3 (5.1) {ours.mean():.1f} ({ours.std():.1f}) 13.6 (2.3) {ours.mean() - 13.6:+.1f}" in text
    assert "Source, this study Source, published Target, this study Target, published" in text
    assert "CADA beats ADA not confirmed +3.2" in text
    assert "MVM-CADA, dependent beats MVM-ADA, dependent not tested" in text
    assert "model.pool 3 2 pretrain.optimizer adam rmsprop" in text
    assert "13.6" not in (folder / "table.md").read_text()


def test_per_class_figures_agree_with_the_scores(tmp_path):
    from sweeps.commands.report import Request, analyse

    analysis = analyse([made_up_study(tmp_path, 3, TWO_CELLS)], Request())
    counts = analysis.counts[1]
    assert np.diag(counts.shares()).mean() == pytest.approx(analysis.results.arms("target", "macro_accuracy")[1].mean)
    assert counts.class_log_loss().mean() == pytest.approx(analysis.results.arms("target", "log_loss")[1].mean)
    assert 100 * counts.correct.sum(axis=1) / 360 == pytest.approx(analysis.arms[1].values)
    test = analysis.against_baseline[1]
    assert test.bootstrap_low < test.difference < test.bootstrap_high


def test_a_declared_comparison_is_its_own_family(tmp_path):
    declared = "comparisons=[{name: mine, cells: {Normalization: mm}, against: {normalization: MN}, margin: 50}]"
    folder = made_up_study(
        tmp_path,
        3,
        ["grid={normalization: [none, MN, MM], adaptation: [none, ADA]}", declared, "baseline={normalization: MN}"],
    )
    tests = sweeps.compare(folder)["tests"]
    mine = [test for test in tests if test["family"] == "mine"]
    assert [(test["cell"], test["against"]) for test in mine] == [
        ("MM, independent", "MN, independent"),
        ("MM-ADA, independent", "MN-ADA, independent"),
    ]
    assert all(test["p_equivalent_holm"] < 0.05 for test in mine)
    assert {test["family"] for test in tests if test["declared"]} == {"mine", "against the baseline"}
    assert tests[0]["against"] == "MN, independent"


def test_figure_2_labels_every_strategy_without_overlap():
    with paper_style([]):
        figure = strategies_figure(published())
        (axes,) = figure.axes
        boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) == 21
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    points = [tuple(line.get_xydata()[0].round(1)) for line in axes.lines if line.get_marker() != "None"]
    assert (52.7, 60.0) in points and not any(
        box.contains(*axes.transData.transform(point)) for box in boxes for point in points
    )
    assert "No treatment 13.6; ADA 36.2; CADA 39.4" in axes.get_title("left")


@pytest.fixture(scope="module")
def awkward_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "scores.csv"
    with path.open("w", newline="") as file:
        rows = [(label, seed, at + seed * (at + 1)) for at, label in enumerate(AWKWARD) for seed in range(3)]
        csv.writer(file).writerows([("method", "seed", "accuracy"), *rows])
    return sweeps.report(path)


def test_labels_stay_text_in_html_markdown_and_csv(awkward_report):
    assert all(label in visible_text(awkward_report) for label in AWKWARD)
    assert "<b>" not in (awkward_report / "report.html").read_text() + (
        awkward_report / "table.md"
    ).read_text().replace("\\<", "")
    for name in ("table.csv", "tests.csv"):
        cells = {cell for row in csv.reader((awkward_report / name).read_text().splitlines()) for cell in row}
        assert "'=1+1" in cells and "地铁" in cells and "=1+1" not in cells


def pdf_text(path):
    return subprocess.run(
        [program("pdftotext"), "-layout", path, "-"], capture_output=True, text=True, check=True
    ).stdout


def test_labels_stay_text_in_figures(awkward_report):
    text = pdf_text(awkward_report / "figures" / "seeds.pdf")
    assert all(label in text for label in AWKWARD if label.isascii())
    assert "地铁" in text or "[U+5730][U+94C1]" in text


def test_the_latex_compiles_and_its_labels_stay_text(awkward_report, tmp_path):
    # The tables are to fit a column in Times, which TeX Live ships apart.
    for needed in ("booktabs.sty", "graphicx.sty", "ptmr8t.tfm", "utmr8a.pfb"):
        if subprocess.run([program("kpsewhich"), needed], capture_output=True).returncode:
            lacking(f"LaTeX's {needed}")
    write_outputs(published(), tmp_path)
    # pdfLaTeX has no font for these two characters, so the document says how to show them.
    preamble = r"\DeclareUnicodeCharacter{5730}{di}\DeclareUnicodeCharacter{94C1}{tie}"
    preamble += r"\usepackage[T1]{fontenc}\usepackage{times,booktabs,graphicx}"
    nine = made_up_study(
        tmp_path / "runs", 3, TWO_CELLS, dict.fromkeys(["a", "b", "c", *(f"s{n}" for n in range(1, 7))], 20)
    )
    files = (tmp_path / "table.tex", awkward_report / "table.tex", sweeps.report(nine) / "table-devices.tex")
    tables = "".join(file.read_text() for file in files)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}{preamble}\begin{{document}}x {tables}\end{{document}}"
    )
    log = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert log.returncode == 0 and "Overfull" not in log.stdout, log.stdout
    text = pdf_text(tmp_path / "paper.pdf")
    assert all(label in text for label in (*AWKWARD[:4], "ditie", r"[\input{x}]|", "60.1 (1.8)", "α ≥ 0.5 ±", "s6"))
    assert "No treatment" in text and "MVN: mean and variance normalisation" in " ".join(text.split())


@given(st.text("'=+-@ 1e.x", max_size=5))
def test_guarded_text_is_no_formula_and_reads_back(text):
    guarded = escaping.guard(text)
    assert escaping.unguard(guarded) == text
    if guarded.startswith(tuple("=+-@")):
        float(guarded)
