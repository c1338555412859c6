"""Mean Teacher: Tarvainen and Valpola, "Mean teachers are better role models", NeurIPS 2017."""

import copy
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from asc.augment.base import Batch
from asc.augment.chain import Planned, augmented
from asc.augment.shift import TimeShift
from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.semi_supervised.base import PartlyLabelled
from asc.methods.semi_supervised.consistency import Consistency, ConsistencyMethod
from asc.models.network import Network
from asc.schedules import FinetuneSettings
from asc.schema import Probability, UsualRange, Weight

RAMP_SHARE = 0.25


def mean_teacher_loss(
    student: Network,
    teacher: Network,
    x: Tensor,
    y: Tensor,
    dropout_mask: Tensor,
    views: list[Planned],
    weight: Tensor,
    smoothing: float = 0,
) -> Tensor:
    """Returns CE + w·mean (p − p′)², where the first clips of x are the labelled ones."""
    first, second = (augmented(Batch(x), view) for view in views)
    logits = student(first.x, dropout_mask[0], first.visible)
    with torch.no_grad():
        taught = teacher(second.x, dropout_mask[1], second.visible).softmax(1)
    return functional.cross_entropy(logits[: len(y)], y, label_smoothing=smoothing) + weight * functional.mse_loss(
        logits.softmax(1), taught
    )


class MeanTeacherSettings(ConsistencyMethod):
    weight: Annotated[Weight, UsualRange(1, 300)] = 100.0
    mask_share: Probability = 0.05
    teacher_decay: Annotated[float, Field(ge=0, lt=1)] = 0.999
    """The share of its own weights that the teacher keeps in each step."""

    def build(
        self, model: Network, clips: PartlyLabelled, finetune: FinetuneSettings, backend: Backend, seed: int
    ) -> Training:
        return MeanTeacher(model, clips, finetune, self, backend, seed)


class MeanTeacher(Consistency):
    """The teacher is what is validated and kept. It has batch-norm statistics of its own."""

    def __init__(
        self,
        model: Network,
        clips: PartlyLabelled,
        finetune: FinetuneSettings,
        method: MeanTeacherSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, clips, finetune, method, backend, seed)
        self.method, view = method, [TimeShift(clips.unlabelled.features.shape[2]), method.masking(clips.unlabelled)]
        self.set_views([view, view], finetune.batch + method.unlabelled_batch(finetune.batch))
        self.kept = copy.deepcopy(self.model).requires_grad_(False)
        self.modules.append(self.kept)
        self.ramp, self.decay = self.buffer(dtype=torch.float32), self.buffer(dtype=torch.float32)

    def loss(self) -> Tensor:
        x, y = self.labelled_batch()
        clips, views = torch.cat([x, self.unlabelled_batch()]), [view.current() for view in self.views]
        dropout_mask, weight = self.current(self.view_dropout_mask), self.current(self.ramp)
        return mean_teacher_loss(self.model, self.kept, clips, y, dropout_mask, views, weight, self.smoothing)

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
        self.ramp.copy_(self.method.weight * torch.exp(-5 * (1 - progress) ** 2))
        steps_before = self.epoch * self.iterations_per_epoch + torch.arange(self.iterations_per_epoch)
        self.decay.copy_((1 - 1 / (steps_before + 1)).clamp_max(self.method.teacher_decay))
        return super().draw_epoch()
