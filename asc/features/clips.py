"""Sets of clips on the training hardware. Each is a view of the one feature array, transformed batch by batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asc.normalization.base import Array


def treated(raw: Tensor, affine: Tensor) -> Tensor:
    """Turns log-mels into a network's input. It overwrites `raw`. `affine` is clips × 3 × bands, or 1 × 3 × bands."""
    centre, scale, offset = affine.unsqueeze(-1).unbind(1)
    return torch.addcmul(offset, raw.sub_(centre), scale).unsqueeze(1)


@dataclass(frozen=True)
class Clips:
    """Unlabelled clips: target labels have no field here through which to reach training."""

    features: Tensor
    rows: Tensor
    affine: Tensor

    @staticmethod
    def select(features: Tensor, rows: Mapping[str, Sequence[int]], affine_of: Callable[[str], Array]) -> "Clips":
        """`affine_of` gives a device's transform."""
        per_device = torch.from_numpy(np.array([affine_of(device) for device in rows], dtype=np.float32))
        joined = torch.tensor([row for some in rows.values() for row in some], dtype=torch.long, device=features.device)
        if len(rows) == 1 and features.device.type == "cpu":
            # A copy for each clip would grow with the corpus, in every worker.
            return Clips(features, joined, per_device.expand(len(joined), -1, -1))
        per_clip = per_device.repeat_interleave(torch.tensor([len(some) for some in rows.values()]), dim=0)
        return Clips(features, joined, per_clip.to(features.device))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.features, self.rows, self.affine

    def batch(self, index: Tensor) -> Tensor:
        """Clips × 1 × bands × frames."""
        raw = self.features.index_select(0, self.rows.index_select(0, index))
        return treated(raw, self.affine.index_select(0, index))

    def subset(self, index: Tensor) -> "Clips":
        return Clips(self.features, self.rows[index], self.affine[index])

    def __add__(self, other: "Clips") -> "Clips":
        return Clips(self.features, torch.cat([self.rows, other.rows]), torch.cat([self.affine, other.affine]))

    def in_order(self, size: int) -> Iterator[Tensor]:
        return map(self.batch, torch.arange(len(self), device=self.rows.device).split(size))


@dataclass(frozen=True)
class LabelledClips:
    clips: Clips
    labels: Tensor

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return *self.clips.tensors, self.labels

    def batch(self, index: Tensor) -> tuple[Tensor, Tensor]:
        return self.clips.batch(index), self.labels.index_select(0, index)
