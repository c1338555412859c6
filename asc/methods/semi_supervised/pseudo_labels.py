"""Pseudo-labels, after Chen, Tan and Li (ICME 2024)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.features.clips import Clips, LabelledClips
from asc.methods.semi_supervised.base import PartlyLabelled, Rounds, SemiSupervisedMethod
from asc.methods.supervised import Finetuning
from asc.models.network import Network
from asc.schedules import FinetuneSettings
from asc.schema import Probability, UsualRange

REJECTED = -1


class PseudoLabelSettings(SemiSupervisedMethod):
    section = "pseudo_label"

    threshold: Annotated[Probability, UsualRange(0, 0.95, log=False)] = 0.0
    """The confidence from which a clip gets a pseudo-label."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 1
    """How often the clips are labelled and then trained on."""
    restart: bool = False
    """Whether each round starts again from the pretrained weights."""

    def labelling(self) -> Rounds:
        return Rounds(self.rounds, self.threshold, self.restart)

    def build(
        self, model: Network, clips: PartlyLabelled, finetune: FinetuneSettings, backend: Backend, seed: int
    ) -> Training:
        assert clips.pseudo_labels is not None
        training_clips = with_pseudo_labels(clips.labelled, clips.unlabelled, clips.pseudo_labels)
        return Finetuning(model, training_clips, clips.validation, finetune, backend, seed)


def pseudo_labels(probabilities: Tensor, threshold: float) -> Tensor:
    confidence, labels = probabilities.max(1)
    return torch.where(confidence >= threshold, labels, REJECTED)


def with_pseudo_labels(labelled: LabelledClips, unlabelled: Clips, labels: Tensor) -> LabelledClips:
    """Joins the labelled clips and those that got a pseudo-label. Both kinds of label weigh the same."""
    (accepted,) = torch.where(labels != REJECTED)
    return LabelledClips(labelled.clips + unlabelled.subset(accepted), torch.cat([labelled.labels, labels[accepted]]))
