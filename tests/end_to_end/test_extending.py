"""The manual's examples, and users' classes of every kind, through whole studies."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.workspaces import mlflow_runs, trainings

import sweeps
from sweeps.records.study import StudyRecord

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SHORT = ["pretrain={epochs: 1, batch: 8}", "data.holdout=0.25", "precision=fp32"]
ADAPT = "adapt={epochs: 2, batch: 6}"
pytestmark = pytest.mark.usefixtures("in_process", "without_figures")

PLUGINS = """
import numpy as np
from torch import nn
from torch.nn import functional
from asc.evaluation.rules import SelectionRule
from asc.methods.adaptation.joint import Alignment, AlignmentSettings
from asc.normalization.base import Affine, Normalization

class Partly(Normalization):
    on_source = "none"
    share: float = 0.5

    def affine(self, device, source):
        return Affine(self.share * (device.mean - source.mean))

class Margin(SelectionRule):
    power: float = 1.0

    def score(self, probabilities, labels):
        assert labels is None
        return (np.ptp(probabilities, axis=1) ** self.power).mean()

class Cheat(SelectionRule):
    reads_labels = True

    def score(self, probabilities, labels):
        return (probabilities.argmax(1) == labels).mean()

class Gap(Alignment):
    term = "gap"

    def gap(self, z_source, z_target, logits_target, progress):
        return (z_source.mean() - z_target.mean()).abs()

class GapSettings(AlignmentSettings):
    scale: float = 1.0

    def make_loss(self, model):
        return Gap(self.weight * self.scale)

class Sharpen(nn.Module):
    def forward(self, logits_labelled, y_labelled, logits_unlabelled):
        sureness = logits_unlabelled.softmax(1).amax(1).mean()
        return {"loss": functional.cross_entropy(logits_labelled, y_labelled) - sureness, "sureness": sureness}
