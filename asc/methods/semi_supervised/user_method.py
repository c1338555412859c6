"""A user's plain `nn.Module` as a semi-supervised method."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.engine.training import Training
from asc.methods.method_module import ModuleTraining, owns_step
from asc.methods.semi_supervised.base import PartlyLabelled, TwoBatchFinetuning, TwoBatchMethod
from asc.models.network import Network
from asc.plugins import Wrapper
from asc.schedules import FinetuneSettings
from asc.usercode import construct


class UserMethodSettings(Wrapper, TwoBatchMethod):
    @classmethod
    def around(cls, module_class: Callable[..., Any]) -> type[Any]:
        wrapper = super().around(module_class)
        wrapper.precision = "fp32" if owns_step(module_class) else None
        return wrapper

    def build(
        self, model: Network, clips: PartlyLabelled, finetune: FinetuneSettings, backend: Backend, seed: int
    ) -> Training:
        return UserFinetuning(model, clips, finetune, self, backend, seed)


class UserFinetuning(ModuleTraining, TwoBatchFinetuning):
    sides = ("labelled", "unlabelled")

    def __init__(
        self,
        model: Network,
        clips: PartlyLabelled,
        finetune: FinetuneSettings,
        method: UserMethodSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, clips, finetune, method, backend, seed)
        step_clips = finetune.batch + method.unlabelled_batch(finetune.batch)
        self.dropout_mask = self.buffer(step_clips, *model.mask_shape, dtype=torch.bool)
        sizes = {"embedding_size": model.embedding_size, "classes": model.classes}
        self.install(lambda: construct(method.wrapped, method.options, sizes, {"network": model, "lr": finetune.lr}))

    def make_optimiser(self, parameters: Iterable[Tensor]) -> Optimiser:
        return TwoBatchFinetuning.make_optimiser(self, parameters)

    def method_batch(self) -> tuple[dict[str, Tensor], Tensor]:
        x, y = self.labelled_batch()
        batch = {"x_labelled": x, "y_labelled": y, "x_unlabelled": self.unlabelled_batch()}
        return batch, self.current(self.dropout_mask)
