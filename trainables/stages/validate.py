"""The validate stage: one score on validation clips, for a search."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from asc.evaluation.rules import SelectionRule
from trainables.specs import ValidateSpec
from trainables.stages.inputs import Inputs
from trainables.stages.outputs import Draft, Outcome, one_by_one
from trainables.store.folders import PREDICTIONS
from trainables.store.indices import EvaluationIndex
from trainables.work import Member, Pack, Work


def validate(pack: Pack, spec: ValidateSpec) -> Work:
    inputs = Inputs(pack, "fp32")
    rule = spec.rule.plugin
    name, labels = judged_on(inputs, rule)

    def judge(draft: Draft) -> Outcome:
        if spec.stored:
            predicted = _stored(inputs, draft.member, rule)
        else:
            predicted = inputs.predict(draft.member, inputs.index.scored_rows[name])
        score = math.nan if predicted is None else rule.score_on(predicted.numpy(), labels)
        if not math.isfinite(score):
            score = rule.score_of_divergence(len(inputs.index.classes))
        return Outcome(diverged=predicted is None, results={"score": score})

    return one_by_one(inputs, judge)


def _stored(inputs: Inputs, member: Member, rule: SelectionRule) -> Tensor | None:
    """Returns the predictions that the parent made as it adapted, for the clips that the rule reads."""
    if (stored := inputs.stored(member.parent, PREDICTIONS)) is None:
        return None
    source, target = stored["test"][-1].tensor_split([len(inputs.index.validation_rows)])
    return target if rule.on_target else source


def judged_on(inputs: Inputs, rule: SelectionRule) -> tuple[str, NDArray[np.int64] | None]:
    """Returns the name of the set of clips that a rule reads, and their labels if it may have them."""
    if not rule.on_target:
        return "validation", np.array(inputs.index.validation_labels) if rule.reads_labels else None
    if rule.reads_labels:
        return "held_out", np.array(EvaluationIndex.load(inputs.store.dataset(inputs.pack.dataset)).held_out_labels)
    return "held_out", None
