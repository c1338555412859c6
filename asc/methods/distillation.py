"""Knowledge distillation (Hinton, Vinyals and Dean, 2015), from logits that the teacher gave each plain clip."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asc.augment.base import Augmentation, Batch
from asc.augment.chain import augmented
from asc.engine.backend import Backend
from asc.engine.training import Loss
from asc.features.clips import LabelledClips
from asc.methods.supervised import Pretraining, one_hot
from asc.models.network import Network
from asc.schedules import Distillation, SupervisedSettings


class Distilling(Pretraining):
    def __init__(
        self,
        model: Network,
        source: LabelledClips,
        validation: LabelledClips,
        settings: SupervisedSettings,
        backend: Backend,
        seed: int,
        augmentations: Sequence[Augmentation],
        distillation: Distillation,
        teacher_logits: Tensor,
    ) -> None:
        """`teacher_logits` has a row for each clip of `source`."""
        super().__init__(model, source, validation, settings, backend, seed, augmentations)
        self.taught = (teacher_logits / distillation.temperature).softmax(1).to(backend.device)
        backend.allow_any_length(self.taught)
        self.temperature = torch.tensor(distillation.temperature, device=backend.device)
        self.label_weight = torch.tensor(distillation.label_weight, device=backend.device)

    def loss(self) -> Loss:
        """Returns w·CE(y) + (1 − w)·T²·KL(softmax(t/T) ‖ softmax(s/T))."""
        (x, y), taught = self.labelled_batch(), self.taught.index_select(0, self.current(self.order))
        batch = augmented(Batch(x, one_hot(y, self.model.classes, x.dtype), taught=taught), self.chain.current())
        assert batch.y is not None and batch.taught is not None
        logits = self.model(batch.x, self.current(self.dropout_mask), batch.visible).to(x.dtype)
        labels = functional.cross_entropy(logits, batch.y, label_smoothing=self.smoothing)
        softened = (logits / self.temperature).log_softmax(1)
        teacher = self.temperature**2 * functional.kl_div(softened, batch.taught, reduction="batchmean")
        loss = self.label_weight * labels + (1 - self.label_weight) * teacher
        return {"loss": loss, "cross_entropy": labels, "distillation": teacher}
