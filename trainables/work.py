"""Starts the stage that a pack asks for."""

import gc

import torch

from trainables.adapt import adapt
from trainables.evaluate import evaluate
from trainables.pretrain import pretrain
from trainables.stages import AdaptSpec, EvaluateSpec, Pack, PretrainSpec, Work


def work_on(pack: Pack) -> Work:
    """Seeds are published to the store as they end."""
    torch.set_num_threads(pack.threads)
    if pack.gpu:
        # The last pack's graphs must not be collected in the middle of this one's capture.
        gc.collect()
    match pack.spec:
        case PretrainSpec() as spec:
            return pretrain(pack, spec)
        case AdaptSpec() as spec:
            return adapt(pack, spec)
        case EvaluateSpec() as spec:
            return evaluate(pack, spec)
