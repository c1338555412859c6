"""FixMatch: Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence",
NeurIPS 2020.
"""

import torch
from torch import Tensor
from torch.nn import functional

from asc.augment.chain import Augmentation, Batch, Planned, augmented
from asc.augment.mixstyle import FreqMixStyle
from asc.methods.semi_supervised.consistency import Consistency
from asc.models.network import Network


def fixmatch_loss(
    model: Network,
    x: Tensor,
    y: Tensor,
    u: Tensor,
    dropout_mask: Tensor,
    views: list[Planned],
    threshold: Tensor,
    weight: Tensor,
) -> Tensor:
    """CE(x, y) + w·mean([max p(weak) ≥ τ]·CE(strong, argmax p(weak))). In one batch, as in the authors' code."""
    weak, strong = (augmented(Batch(u), view) for view in views)
    assert strong.visible is not None
    whole = strong.visible.new_ones(len(x) + len(u), *strong.visible.shape[1:])
    logits = model(torch.cat([x, weak.x, strong.x]), dropout_mask, torch.cat([whole, strong.visible]))
    logits_x, logits_weak, logits_strong = logits.split([len(x), len(u), len(u)])
    confidence, guess = logits_weak.detach().softmax(1).max(1)
    unlabelled = functional.cross_entropy(logits_strong, guess, reduction="none") * (confidence >= threshold)
    loss: Tensor = functional.cross_entropy(logits_x, y) + weight * unlabelled.mean()
    return loss


class FixMatch(Consistency):
    views_labelled_clips = False

    def choose_views(self, shift: Augmentation, masks: Augmentation) -> tuple[list[Augmentation], list[Augmentation]]:
        probability, alpha = self.consistency.mixstyle_probability, self.consistency.mixstyle_alpha
        assert probability is not None and alpha is not None
        return [shift], [FreqMixStyle(probability, alpha), masks]

    def set_up(self) -> None:
        self.constants = [
            torch.tensor(value, device=self.backend.device) for value in (self.consistency.threshold, self.weight)
        ]

    def loss(self) -> Tensor:
        x, y = self.labelled_batch()
        dropout_mask = torch.cat([self.current(self.dropout_mask), *self.current(self.view_dropout_mask)])
        views = [view.current() for view in self.views]
        return fixmatch_loss(self.model, x, y, self.unlabelled_batch(), dropout_mask, views, *self.constants)
