"""Fine-tuning and pseudo-labels, after Chen, Tan and Li (ICME 2024)."""

import torch
from torch import Tensor

from asc.features.clips import Clips, LabelledClips
from asc.methods.supervised import Pretraining

REJECTED = -1


class Finetuning(Pretraining):
    name = "finetune"
    criterion = "validation_macro_accuracy"
    ties_go_to_later = True


def pseudo_labels(probabilities: Tensor, threshold: float) -> Tensor:
    confidence, labels = probabilities.max(1)
    return torch.where(confidence >= threshold, labels, REJECTED)


def with_pseudo_labels(labelled: LabelledClips, unlabelled: Clips, labels: Tensor) -> LabelledClips:
    """Both kinds of label weigh the same."""
    (accepted,) = torch.where(labels != REJECTED)
    return LabelledClips(labelled.clips + unlabelled.subset(accepted), torch.cat([labelled.labels, labels[accepted]]))
