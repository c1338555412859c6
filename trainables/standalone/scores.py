"""The scores that a standalone trial reports after each epoch. None reads a test clip or a target's label."""

import math

from asc.engine.training import Weights
from asc.evaluation.inference import validation_metrics
from asc.evaluation.registry import RULES
from trainables.stages.inputs import Inputs

VALIDATION = ("validation_loss", "validation_accuracy", "validation_macro_accuracy")
LABEL_FREE = ("entropy", "IM", "SND")


class Scorer:
    """Scores weights on a network of its own, so that the training's random streams and modes stay as they are."""

    def __init__(self, inputs: Inputs, seed: int) -> None:
        self.inputs, self.model = inputs, inputs.fresh_model(seed)
        index = inputs.index
        self.validation = index.scored_rows["validation"] if index.validation_rows else {}
        self.held_out = {device: rows for device, rows in index.held_out_rows.items() if rows}
        # A corpus without target devices has its label-free scores taken on the validation clips.
        unlabelled = sum(map(len, (self.held_out or self.validation).values()))
        self.names = [*(VALIDATION if self.validation else ()), *(LABEL_FREE if unlabelled > 1 else ())]

    def __call__(self, weights: Weights | None) -> dict[str, float]:
        """Returns a value for each of `names`, which is NaN if the training has diverged."""
        scores: dict[str, float] = {}
        if weights is not None and self.names:
            logits = self.inputs.run(self.model, weights, self.validation or self.held_out)
            if self.validation:
                scores |= validation_metrics(logits, self.inputs.validation().labels, macro=True)
            if self.validation and self.held_out:
                logits = self.inputs.run(self.model, weights, self.held_out)
            if len(logits) > 1 and logits.isfinite().all():
                probabilities = logits.softmax(1).cpu().numpy()
                scores |= {name: RULES.load(name)().score_on(probabilities, None) for name in LABEL_FREE}
        return {name: scores.get(name, math.nan) for name in self.names}
