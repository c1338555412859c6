"""Running a network without training it, always in fp32."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.evaluation.scores import score
from asc.features.clips import Clips, LabelledClips

# Small batches stay in a CPU's cache. A GPU needs larger ones to be kept busy, but huge ones crowd seeds out.
BATCH = {"cpu": 16, "cuda": 64}


@torch.no_grad()
def infer(module: nn.Module, clips: Clips, function: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Runs a module in evaluation mode on all the clips. `function` is a method of it to call in place of `forward`."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    outputs = torch.cat([(function or module)(batch) for batch in clips.in_order(BATCH[clips.rows.device.type])])
    for part, mode in modes:
        part.training = mode
    return outputs


def validate(model: nn.Module, validation: LabelledClips, macro: bool = False) -> dict[str, float]:
    return validation_metrics(infer(model, validation.clips), validation.labels, macro) if len(validation) else {}


def validation_metrics(logits: Tensor, labels: Tensor, macro: bool) -> dict[str, float]:
    metrics = {
        "validation_loss": functional.cross_entropy(logits, labels).item(),
        "validation_accuracy": 100 * int((logits.argmax(1) == labels).sum()) / len(labels),
    }
    if macro and logits.isfinite().all():
        scores = score(logits.softmax(1).cpu().numpy(), labels.cpu().numpy(), "")
        # Rounded, so that equal recalls in another order of classes still tie.
        metrics["validation_macro_accuracy"] = round(scores["macro_accuracy"], 9)
    return metrics
