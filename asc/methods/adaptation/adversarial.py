"""Wasserstein adversarial domain adaptation, plain (ADA) and conditional (CADA).

After Olvera, Vincent and Gasso, ICASSP 2022. The extractor g starts as the pretrained g* and is trained against a
critic h, while g* and the classifier f stay frozen.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.evaluation.inference import infer
from asc.methods.adaptation.base import Adaptation, DescentMethod, Domains
from asc.models.network import Network
from asc.plugins import Values
from asc.schema import Count, Positive, UsualRange, Weight
from asc.settings import LayerSize, Schedule


class ADASettings(DescentMethod):
    conditional: ClassVar[bool] = False

    warmup: Annotated[int, Field(ge=0)] = 115
    """The critic's updates before the first cycle."""
    critic_steps: Count = 4
    """The critic's updates before each update of the extractor."""
    critic_hidden: LayerSize = 256
    """The size of the critic's hidden layer."""
    clip: Positive = 0.01
    """The bound on the critic's weights."""
    source_weight: Annotated[Weight, UsualRange(0.1, 10)] = 1.0
    """The weight of the source cross-entropy."""

    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> "ADA":
        return ADA(model, domains, self, backend, seed)

    def shortened(self, schedule: Schedule) -> Values:
        return super().shortened(schedule) | {"warmup": 0}

    def clips_problem(self, source_clips: int) -> str | None:
        iterations = source_clips // self.batch * self.epochs
        if iterations > self.warmup + self.critic_steps:
            return None
        return (
            f"adapt.epochs gives {iterations} iterations, which end before the extractor's first update (adapt.warmup "
            f"is {self.warmup}), so nothing would be adapted. Lower adapt.warmup or raise adapt.epochs."
        )

    def extra_parameters(self, embedding_size: int, classes: int) -> int:
        return embedding_size * (classes if self.conditional else 1) * self.critic_hidden


class CADASettings(ADASettings):
    conditional = True


class Critic(nn.Module):
    """Computes h(φ(z)), with φ(z) = z for ADA and softmax(f(z)) ⊗ z for CADA."""

    def __init__(self, embedding_size: int, classes: int, hidden: int, conditional: bool) -> None:
        super().__init__()
        self.conditional = conditional
        inputs = embedding_size * classes if conditional else embedding_size
        self.layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, code: Tensor, model: Network) -> Tensor:
        z = model.embeddings_of(code)
        if self.conditional:
            z = (model.logits_of(code.detach()).softmax(1).unsqueeze(2) * z.unsqueeze(1)).flatten(1)
        scores: Tensor = self.layers(z)
        return scores.float()


class ADA(Adaptation):
    def __init__(self, model: Network, domains: Domains, settings: ADASettings, backend: Backend, seed: int) -> None:
        super().__init__(model, domains, settings, backend, seed)
        self.settings = settings
        # g* never changes, so its outputs stand in for it.
        self.pretrained_codes = infer(model, self.source.clips, model.encode)
        backend.allow_any_length(self.pretrained_codes)
        frozen = {parameter for layer in model.head() for parameter in layer.requires_grad_(False).eval().parameters()}
        extractor = [parameter for parameter in model.parameters() if parameter not in frozen]
        self.critic = backend.build(
            lambda: Critic(model.embedding_size, model.classes, settings.critic_hidden, settings.conditional),
            seed,
            "critic",
        )
        self.critic_optimiser = Optimiser("rmsprop", self.critic.parameters(), settings.lr, backend, settings.clip)
        self.extractor_optimiser = Optimiser("rmsprop", extractor, settings.lr, backend)
        self.source_weight = torch.tensor(settings.source_weight, device=backend.device)
        self.steps = {"critic_loss": self.critic_step, "extractor_loss": self.extractor_step}
        self.modules, self.optimisers = [model, self.critic], [self.critic_optimiser, self.extractor_optimiser]

    def critic_loss(self) -> Tensor:
        """Returns mean h(φ(g*(x_s))) − mean h(φ(g(x_t)))."""
        index, x_source, x_target = self.batches()
        with torch.no_grad():
            # The source clips pass through g too: batch norm mixes the domains at every iteration.
            _, target = self.model.encode(torch.cat([x_source, x_target])).chunk(2)
        pretrained = self.pretrained_codes.index_select(0, index)
        source_scores, target_scores = self.critic(torch.cat([pretrained, target]), self.model).chunk(2)
        loss: Tensor = source_scores.mean() - target_scores.mean()
        return loss

    def extractor_loss(self) -> Tensor:
        """Returns mean h(φ(g(x_t))) + CE(f(g(x_s)), y_s)."""
        index, x_source, x_target = self.batches()
        source, target = self.model.encode(torch.cat([x_source, x_target])).chunk(2)
        adversarial: Tensor = self.critic(target, self.model).mean()
        y = self.source.labels.index_select(0, index)
        return adversarial + self.source_weight * functional.cross_entropy(self.model.logits_of(source), y)

    def critic_step(self) -> Tensor:
        self.critic.requires_grad_(True)
        return self.descend(self.critic_optimiser, self.critic_loss)

    def extractor_step(self) -> Tensor:
        self.critic.requires_grad_(False)
        return self.descend(self.extractor_optimiser, self.extractor_loss)

    def draw_epoch(self) -> Sequence[str]:
        # Each update clips the critic, but the weights that it starts or resumes with have not met one.
        self.critic_optimiser.clip()
        self.shuffle()
        first = self.epoch * self.iterations_per_epoch + 1 - self.settings.warmup
        cycle = self.settings.critic_steps + 1
        return [
            "extractor_loss" if since_warmup > 0 and since_warmup % cycle == 0 else "critic_loss"
            for since_warmup in range(first, first + self.iterations_per_epoch)
        ]
