from torch import nn
from torch.nn import functional


class SmallNet(nn.Module):
    def __init__(self, bands, frames, classes, channels=16):
        super().__init__()
        self.extractor = nn.Sequential(
            nn.Conv2d(1, channels, 5, stride=3),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.AvgPool2d((2, (frames - 5) // 3 + 1)),
            nn.Flatten(),
            nn.LazyLinear(32),
            nn.ReLU(),
        )
        self.classifier = nn.Sequential(nn.Dropout(0.1), nn.Linear(32, classes))


class MeanAlignment(nn.Module):
    """Cross-entropy, plus the distance between the two domains' mean embeddings."""

    def __init__(self, embedding_size, classes, weight=1.0):
        super().__init__()
        self.weight = weight

    def forward(self, z_source, z_target, logits_source, logits_target, y_source, progress):
        gap = (z_source.mean(0) - z_target.mean(0)).square().mean()
        return functional.cross_entropy(logits_source, y_source) + self.weight * progress * gap
