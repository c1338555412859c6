"""The control for the joint methods: both domains pass through batch norm together, and nothing aligns them."""

from torch import Tensor, nn
from torch.nn import functional

from asc.methods.adaptation.joint import JointSettings
from asc.models.network import Network


class Control(nn.Module):
    def forward(self, logits_source: Tensor, logits_target: Tensor, y_source: Tensor) -> Tensor:
        """Asks for the target's logits only so that its clips pass through the network."""
        return functional.cross_entropy(logits_source, y_source)


class ControlSettings(JointSettings):
    def make_loss(self, model: Network) -> Control:
        return Control()
