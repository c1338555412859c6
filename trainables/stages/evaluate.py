"""The evaluate stage: class probabilities for every test clip, and scores by domain."""

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from asc.evaluation.rules import Probabilities, SelectionRule
from asc.evaluation.scores import domains, score
from asc.models.size import network_cost
from trainables.specs import EvaluateSpec
from trainables.stages.inputs import Inputs
from trainables.stages.outputs import Draft, Outcome, one_by_one
from trainables.stages.validate import judged_on
from trainables.store.folders import PREDICTIONS
from trainables.store.indices import EvaluationIndex
from trainables.work import Member, Pack, Work


def evaluate(pack: Pack, spec: EvaluateSpec) -> Work:
    inputs = Inputs(pack, "fp32")
    test = EvaluationIndex.load(inputs.store.dataset(pack.dataset))
    labels, classes = np.array(test.labels), len(inputs.index.classes)
    masks, spectra = domains(test.devices, inputs.index.source, test.pools), _mean_spectra(inputs, test)
    size = network_cost(spec.blueprint, spec.features, classes, spec.weights)

    def test_seed(draft: Draft) -> Outcome:
        member, arrays = draft.member, {"spectra": spectra}
        if spec.selection:
            predicted, chosen = _selected(inputs, member, spec.rule.plugin if spec.rule else None)
        else:
            by_weights = inputs.predict(member, test.rows)
            predicted, chosen = None if by_weights is None else by_weights.numpy(), {}
        if test.listed_rows and (listed := inputs.predict(member, {"": test.listed_rows})) is not None:
            arrays["listed"] = listed.numpy()
        # Divergence is an outcome: with no usable weights, a seed scores chance level.
        probabilities = np.full((len(labels), classes), 1 / classes, np.float32) if predicted is None else predicted
        (draft.folder / PREDICTIONS).write_bytes(save({"probabilities": probabilities, **arrays}))
        scores = [score(probabilities[mask], labels[mask], domain) for domain, mask in masks.items()]
        return Outcome(diverged=predicted is None, results={"scores": scores, **size, **chosen})

    return one_by_one(inputs, test_seed)


def _selected(
    inputs: Inputs, member: Member, rule: SelectionRule | None
) -> tuple[Probabilities | None, dict[str, int]]:
    """Returns the stored test predictions of the epoch that the rule prefers, or of the last, and that epoch."""
    if (stored := inputs.stored(member.parent, PREDICTIONS)) is None:
        return None, {}
    epoch: int | None = -1
    if rule:
        name, labels = judged_on(inputs, rule)
        epoch = rule.best_epoch(stored[name].numpy(), labels)
    if epoch is None or not stored["test"][epoch].isfinite().all():
        return None, {}
    return stored["test"][epoch].numpy(), {"epoch": epoch + 1} if rule else {}


def _mean_spectra(inputs: Inputs, test: EvaluationIndex) -> NDArray[np.float32]:
    """Returns the mean test spectra, as devices × (before, after the treatment) × bands."""
    spectra = []
    for device, rows in test.rows.items():
        before = inputs.moments[rows, 0].mean(axis=0)
        centre, scale, offset = inputs.affine(inputs.pack.spec.treatment, device)
        spectra.append([before, (before - centre) * scale + offset])
    return np.array(spectra, dtype=np.float32)
