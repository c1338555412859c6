import torch
from torch import nn
from torch.nn import functional


class SAM(nn.Module):
    """Sharpness-aware minimisation (Foret et al., ICLR 2021). It asks for no target clips, and so gets none."""

    def __init__(self, network, lr, radius=0.05):
        super().__init__()
        self.optimiser = torch.optim.SGD(network.parameters(), lr, momentum=0.9)
        self.radius = radius

    def training_step(self, network, x_source, y_source):
        weights = list(network.parameters())
        loss = functional.cross_entropy(network(x_source), y_source)
        gradients = torch.autograd.grad(loss, weights)
        scale = self.radius / (nn.utils.get_total_norm(gradients) + 1e-12)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.data += scale * gradient

        uphill = functional.cross_entropy(network(x_source), y_source)
        self.optimiser.zero_grad()
        uphill.backward()
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.data -= scale * gradient
        self.optimiser.step()
        return {"loss": loss, "sharpness": uphill - loss}
