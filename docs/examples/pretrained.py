import torch
from torch import nn


def backbone():
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
    )


class Net(nn.Module):
    """An ordinary network: it starts from outside weights, prepares its input, and ends in a convolution."""

    # The features that the weights were trained on.
    mel_settings = {"sample_rate": 16_000, "fft": 512, "hop": 160, "bands": 40, "window": "hann"}  # noqa: RUF012

    def __init__(self, classes, weights):
        super().__init__()
        self.backbone, self.head = backbone(), nn.Conv2d(16, classes, (8, 1))
        self.backbone.load_state_dict(torch.load(weights, weights_only=True))

    def forward(self, x):
        x = x - x.mean((2, 3), keepdim=True)
        return self.head(self.backbone(x)).mean((2, 3))


if __name__ == "__main__":
    # These random weights stand in for a file that you would download.
    torch.save(backbone().state_dict(), "backbone.pt")
