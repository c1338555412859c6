"""MMD with five Gaussian kernels: Long, Cao, Wang and Jordan, "Learning Transferable Features with Deep Adaptation
Networks", ICML 2015. The kernels are those of the authors' code. The estimate uses all pairs, where theirs is linear.
"""

import torch
from torch import Tensor

from asc.methods.adaptation.joint import Alignment, AlignmentSettings
from asc.models.network import Network

SCALES = (0.25, 0.5, 1, 2, 4)
MIN_BANDWIDTH = 1e-12


class MMD(Alignment):
    term = "kernel_distance"

    def gap(self, z_source: Tensor, z_target: Tensor, logits_target: Tensor, progress: Tensor) -> Tensor:
        z, n = torch.cat([z_source, z_target]), len(z_source)
        distances = (z[:, None] - z).square().sum(2)
        bandwidth = (distances.detach().sum() / (len(z) * (len(z) - 1))).clamp_min(MIN_BANDWIDTH)
        kernel = torch.stack([torch.exp(-distances / (scale * bandwidth)) for scale in SCALES]).sum(0)
        return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


class MMDSettings(AlignmentSettings):
    def make_loss(self, model: Network) -> MMD:
        return MMD(self.weight)
