"""Wasserstein adversarial domain adaptation, plain (ADA) and conditional (CADA).

After Olvera, Vincent and Gasso, ICASSP 2022. The extractor g starts as the pretrained g* and is trained against a
critic h, while g* and the classifier f stay frozen.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.evaluation.inference import infer
from asc.methods.adaptation.base import Adaptation, Domains
from asc.models.network import Network
from asc.settings import AdaptSettings


class Critic(nn.Module):
    """h(φ(z)), with φ(z) = z for ADA and softmax(f(z)) ⊗ z for CADA."""

    def __init__(self, embedding_size: int, classes: int, hidden: int, conditional: bool) -> None:
        super().__init__()
        self.conditional = conditional
        inputs = embedding_size * classes if conditional else embedding_size
        self.layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, z: Tensor, f: nn.Module) -> Tensor:
        if self.conditional:
            z = (f(z.detach()).softmax(1).unsqueeze(2) * z.unsqueeze(1)).flatten(1)
        scores: Tensor = self.layers(z)
        return scores.float()


class ADA(Adaptation):
    conditional = False

    def __init__(self, model: Network, domains: Domains, settings: AdaptSettings, backend: Backend, seed: int) -> None:
        super().__init__(model, domains, settings, backend, seed)
        # g* never changes, so its outputs stand in for it.
        self.pretrained_embeddings = infer(model.extractor, self.source.clips)
        backend.allow_any_length(self.pretrained_embeddings)
        model.classifier.requires_grad_(False).eval()
        self.critic = backend.build(
            lambda: Critic(model.embedding_size, model.classes, settings.critic_hidden, self.conditional),
            seed,
            "critic",
        )
        self.critic_optimiser = Optimiser("rmsprop", self.critic.parameters(), settings.lr, backend, settings.clip)
        self.extractor_optimiser = Optimiser("rmsprop", model.extractor.parameters(), settings.lr, backend)
        self.source_weight = torch.tensor(settings.source_weight, device=backend.device)
        self.steps = {"critic_loss": self.critic_step, "extractor_loss": self.extractor_step}
        self.modules, self.optimisers = [model, self.critic], [self.critic_optimiser, self.extractor_optimiser]

    def critic_loss(self) -> Tensor:
        """mean h(φ(g*(x_s))) − mean h(φ(g(x_t)))"""
        g, f, h = self.model.extractor, self.model.classifier, self.critic
        index, x_source, x_target = self.batches()
        with torch.no_grad():
            # The source clips pass through g too: batch norm mixes the domains at every iteration.
            _, z_target = g(torch.cat([x_source, x_target])).chunk(2)
        z_pretrained = self.pretrained_embeddings.index_select(0, index)
        source_scores, target_scores = h(torch.cat([z_pretrained, z_target]), f).chunk(2)
        loss: Tensor = source_scores.mean() - target_scores.mean()
        return loss

    def extractor_loss(self) -> Tensor:
        """mean h(φ(g(x_t))) + CE(f(g(x_s)), y_s)"""
        g, f, h = self.model.extractor, self.model.classifier, self.critic
        index, x_source, x_target = self.batches()
        z_source, z_target = g(torch.cat([x_source, x_target])).chunk(2)
        adversarial: Tensor = h(z_target, f).mean()
        y = self.source.labels.index_select(0, index)
        return adversarial + self.source_weight * functional.cross_entropy(f(z_source), y)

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


class CADA(ADA):
    conditional = True
