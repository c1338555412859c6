"""What adaptation could reach: the control's training, with the target clips' labels as well."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.methods.adaptation.joint import JointSettings
from asc.models.network import Network


class BothLabelled(nn.Module):
    def forward(self, logits_source: Tensor, logits_target: Tensor, y_source: Tensor, y_target: Tensor) -> Tensor:
        return functional.cross_entropy(torch.cat([logits_source, logits_target]), torch.cat([y_source, y_target]))


class UpperBoundSettings(JointSettings):
    reads_target_labels = True

    def make_loss(self, model: Network) -> BothLabelled:
        return BothLabelled()
