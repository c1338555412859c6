"""A setting, an axis or a listed cell that has no effect anywhere is refused, with the reason."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asc.errors import InputError
from asc.methods.adaptation.registry import ADAPTATIONS
from asc.schema import DERIVED
from sweeps.config.grid import load_study
from sweeps.config.studyfile import bundled_names
from sweeps.graph import build_graph, unchecked_keys

SEMI = "recipe: semi-supervised\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("effects") / "study.yaml"

    def load(text, *overrides):
        path.write_text(text)
        return load_study(path, 1, overrides)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "cells: [{adaptation: MMD, adapt.weight: 2}, {name: Strong ADA, adaptation: ADA, adapt.weight: 10}]",
            "adapt.weight in the cell Strong ADA: it is a setting of DANN or CORAL or MMD or MCC",
        ),
        ("adaptation: TENT\ngrid: {adapt.lr: [1e-5, 1e-4, 1e-3]}", "the axis adapt.lr: it is a setting of ADA"),
        ("grid: {adaptation: [none, AdaBN], adapt.epochs: [5]}", "adapt.epochs: it is a setting of"),
        ("cells: [{name: a, adaptation: ADA}, {name: b, adaptation: ada}]", "cell b: .* same stages as the cell a"),
        ("cells: [{}, {setting: dependent}]", "setting in the cell 2: nothing takes statistics"),
        ("model.rho: 7", "model.rho: it is a setting of cp-resnet"),
        ("model.relaxation: 0.2", "model.relaxation: it is a setting of ResNorm or RFN"),
        ("augment.mixup_alpha: 1", "augment.mixup_alpha: it is a setting of augment.mixup"),
        ("adaptation: ADA\nadapt.options.weight: 1", "adapt.options.weight: it is a setting of your own"),
        ("adaptation: AdaBN\nselection: IM", "selection: there is no adaptation with epochs"),
        ("normalization: MVN\nadaptation: ADA\napplied: inference", "applied: it concerns only"),
        ("normalization: MN\nmoments.deviation: pooled", "moments.deviation: every stage is the same"),
        ("grid: {setting: [independent, dependent]}", "the axis setting: nothing takes statistics"),
        (SEMI + "finetune.from_scratch: true\naugment.mixstyle: true", "augment.mixstyle: it acts on pretraining"),
        (SEMI + "finetune.from_scratch: true\npretrain.lr: 1e-3", "pretrain.lr: .*from_scratch leaves out"),
        (SEMI + "consistency.ratio: 2", "consistency.ratio: it is a setting of FixMatch or MeanTeacher"),
        (SEMI + "semi_supervised: MeanTeacher\nconsistency.threshold: 0.5", "it is a setting of FixMatch,"),
        (SEMI + "semi_supervised: none\ncontrol: false", "control: every stage is the same"),
        (SEMI + "model.name: se-trans\npretrain_features.hop: 512", "se-trans pretrains on the features"),
        (SEMI + "data.test_cities: [x]", "data.split is not city"),
        ("search.space.pretrain.lr: {uniform: [0.1, 1]}\nadapt.lr: 1", "adapt.lr: it is a setting of"),
    ],
)
def test_what_has_no_effect_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        "grid: {adaptation: [none, ADA, MMD]}\nadapt.weight: 2",
        "grid: {adaptation: [none, ADA], adapt.lr: [1e-5, 1e-4]}\nadapt.lr: 5e-5",
        "setting: independent\napplied: throughout\nselection: last\nprecision: fp32\nmodel.width: 1\nadapt: {}",
        "augment: {mixup: false, impulse_responses: none}",
        SEMI + "finetune.from_scratch: true\naugment.modulation: false",
        "search.space.adaptation: {choice: [none, MMD]}\nadapt.weight: 2",
    ],
)
def test_a_setting_that_some_cell_uses_or_that_spells_out_a_default_is_taken(load, text):
    assert load(text).combinations


@pytest.mark.parametrize("name", bundled_names())
def test_every_part_of_a_bundled_study_has_an_effect(name):
    assert load_study(name).combinations


def test_an_override_may_leave_parts_of_the_file_idle_but_must_itself_have_an_effect(load):
    assert len(load_study("table1", 1, ["adaptation=none", "normalization=none"]).combinations) == 4
    with pytest.raises(InputError, match=r"adapt\.lr: it is a setting of"):
        load_study("table1", 1, ["adaptation=none", "adapt.lr=1e-4"])
    with pytest.raises(InputError, match=r"model\.rho"):
        load("model.rho: 7", "pretrain.lr=1e-4")


NUMBERS = sorted(
    {
        name
        for _, plugin in ADAPTATIONS
        for name, field in plugin.model_fields.items()
        if field.annotation in (int, float) and DERIVED not in field.metadata
    }
)


@given(st.sampled_from(list(ADAPTATIONS.bundled)), st.sampled_from(NUMBERS))
def test_a_methods_setting_either_changes_its_key_or_is_refused(load, method, setting):
    def key(*overrides):
        return build_graph(load(f"adaptation: {method}", *overrides), unchecked_keys, "fp32").chains[0][1].id

    try:
        changed = key(f"adapt.{setting}=3") != key()
    except InputError as error:
        assert "no effect" in str(error) and setting not in ADAPTATIONS.load(method).model_fields
    else:
        assert changed
