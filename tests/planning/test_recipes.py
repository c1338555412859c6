"""Which stages the semi-supervised recipe, listed cells and the related methods come to. Nothing trains here."""

from pathlib import Path

import pytest

import sweeps
from asc.errors import InputError
from sweeps.config.grid import load_study
from sweeps.graph import DataKeys, build_graph

DATA = {"dataset": "d", "source": "s", "target": "t", "test": "e", "held_out": "h", "oracle": "o"}
WITHOUT_BATCH_NORM = """
from torch import nn

class Net(nn.Module):
    def __init__(self, bands, frames, classes):
        super().__init__()
        self.extractor, self.classifier = nn.Flatten(), nn.Linear(bands * frames, classes)
"""


def graph(study, *overrides, **data):
    return build_graph(load_study(study, 1, overrides), lambda request: DataKeys(**DATA | data), "fp32")


def changed(first, second):
    return sorted(one.spec.kind for name, one in second.templates.items() if name not in first.templates)


def test_the_three_systems_each_have_two_phases_and_a_control_on_the_papers_features():
    built = graph("semi-supervised")
    systems = ["SE-Trans", "CP-ResNet, model.damping=1", "CP-ResNet, model.damping=0.1"]
    assert [cell.label for cell in built.design.cells] == [
        f"{s}, {p}" for s in systems for p in ("finetuned", "labelled_only", "pseudo_labelled")
    ]
    specs = [template.spec for template in built.chains[-1]]
    assert [spec.kind for spec in specs] == ["pretrain", "finetune", "pseudolabel", "finetune", "evaluate"]
    assert [(spec.features.frames, spec.model["deltas"]) for spec in specs[:2]] == [(431, True), (500, False)]
    assert (built.chains[0][0].spec.features.frames, built.chains[0][0].spec.model.get("deltas")) == (500, None)


@pytest.mark.parametrize(
    ("override", "per_system"),
    [
        ("grid.finetune.lr=[1e-3, 1e-4]", [*3 * ["evaluate", "finetune"], "pseudolabel"]),
        ("pseudo_label.threshold=0.9", ["evaluate", "finetune", "pseudolabel"]),
        ("pseudo_label.rounds=2", [*2 * ["evaluate", "finetune"], "pseudolabel"]),
        ("pseudo_label.restart=true", ["evaluate", "finetune"]),
        ("semi_supervised=mean teacher", ["evaluate", "finetune"]),
        ("model=", []),
        ("augment.specaugment=off", [*3 * ["evaluate", "finetune"], "pretrain", "pseudolabel"]),
    ],
)
def test_a_setting_retrains_only_what_it_affects(override, per_system):
    assert changed(graph("semi-supervised"), graph("semi-supervised", override)) == sorted(3 * per_system)


@pytest.mark.parametrize("method", ["FixMatch", "MeanTeacher"])
def test_a_consistency_stages_key_holds_its_weight_and_its_views(method):
    plain = graph("semi-supervised", f"semi_supervised={method}")
    held = plain.chains[-1][-2].spec.model_dump()["consistency"]
    assert (held["weight"], held["mask_share"]) == ((1, 0.2) if method == "FixMatch" else (100, 0.05))
    for setting in ("weight=0.5", "masks=5", "mask_share=0.5"):
        assert changed(plain, graph("semi-supervised", f"semi_supervised={method}", f"consistency.{setting}"))


def test_any_model_is_an_axis_of_the_adaptation_grid():
    built = graph("table1", "grid={model.name: [Kaggle, CP_ResNet, setrans], model.rho: [2, 6]}")
    assert [cell.label.removeprefix("No treatment, model.name=") for cell in built.design.cells] == [
        *("kaggle", "cp-resnet, model.rho=2", "cp-resnet, model.rho=6", "se-trans")
    ]
    assert [cell.derived_columns.get("receptive_field.frames") for cell in built.design.cells] == [
        None,
        "39",
        "103",
        None,
    ]


def test_baselines_shares_table_1s_stages_and_marks_what_needs_it():
    baselines, table1 = graph("baselines"), graph("table1")
    assert all(chain[-1].id in table1.templates for chain in baselines.chains[:5])
    assert changed(table1, baselines).count("pretrain") == 4
    assert [cell.label for cell in baselines.design.cells if cell.caveats] == ["TENT [test audio]"]
    assert "Spectrum correction [parallel clips]" in [cell.label for cell in graph("baselines", pairs="p").design.cells]
    assert all(
        cell.label.endswith("[leaking split]") for cell in graph("semi-supervised", "data.split=random").design.cells
    )


