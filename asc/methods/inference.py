"""Running a network without training it, always in fp32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.features.clips import Clips, LabelledClips

# Small batches stay in a CPU's cache. A GPU needs large ones to be kept busy.
BATCH = {"cpu": 16, "cuda": 256}


@torch.no_grad()
def infer(module: nn.Module, clips: Clips) -> Tensor:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    outputs = torch.cat([module(batch) for batch in clips.in_order(BATCH[clips.rows.device.type])])
    for part, mode in modes:
        part.training = mode
    return outputs


def validate(model: nn.Module, validation: LabelledClips) -> dict[str, float]:
    if not len(validation):
        return {}
    logits = infer(model, validation.clips)
    return {
        "validation_loss": functional.cross_entropy(logits, validation.labels).item(),
        "validation_accuracy": 100 * int((logits.argmax(1) == validation.labels).sum()) / len(validation),
    }
