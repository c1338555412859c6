"""How many seeds a GPU trains at once."""

import gc
from collections.abc import Callable

import torch

from asc.engine.lanes import Lane
from asc.engine.memory import free_bytes
from asc.engine.training import Training
from asc.evaluation.inference import BATCH, infer
from asc.features.clips import Clips

# Short of memory, cuDNN silently takes another algorithm, and a seed's bits would depend on its pack.
SPARE_BYTES = 1_000_000_000


class MemoryBudget:
    """Admits seeds while there is room for another, and for what the admitted ones will need later."""

    def __init__(self, share: float, make_eager: Callable[[], Training], clips: Clips) -> None:
        self._share = share
        self._set_aside = SPARE_BYTES + self._working_bytes(make_eager(), clips)
        gc.collect()
        self._free = free_bytes(share)

    def has_room_after(self, admitted: Lane) -> bool:
        # A seed may come to keep a copy of its best weights.
        self._set_aside += sum(tensor.nbytes for tensor in admitted.training.model.state_dict().values())
        before, self._free = self._free, free_bytes(self._share)
        return self._free - self._set_aside >= before - self._free

    def _working_bytes(self, training: Training, clips: Clips) -> int:
        """Measures what the seeds take in turns: the memory of inference, and of a step that is not captured."""
        lane = Lane(training)
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved()
        for name in lane.steps:
            lane.run_step(name)
            training.rewind()
        with lane.between_steps():
            infer(training.model, clips.subset(clips.rows.new_zeros(BATCH["cuda"])))
        return torch.cuda.memory_reserved() - before
