import copy

from torch import nn
from torch.nn import functional


class SelfTraining(nn.Module):
    """The network learns the target classes that its own moving average is sure of. That average is the result."""

    def __init__(self, network, decay=0.9, threshold=0.9):
        super().__init__()
        self.kept_network = copy.deepcopy(network).requires_grad_(False).eval()
        self.decay, self.threshold = decay, threshold

    def forward(self, x_target, logits_source, logits_target, y_source):
        confidence, guess = self.kept_network(x_target).softmax(1).max(1)
        sure = (confidence >= self.threshold).float()
        taught = (functional.cross_entropy(logits_target, guess, reduction="none") * sure).mean()
        return {"loss": functional.cross_entropy(logits_source, y_source) + taught, "share_sure": sure.mean()}

    def after_step(self, network):
        for average, weights in zip(self.kept_network.parameters(), network.parameters(), strict=True):
            average.lerp_(weights, 1 - self.decay)
        for statistic, latest in zip(self.kept_network.buffers(), network.buffers(), strict=True):
            statistic.copy_(latest)