"""


@pytest.fixture
def examples(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    (folder / "plugins.py").write_text(PLUGINS)
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path("pretrained.py", run_name="__main__")
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def run(examples, corpus):
    def run(name, *overrides, call=sweeps.run):
        return call(examples / f"{name}.yaml", data=corpus, seeds=1, overrides=[*SHORT, *overrides])

    return run


def labels(name):
    return [cell.label for cell in StudyRecord.load(Path("runs", name)).design.cells]


def test_a_loss_logs_its_terms_and_is_tested_against_the_control(run):
    results = run("device_means", ADAPT)
    assert set(results["control_cell"]) == {"", "control"}
    (logged,) = [one for one in mlflow_runs(Path("runs"), "adapt", "device_means")[1] if "gap" in one.data.metrics]
    assert 0 <= logged.data.metrics["batch_accuracy"] <= 1 and logged.data.params["adapt.options.weight"] == "0.5"


@pytest.mark.parametrize(("name", "overrides", "distinct"), [("teacher", [ADAPT], 3), ("tilt", [], 3)])
def test_an_example_trains_weights_of_its_own(run, name, overrides, distinct):
    run(name, *overrides)
    assert len({training["weights"] for training in trainings(Path("runs")).values()}) == distinct


def test_a_source_only_method_does_not_depend_on_the_targets(run):
    run("sam", ADAPT)
    (adaptation,) = [training for training in trainings(Path("runs")).values() if training["kind"] == "adapt"]
    assert "sharpness" in Path("runs/store/stages", adaptation["key"], "history.jsonl").read_text()
    assert run("sam", ADAPT, "data.targets=b", call=sweeps.plan)["remaining"] == 0


def test_outside_weights_are_used_keyed_and_exported_and_the_networks_mels_win(run, examples, corpus):
    overrides = ["adapt={epochs: 3, batch: 6, warmup: 0}", "pretrain.lr=1e-12"]
    run("pretrained", *overrides)
    (pretraining,) = [training for training in trainings(Path("runs")).values() if training["kind"] == "pretrain"]
    weights = load_file(Path("runs/store/stages", pretraining["key"], "weights.safetensors"))
    outside = torch.load(examples / "backbone.pt")
    torch.testing.assert_close(weights["backbone.0.weight"], outside["0.weight"])
    assert (pretraining["settings"]["features"]["hop"], pretraining["settings"]["features"]["bands"]) == (160, 40)
    with pytest.raises(sweeps.InputError, match=r"features\.hop: pretrained:Net states its own, 160"):
        run("pretrained", *overrides, "features.hop=100")
    assert sweeps.clean() == {}

    card = sweeps.export("runs/pretrained", "model", cell="CADA")
    assert "log" in json.loads(Path("model/model.json").read_text())["features"]
    torch.save(outside | {"0.bias": outside["0.bias"] + 1}, examples / "backbone.pt")
    assert run("pretrained", *overrides, call=sweeps.plan)["remaining"] == 3
    shutil.rmtree(examples), shutil.rmtree("runs")
    assert sweeps.predict("model", next(corpus.rglob("*.wav")), trust_code=True)["label"][0] in card.classes


def test_a_checkpoint_starts_the_pretraining_of_one_of_our_networks(run, examples):
    run("sam", "grid={adaptation: [none]}")
    (first,) = Path("runs/store/stages").glob("*/weights.safetensors")
    save_file(start := {name: tensor * 2 for name, tensor in load_file(first).items()}, examples / "start.safetensors")
    run("sam", "grid={adaptation: [none]}", "pretrain={checkpoint: start.safetensors, lr: 1e-12}")
    (second,) = set(Path("runs/store/stages").glob("*/weights.safetensors")) - {first}
    torch.testing.assert_close(load_file(second)["extractor.0.weight"], start["extractor.0.weight"])
    assert "claims cover that checkpoint alone" in Path("runs/sam/table.md").read_text()


def test_code_is_keyed_with_a_labs_package_but_without_its_comments(run, examples, tmp_path, monkeypatch):
    package = tmp_path / "elsewhere" / "labkit"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        "from pathlib import Path\nGAIN = Path(__file__).with_name('gain').read_text()"
    )
    (package / "gain").write_text("1")
    monkeypatch.syspath_prepend(package.parent)
    module = examples / "tilt.py"
    module.write_text("import labkit\n" + module.read_text())
    run("tilt")
    module.write_text("# A comment.\n\n" + module.read_text())
    assert run("tilt", call=sweeps.plan)["remaining"] == 0
    (package / "gain").write_text("2")
    assert run("tilt", call=sweeps.plan)["remaining"] == 2


def test_a_users_normalisation_rule_and_method_with_settings_of_their_own(run, corpus):
    run(
        "sam",
        "grid={normalization: ['plugins:Partly', MM], selection: [last, 'plugins:Margin', 'plugins:Cheat']}",
        *("adaptation=plugins:GapSettings", ADAPT, "adapt.scale=2", "moments.share=1", "select.power=2"),
    )
    assert labels("sam")[2] == "plugins:Partly-plugins:GapSettings, selection=plugins:Cheat, independent [oracle]"
    # With a share of 1 it is mean matching, but for rounding.
    record = StudyRecord.load(Path("runs/sam"))
    evaluations = (Path("runs/store/stages", record.stages[record.cells[cell].chain[-1]].keys[0]) for cell in (0, 3))
    users, ours = (load_file(stage / "predictions.safetensors")["spectra"] for stage in evaluations)
    torch.testing.assert_close(users, ours)
    assert not torch.allclose(users[:, 0], users[:, 1], atol=0.1)
    assert [cell["label"] for cell in sweeps.compare("runs/sam/results.csv")["cells"]] == labels("sam")

    sweeps.export("runs/sam", "model", cell=labels("sam")[0])
    with pytest.raises(sweeps.InputError, match=r"plugins:Partly.*--trust-code"):
        sweeps.predict("model", corpus)
    assert len(sweeps.predict("model", next(corpus.rglob("*.wav")), device="b", trust_code=True)) == 1


def test_a_users_rule_is_a_searchs_objective_and_the_winner_runs_as_a_study(run, corpus):
    search = "search={space: {adaptation: {choice: [none]}}, objective: 'plugins:Margin', budget: 1, seeds: 1}"
    Path("examples/searched.yaml").write_text(re.sub(r"grid:\n.*\n", "", Path("examples/sam.yaml").read_text()))
    run("searched", search, "select.power=3", "adaptation=MMD", ADAPT)
    assert 0 < pd.read_csv("runs/searched/search.csv")["mean"][0] < 1
    assert sweeps.plan("runs/searched/winner.yaml", data=corpus)["remaining"] == 0


def test_a_users_network_and_method_in_the_semi_supervised_recipe(examples):
    overrides = [
        "grid={model.name: ['pretrained:Net']}",
        f"model.options.weights={examples / 'backbone.pt'}",
        "synthetic={classes: 2, scene_clips: 36}",
        *("finetune={epochs: 1, batch: 4, from_scratch: true}", "consistency.ratio=2"),
        "semi_supervised=plugins:Sharpen",
    ]
    study = examples / "semi.yaml"
    study.write_text("recipe: semi-supervised\nfeatures.seconds: 1.5")
    results = sweeps.run(study, seeds=1, overrides=overrides)
    assert list(results["phase"]) == ["finetuned", "labelled_only", "pseudo_labelled"]
    assert sum("sureness" in path.read_text() for path in Path("runs/store/stages").glob("*/history.jsonl")) == 1


@pytest.mark.parametrize("call", [sweeps.plan, sweeps.run])
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.name=absent:Net", "there is no absent.py"),
        ("model.name=mine:Absent", "mine:Absent cannot be imported: AttributeError"),
        ("model.options.depht=2", "pretrain stage does not work with mine:SmallNet:\n.*argument 'depht'"),
        ("model.options.channels=wide", r"/mine.py, line \d+\)"),
        ("adapt.options.Weight=2", "mine:MeanAlignment:\n.*TypeError.*'Weight'"),
        ("grid.adaptation=['plugins:Margin']", "should be a subclass of .*AdaptationMethod, or of nn.Module"),
        ("grid={adaptation: ['peeking:Loss']}", "missing 1 required positional argument: 'y_target'"),
        ("grid={adaptation: ['peeking:Relative']}", "FileNotFoundError.*peeking.py, line"),
    ],
)
def test_plan_and_run_report_the_same_mistakes_before_training(run, examples, call, override, message):
    Path("beside.txt").touch()
    (examples / "peeking.py").write_text(
        "from torch import nn\nclass Loss(nn.Module):\n    def forward(self, z_target, y_target): ...\n"
        "class Relative(Loss):\n    def __init__(self):\n        open('beside.txt')\n"
    )
    with pytest.raises(sweeps.InputError, match=message):
        run("mine", "adapt={batch: 6, warmup: 0}" if "grid" not in override else "adapt.batch=6", override, call=call)
    assert not list(Path().glob("runs/store/stages/*"))
