"""The control for the joint methods: both domains pass through batch norm together, and nothing aligns them."""

from torch import Tensor

from asc.methods.adaptation.joint import Alignment


class Control(Alignment):
    def gap(self, z_source: Tensor, z_target: Tensor, progress: Tensor) -> Tensor:
        return z_source.new_zeros(())
