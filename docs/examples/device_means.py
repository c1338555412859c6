import torch
from torch import nn
from torch.nn import functional


class DeviceMeans(nn.Module):
    """Pulls each target device's mean embedding towards the source's, and logs how far apart they are."""

    def __init__(self, devices, weight=1.0):
        super().__init__()
        self.devices, self.weight = devices, weight

    def forward(self, z_source, z_target, logits_source, y_source, device_ids_target):
        targets = torch.arange(1, self.devices, device=z_target.device)
        members = (targets[:, None] == device_ids_target).float()
        clips = members.sum(1, keepdim=True)
        distances = (members @ z_target / clips.clamp_min(1) - z_source.mean(0)).square()
        gap = (distances * (clips > 0)).mean()
        return {
            "loss": functional.cross_entropy(logits_source, y_source) + self.weight * gap,
            "gap": gap,
            "batch_accuracy": (logits_source.argmax(1) == y_source).float().mean(),
        }
