"""Starts the stage that a pack asks for."""

import gc
import socket
from collections.abc import Callable
from typing import Any

import torch

from asc.engine.hardware import gpu_problem
from asc.engine.memory import reset_peak
from trainables.node import UnfitNode
from trainables.specs import TRAININGS, Kind
from trainables.stages.evaluate import evaluate
from trainables.stages.pseudolabel import pseudolabel
from trainables.stages.teach import teach
from trainables.stages.training import train
from trainables.stages.validate import validate
from trainables.work import Pack, Work

STAGES: dict[Kind, Callable[[Pack, Any], Work]] = {
    **dict.fromkeys(TRAININGS, train),
    "pseudolabel": pseudolabel,
    "teach": teach,
    "validate": validate,
    "evaluate": evaluate,
}


def work_on(pack: Pack) -> Work:
    """Seeds are published to the store as they end."""
    torch.set_num_threads(pack.threads)
    if pack.gpus:
        # A node may have joined since the check before launch.
        if problem := gpu_problem(0):
            raise UnfitNode([f"{socket.gethostname()}: {problem}"])
        # The last pack's graphs must not be collected in the middle of this one's capture.
        gc.collect()
        reset_peak()
    return STAGES[pack.spec.kind](pack, pack.spec)
