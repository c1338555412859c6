import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import scenesweep

import sweeps
from asc.errors import InputError
from asc.methods.adaptation.mmd import MMDSettings
from asc.models.kaggle import KaggleSettings
from sweeps.config.grid import load_study
from sweeps.graph import DataKeys, build_graph
from trainables.specs import PretrainSpec

STORED = Path(__file__).parents[1] / "stored_formats" / "1" / "workspace"
DATA = {"dataset": "d", "source": "s", "target": "t", "test": "e"}


def graph(*overrides, precision="fp32", **data):
    return build_graph(load_study("table1", 1, overrides), lambda config: DataKeys(**DATA | data), precision)


def changed_kinds(other):
    known = {stage.key for stage in graph().stages()}
    return {stage.template.spec.kind for stage in other.stages() if stage.key not in known}


def test_table1_is_45_cells_and_500_trainings_without_data(tmp_path):
    plan = json.loads(scenesweep("plan", "table1", "--json", cwd=tmp_path).stdout)
    assert (plan["cells"], plan["trainings"], plan["remaining"], plan["trainings_without_sharing"]) == (
        45,
        500,
        500,
        1580,
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("call", "allowed"), [("sweeps.plan('table1')", {"torch"}), ("sweeps.status()", set())])
def test_planning_and_status_load_no_library_that_they_do_not_need(call, allowed, tmp_path):
    shutil.copytree(STORED, tmp_path / "runs")
    code = f"import sys, sweeps.cli.app, sweeps; {call}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, check=True)
    assert {"torch", "ray", "mlflow", "pandas", "scipy", "matplotlib"} & set(loaded.stdout.split()) == allowed


def test_cells_share_trainings_as_the_paper_implies():
    built = graph()
    chains = {
        cell.label: [stage.id for stage in chain] for cell, chain in zip(built.design.cells, built.chains, strict=True)
    }

    def sharing(label, depth):
        return {
            other for other, chain in chains.items() if chain[depth : depth + 1] == chains[label][depth : depth + 1]
        }

    assert sharing("ADA", 1) == {"ADA"} | {f"ADA + {m}, {s}dependent" for m in ("MM", "MVM") for s in ("", "in")}
    assert sharing("MN-CADA, dependent", 1) == {"MN-CADA, dependent", "MN-CADA + MNVM, dependent"}
    assert sharing("MM-ADA, dependent", 1) == {"MM-ADA, dependent"}
    assert [len(sharing(label, 0)) for label in ("No treatment", "MN, dependent", "MVN, dependent")] == [23, 16, 6]


@pytest.mark.parametrize(
    ("override", "kinds"),
    [
        ("adapt.lr=1e-4", {"adapt", "evaluate"}),
        ("moments.deviation=pooled", {"adapt", "evaluate"}),
        ("pretrain.patience=5", {"pretrain", "adapt", "evaluate"}),
        ("model.pool=2", {"pretrain", "adapt", "evaluate"}),
        ("features.window=hann", {"pretrain", "adapt", "evaluate"}),
        ("precision=bf16", {"pretrain", "adapt", "evaluate"}),
        ("adapt.lr=0.00005", set()),
        ("model.dropout=0.25", set()),
        ("precision=fp32", set()),
        ("resources.pack=3", set()),
        ("name=other", set()),
        ("grid.adaptation=[CADA]", set()),
    ],
)
def test_a_setting_changes_the_keys_of_the_stages_that_it_affects(override, kinds):
    assert changed_kinds(graph(override)) == kinds


def test_data_changes_the_keys_of_the_stages_that_read_it():
    assert changed_kinds(graph(test="other")) == {"evaluate"}
    assert changed_kinds(graph(target="other")) == {"adapt", "evaluate"}
    assert changed_kinds(graph(source="other")) == {"pretrain", "adapt", "evaluate"}
    standardised = [graph("moments.standardize=true", target=target).chains[0][0].id for target in "xy"]
    assert standardised[0] != standardised[1]


def test_a_changed_default_or_changed_arithmetic_changes_keys(monkeypatch):
    before = graph().chains[0][0].id
    with monkeypatch.context() as patch:
        patch.setattr(KaggleSettings.model_fields["dropout"], "default", 0.5)
        KaggleSettings.model_rebuild(force=True)
        changed = graph().chains[0][0].id
    KaggleSettings.model_rebuild(force=True)
    assert changed != before == graph().chains[0][0].id
    monkeypatch.setattr(PretrainSpec, "version", PretrainSpec.version + 1)
    assert graph().chains[0][0].id != before


