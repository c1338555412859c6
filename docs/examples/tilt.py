import torch
from torch import nn


class Tilt(nn.Module):
    """Gives each clip a random gain and a random slope over its bands, as another microphone might."""

    def __init__(self, bands, strength=1.0):
        super().__init__()
        self.slope = nn.Buffer(torch.linspace(-1, 1, bands)[:, None])
        self.strength = strength

    def forward(self, x):
        gain, tilt = self.strength * torch.randn(2, len(x), 1, 1, 1, device=x.device)
        return x + gain + tilt * self.slope
