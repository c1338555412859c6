"""The validate stage: one score on validation clips, for a search."""

import numpy as np
from numpy.typing import NDArray

from asc.evaluation.rules import rule_score, worst_score
from asc.settings import Objective
from trainables.specs import VALIDATION_PARTS, Pack, ValidateSpec, Work
from trainables.stages.inputs import Inputs
from trainables.stages.outputs import Draft, Outcome, one_by_one
from trainables.store.indices import EvaluationIndex


def validate(pack: Pack, spec: ValidateSpec) -> Work:
    inputs = Inputs(pack, "fp32")
    name, labels = judged_on(inputs, spec.objective)

    def judge(draft: Draft) -> Outcome:
        if (predicted := inputs.predict(draft.member, inputs.index.scored_rows[name])) is None:
            return Outcome(diverged=True, results={"score": worst_score(spec.objective, len(inputs.index.classes))})
        return Outcome(diverged=False, results={"score": rule_score(spec.objective, predicted.numpy(), labels)})

    return one_by_one(inputs, judge)


def judged_on(inputs: Inputs, rule: Objective) -> tuple[str, NDArray[np.int64] | None]:
    """The set of clips that a rule reads, and their labels if it may have them."""
    if rule not in VALIDATION_PARTS:
        return "validation", np.array(inputs.index.validation_labels)
    if rule == "oracle":
        return "held_out", np.array(EvaluationIndex.load(inputs.store.dataset(inputs.pack.dataset)).held_out_labels)
    return "held_out", None
