"""Mean Teacher: Tarvainen and Valpola, "Mean teachers are better role models", NeurIPS 2017."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asc.augment.chain import Augmentation, Batch, Planned, augmented
from asc.methods.semi_supervised.consistency import Consistency
from asc.models.network import Network

RAMP_SHARE = 0.25


def mean_teacher_loss(
    student: Network, teacher: Network, x: Tensor, y: Tensor, dropout_mask: Tensor, views: list[Planned], weight: Tensor
) -> Tensor:
    """CE + w·mean (p − p′)², where the first clips of x are the labelled ones."""
    own, other = (augmented(Batch(x), view) for view in views)
    logits = student(own.x, dropout_mask[0], own.visible)
    with torch.no_grad():
        taught = teacher(other.x, dropout_mask[1], other.visible).softmax(1)
    return functional.cross_entropy(logits[: len(y)], y) + weight * functional.mse_loss(logits.softmax(1), taught)


class MeanTeacher(Consistency):
    """The teacher is what is validated and kept. It has batch-norm statistics of its own."""

    views_labelled_clips = True

    def choose_views(self, shift: Augmentation, masks: Augmentation) -> tuple[list[Augmentation], list[Augmentation]]:
        return [shift, masks], [shift, masks]

    def set_up(self) -> None:
        self.kept = copy.deepcopy(self.model).requires_grad_(False)
        self.modules.append(self.kept)
        self.ramp, self.decay = self.buffer(dtype=torch.float32), self.buffer(dtype=torch.float32)

    def loss(self) -> Tensor:
        x, y = self.labelled_batch()
        clips, views = torch.cat([x, self.unlabelled_batch()]), [view.current() for view in self.views]
        dropout_mask, weight = self.current(self.view_dropout_mask), self.current(self.ramp)
        return mean_teacher_loss(self.model, self.kept, clips, y, dropout_mask, views, weight)

    def step(self) -> Tensor:
        loss = super().step()
        with torch.no_grad():
            teacher, student = tuple(self.kept.parameters()), tuple(self.model.parameters())
            gaps = torch._foreach_sub(student, teacher)
            torch._foreach_mul_(gaps, 1 - self.current(self.decay))
            torch._foreach_add_(teacher, gaps)
        return loss

    def draw_epoch(self) -> Sequence[str]:
        progress = (self.epochs_done() / (RAMP_SHARE * self.epochs)).clamp_max(1)
        self.ramp.copy_(self.weight * torch.exp(-5 * (1 - progress) ** 2))
        steps_before = self.epoch * self.iterations_per_epoch + torch.arange(self.iterations_per_epoch)
        self.decay.copy_((1 - 1 / (steps_before + 1)).clamp_max(self.consistency.teacher_decay))
        return super().draw_epoch()
