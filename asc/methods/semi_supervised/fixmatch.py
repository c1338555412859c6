"""FixMatch: Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence",
NeurIPS 2020.
"""

from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from asc.augment.base import Batch
from asc.augment.chain import Planned, augmented
from asc.augment.mixstyle import FreqMixStyle
from asc.augment.shift import TimeShift
from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.semi_supervised.base import PartlyLabelled
from asc.methods.semi_supervised.consistency import Consistency, ConsistencyMethod
from asc.models.network import Network
from asc.schedules import FinetuneSettings
from asc.schema import Positive, Probability, UsualRange


def fixmatch_loss(
    model: Network,
    x: Tensor,
    y: Tensor,
    u: Tensor,
    dropout_mask: Tensor,
    views: list[Planned],
    threshold: Tensor,
    weight: Tensor,
    smoothing: float = 0,
) -> Tensor:
    """Returns CE(x, y) + w·mean([max p(weak) ≥ τ]·CE(strong, argmax p(weak))), from one batch as the authors do."""
    weak, strong = (augmented(Batch(u), view) for view in views)
    assert strong.visible is not None
    whole = strong.visible.new_ones(len(x) + len(u), *strong.visible.shape[1:])
    logits = model(torch.cat([x, weak.x, strong.x]), dropout_mask, torch.cat([whole, strong.visible]))
    logits_x, logits_weak, logits_strong = logits.split([len(x), len(u), len(u)])
    confidence, guess = logits_weak.detach().softmax(1).max(1)
    unlabelled = functional.cross_entropy(logits_strong, guess, reduction="none") * (confidence >= threshold)
    loss: Tensor = functional.cross_entropy(logits_x, y, label_smoothing=smoothing) + weight * unlabelled.mean()
    return loss


class FixMatchSettings(ConsistencyMethod):
    threshold: Annotated[Probability, UsualRange(0.5, 0.99, log=False)] = 0.95
    """The confidence from which a weak view's class is used."""
    mixstyle_probability: Probability = 0.8
    """The share of the batches in which Freq-MixStyle acts on the strong view."""
    mixstyle_alpha: Positive = 0.4
    """The α of the Beta distribution of that blend."""

    def build(
        self, model: Network, clips: PartlyLabelled, finetune: FinetuneSettings, backend: Backend, seed: int
    ) -> Training:
        return FixMatch(model, clips, finetune, self, backend, seed)


class FixMatch(Consistency):
    def __init__(
        self,
        model: Network,
        clips: PartlyLabelled,
        finetune: FinetuneSettings,
        method: FixMatchSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, clips, finetune, method, backend, seed)
        weak = [TimeShift(clips.unlabelled.features.shape[2])]
        strong = [FreqMixStyle(method.mixstyle_probability, method.mixstyle_alpha), method.masking(clips.unlabelled)]
        self.set_views([weak, strong], method.unlabelled_batch(finetune.batch))
        self.constants = [torch.tensor(value, device=backend.device) for value in (method.threshold, method.weight)]

    def loss(self) -> Tensor:
        x, y = self.labelled_batch()
        dropout_mask = torch.cat([self.current(self.dropout_mask), *self.current(self.view_dropout_mask)])
        views = [view.current() for view in self.views]
        threshold, weight = self.constants
        return fixmatch_loss(
            self.model, x, y, self.unlabelled_batch(), dropout_mask, views, threshold, weight, self.smoothing
        )
