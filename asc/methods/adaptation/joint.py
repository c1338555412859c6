"""Trains the whole network on one loss of a source and a target batch, as DANN, CORAL and MMD do."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.engine.training import Loss, Training
from asc.methods.adaptation.base import Adaptation, DescentMethod, Domains, EpochMethod
from asc.methods.method_module import ModuleTraining
from asc.models.network import Network
from asc.schema import DERIVED, OmittedAt, UsualRange, Weight
from asc.settings import USUAL_MOMENTUM, Momentum, Optimizer, WeightDecay

SIDES = ("source", "target")


class JointAdaptation(ModuleTraining, Adaptation):
    sides = SIDES

    def __init__(
        self,
        make_method: Callable[[], nn.Module],
        model: Network,
        domains: Domains,
        settings: EpochMethod,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, domains, settings, backend, seed)
        self.settings, self.steps = settings, {"train_loss": self.update}
        self.dropout_stream = self.stream("adapt dropout")
        self.dropout_mask = self.buffer(2 * settings.batch, *model.mask_shape, dtype=torch.bool)
        backend.allow_any_length(domains.target_device_ids)
        if domains.target_labels is None:
            self.install(make_method)
        else:
            backend.allow_any_length(domains.target_labels)
            self.install(make_method, ["y_target"])

    def make_optimiser(self, parameters: Iterable[Tensor]) -> Optimiser:
        settings = self.settings
        assert isinstance(settings, DescentMethod)
        if not isinstance(settings, JointSettings):
            return Optimiser("adam", parameters, settings.lr, self.backend)
        return Optimiser(
            settings.optimizer,
            parameters,
            settings.lr,
            self.backend,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
        )

    def method_batch(self) -> tuple[dict[str, Tensor], Tensor]:
        index, x_source, x_target = self.batches()
        batch = {"x_source": x_source, "x_target": x_target, "y_source": self.source.labels.index_select(0, index)}
        if "device_ids_source" in self.asked:
            batch["device_ids_source"] = torch.zeros_like(index)
        if "device_ids_target" in self.asked:
            batch["device_ids_target"] = self.domains.target_device_ids[self.current(self.target_order)]
        if self.domains.target_labels is not None:
            batch["y_target"] = self.domains.target_labels.index_select(0, self.current(self.target_order))
        return batch, self.current(self.dropout_mask)

    def draw_epoch(self) -> Sequence[str]:
        self.shuffle()
        self.dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        return ["train_loss"] * self.iterations_per_epoch


class JointSettings(DescentMethod):
    """The plug-in of a loss that both domains' outputs enter. A subclass defines `make_loss`."""

    optimizer: Annotated[Optimizer, DERIVED, OmittedAt("adam")] = "adam"
    weight_decay: Annotated[WeightDecay, DERIVED] = 0.0
    momentum: Annotated[Momentum, DERIVED] = USUAL_MOMENTUM
    """The recipe sets these three as they are in pretraining."""

    @abstractmethod
    def make_loss(self, model: Network) -> nn.Module: ...

    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> Training:
        return JointAdaptation(lambda: self.make_loss(model), model, domains, self, backend, seed)


class AlignmentSettings(JointSettings):
    """The plug-in of an `Alignment`."""

    control = "control"
    weight: Annotated[Weight, OmittedAt(1), UsualRange(0.01, 10)] = 1.0
    """The weight of the term that is added to the source cross-entropy."""


class Alignment(nn.Module):
    """The source cross-entropy, plus a weight times a term that brings the domains together."""

    term: ClassVar[str]
    """The name under which the term is logged."""

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.tensor(weight), persistent=False)

    @abstractmethod
    def gap(self, z_source: Tensor, z_target: Tensor, logits_target: Tensor, progress: Tensor) -> Tensor:
        """Returns the term."""

    def forward(
        self,
        z_source: Tensor,
        z_target: Tensor,
        logits_source: Tensor,
        logits_target: Tensor,
        y_source: Tensor,
        progress: Tensor,
    ) -> Loss:
        # A gap is a small difference of large sums, which bf16 would drown.
        with torch.autocast(z_source.device.type, enabled=False):
            cross_entropy = functional.cross_entropy(logits_source, y_source)
            gap = self.gap(z_source, z_target, logits_target, progress)
            return {"loss": cross_entropy + self.weight * gap, self.term: gap}