def test_one_training_serves_every_rule_and_only_the_oracle_reads_target_labels():
    overrides = ["grid={adaptation: [none, DANN, AdaBN], selection: [oracle, last, source, entropy, im, snd]}"]
    built = graph("table1", *overrides)
    assert [one.spec.kind for one in built.templates.values()].count("adapt") == 2
    assert [cell.label for cell in built.design.cells if cell.caveats] == ["DANN, selection=oracle [oracle]"]
    assert len(built.chains) == 8 and changed(built, graph("table1", *overrides, oracle="scrambled")) == ["evaluate"]


def test_listed_cells_cross_with_the_grid_and_are_named_by_what_they_set():
    cells = "cells=[{}, {name: Mine, adaptation: MMD, adapt: {weight: 2}}, {augment.mixup: yes}]"
    labels = [cell.label for cell in graph("baselines", cells, "grid.adapt.lr=[1e-4, 1e-3]").design.cells]
    assert labels == [
        "No treatment",
        "Mine, adapt.lr=0.0001",
        "Mine, adapt.lr=0.001",
        "No treatment, augment.mixup=true",
    ]


@pytest.mark.parametrize(
    ("study", "overrides", "message"),
    [
        ("semi-supervised", ["model.rho=23"], "model.rho cannot be '23'"),
        ("semi-supervised", ["model.damping=0"], "model.damping cannot be '0'"),
        ("semi-supervised", ["model.damping=1.5"], "model.damping cannot be '1.5'"),
        ("semi-supervised", ["features.seconds=0.3"], r"features.seconds \(0.3\) gives 15 frames.*at least 17"),
        ("semi-supervised", ["pretrain_features.hop=44100"], "set pretrain_features.hop to"),
        ("semi-supervised", ["features.fft=512"], "features.window_length"),
        ("semi-supervised", ["adapt.lr=1"], "adapt.lr is a setting of the adaptation recipe"),
        ("semi-supervised", ["pretrain.keep=best"], "pretrain.keep must be last"),
        ("semi-supervised", ["finetune.checkpoint=absent.safetensors"], "finetune.checkpoint: there is no file"),
        ("semi-supervised", [f"finetune.checkpoint={__file__}"], "checkpoint, which must be a safetensors file"),
        ("semi-supervised", ["data.test_share=0.8"], "leave no training clips"),
        ("semi-supervised", ["augment=none"], "augment is a section"),
        ("table1", ["finetune.lr=1"], "of the semi-supervised or the supervised recipe"),
        ("table1", ["model.frequency_norm=RFN"], "Unknown setting"),
        ("table1", ["augment.modulation=true"], "augment.modulation needs labelled parallel clips"),
        ("table1", [f"augment.impulse_responses={Path(__file__).parent}"], "holds 0 audio files"),
        ("table1", ["adaptation=TENT"], "TENT fits batch norm.*MM cannot come after it"),
        ("table1", ["adaptation=CORAL", "adapt.batch=1"], "adapt.batch cannot be '1'.*greater than or equal to 2"),
        ("table1", ["normalization=SC", "selection=IM"], "cannot have SC at inference only"),
        ("table1", ["normalization=SC", "moments.standardize=true"], "moments.standardize"),
        ("table1", ["normalization=RFN", "model.name=net:Net"], "the stages of net:Net are not known"),
        ("table1", ["grid={adaptation: [AdaBN]}", "model.name=net:Net"], "AdaBN needs batch-norm layers"),
        ("baselines", ["adaptation=MMD"], "adaptation is set by the listed cells"),
        ("baselines", ["cells=[{name: a}, {name: A}]"], "each name must be a text of its own"),
        ("baselines", ["cells=[{adaptaton: MMD}]"], "Did you mean adaptation"),
        ("baselines", ["cells={adaptation: MMD}"], "cells is a list"),
        ("baselines", ["cells=[]"], "cells is a list"),
    ],
)
def test_plan_refuses_what_cannot_work_with_the_reason(study, overrides, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(WITHOUT_BATCH_NORM)
    with pytest.raises(InputError, match=message):
        sweeps.plan(study, overrides=overrides)


def test_an_override_of_an_axis_holds_when_a_later_one_replaces_the_grid():
    built = graph("semi-supervised", "model.damping=1", "grid={finetune.batch: [4, 8]}")
    assert {config.plugins.values["model.damping"] for config in built.configs} == {1}
