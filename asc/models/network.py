"""What every method may assume of a network."""

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """An extractor g from clips × 1 × bands × frames to embeddings, and a classifier f from those to logits."""

    extractor: nn.Module
    classifier: nn.Module
    classes: int
    embedding_size: int
    head = "classifier."
    """Starts the names of the weights that belong to one set of classes."""
    mask_shape: tuple[int, ...] = (0,)
    """Of the dropout mask that `forward` takes for each clip in training."""
    keep_rate = 1.0
    draws_randomly = False
    """Whether it uses torch's default generator, as `nn.Dropout` does."""

    def outputs(
        self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Embeddings and logits. `visible` is false where SpecAugment hides the input."""
        z = self.extractor(hide(x, visible))
        return z, self.classifier(z)

    def forward(self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        return self.outputs(x, dropout_mask, visible)[1]


def hide(x: Tensor, visible: Tensor | None) -> Tensor:
    """With each channel's mean, which is the usual zero for a standardised clip."""
    return x if visible is None else torch.where(visible, x, x.mean((2, 3), keepdim=True))


def batch_norms(module: nn.Module) -> dict[str, nn.modules.batchnorm._BatchNorm]:
    return {name: part for name, part in module.named_modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)}