def test_a_methods_version_retrains_that_method_alone(monkeypatch):
    before = graph("grid={adaptation: [ADA, MMD]}").chains
    monkeypatch.setattr(MMDSettings, "version", 2, raising=False)
    after = graph("grid={adaptation: [ADA, MMD]}").chains
    same = [[old.id == new.id for old, new in zip(*chains, strict=True)] for chains in zip(before, after, strict=True)]
    assert same == [[True, True, True], [True, False, False]]


def test_any_setting_can_be_an_axis_and_idle_values_collapse():
    built = graph("grid={adaptation: [none, ADA], adapt.lr: [1e-5, 0.00001, 5e-5]}")
    assert [cell.label for cell in built.design.cells] == ["No treatment", "ADA, adapt.lr=1e-05", "ADA, adapt.lr=5e-05"]


def test_a_name_with_a_combining_accent_is_the_same_name():
    assert load_study("table1", 1, ["name=Zoe\u0308"]).name == "Zoë"


def test_setting_an_axis_narrows_it():
    assert {cell.axes["normalization"] for cell in graph("normalization=mvn").design.cells} == {"MVN"}


def test_a_study_as_people_type_it(tmp_path):
    clean = (
        "name: s\nseeds: 10\ngrid: {normalization: [none, MVN], adapt.lr: [0.0001]}\n"
        "adaptation: ADA\npretrain: {patience: null}\n"
    )
    typed = (
        "\ufeff---\r\nName: s\r\nSeeds: 010\r\ngrid:\r\n  Normalization:\r\n  - None\r\n  - mvn\r\n  adapt:\r\n    "
        "lr: 1e-4\r\npretrain.patience: None\r\nadaptation: ada\r\nmodel:\r\n"
    )
    studies = []
    for text in (clean, typed):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        studies.append(load_study(tmp_path / "s.yaml"))
    assert studies[0] == studies[1]
    assert (len(studies[0].seeds), studies[0].combinations[1].config.method.plugin.lr) == (10, 1e-4)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("adapt.lrr=1", "Unknown setting adapt.lrr. Did you mean adapt.lr"),
        ("grid.normalisation=[MN]", "Did you mean normalization"),
        ("lr=1", "adapt.lr or pretrain.lr"),
        ("pretrain.momentun_decay=1", r"momentun_decay. The section pretrain has no momentun_decay, but batch, "),
        ("pretrain_lr=1", "Did you mean pretrain.lr"),
        ("colour=1", r"Unknown setting colour.$"),
        ("sedes=3", "Did you mean seeds"),
        ("adapt.lr=-1", "adapt.lr cannot be '-1'"),
        ("adapt.lr=nan", "adapt.lr cannot be 'nan'"),
        ("adapt.epochs=true", "adapt.epochs cannot be"),
        ("adapt=3", "adapt is a section"),
        ("grid.adaptation=[ADA, GAN]", "adaptation cannot be 'GAN'"),
        ("grid.adaptation=[]", "the grid is empty"),
        ("grid={}", "grid is empty"),
        ("grid.seeds=[1, 2]", "cannot be an axis"),
        ("seeds=0", "seeds"),
        ("seeds=[1, 1]", "listed twice"),
        ("seeds=100000", "limited to"),
        ("features.seconds=1", "set features.hop to 237 or less"),
        ("features.bands=40", "at least 45"),
        ("data.holdout=0", "pretrain.keep"),
        ("resources.gpus=2", "resources.gpus cannot be '2'"),
        ("name=../up", "cannot name"),
        ("name=store", "cannot name"),
        ("baseline={model.width: 1}", "not an axis"),
        ("adapt.lr", "KEY=VALUE"),
        ("adapt.lr=[1", "not valid YAML"),
        ("adapt={lr: 1, lr: 2}", "given twice"),
        ("adapt.lr=" + "[" * 50 + "]" * 50, "nested"),
    ],
)
def test_bad_settings_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_study("table1", None, [override])


def test_bad_input_is_one_message_and_status_2(tmp_path):
    process = scenesweep("run", "table1", "--set", "adapt.lrr=1", status=2, cwd=tmp_path)
    assert process.stderr == "Error: Unknown setting adapt.lrr. Did you mean adapt.lr?\n"
    assert "--data" in scenesweep("run", "table1", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_init_writes_a_study_that_runs_and_overwrites_nothing(tmp_path):
    scenesweep("init", "table1", cwd=tmp_path)
    assert load_study(tmp_path / "table1.yaml") == load_study("table1")
    (tmp_path / "table1.yaml").write_text("seeds: 1")
    scenesweep("init", "table1", cwd=tmp_path, status=2)
    assert sweeps.plan(tmp_path / "table1.yaml", out=tmp_path, overrides={"grid.pretrain.lr": [1e-5]})["trainings"] == 1
