"""What every method may assume of a network."""

from torch import Tensor, nn


class Network(nn.Module):
    """An extractor g from clips × 1 × bands × frames to embeddings, and a classifier f from those to logits."""

    extractor: nn.Module
    classifier: nn.Module
    classes: int
    embedding_size: int
    mask_shape: tuple[int, ...] = (0,)
    """Of the dropout mask that `forward` takes for each clip in training."""
    keep_rate = 1.0
    draws_randomly = False
    """Whether it uses torch's default generator, as `nn.Dropout` does."""

    def classify(self, z: Tensor, keep: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(z)
        return logits

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        return self.classify(self.extractor(x), keep)
