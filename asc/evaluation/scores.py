"""Accuracy over clips, by test domain."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray


class Score(TypedDict):
    domain: str
    n: int
    accuracy: float
    macro_accuracy: float
    log_loss: float


def domains(devices: Sequence[str], source: str, pools: Mapping[str, Sequence[str]]) -> dict[str, NDArray[np.bool_]]:
    """Says which clips each domain holds: first each pool, or else the source and the targets, and then each device."""
    names = np.array(devices)
    pooled = {name: np.isin(names, members) for name, members in pools.items()}
    masks = pooled or {"source": names == source, "target": names != source}
    if len(set(devices)) > 1 or not pools:
        masks |= {name: names == name for name in dict.fromkeys(devices)}
    return {name: mask for name, mask in masks.items() if mask.any()}


def score(probabilities: NDArray[np.float32], labels: NDArray[np.int64], domain: str) -> Score:
    """A tie shares its credit, so a model that cannot tell the classes apart scores chance level exactly."""
    true = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    top = probabilities.max(axis=1)
    credit = (true == top) / (probabilities == top[:, None]).sum(axis=1)
    return Score(
        domain=domain,
        n=len(labels),
        accuracy=float(100 * credit.mean()),
        macro_accuracy=float(100 * np.mean([credit[labels == label].mean() for label in np.unique(labels)])),
        # Floored, so that one confident miss is not infinite.
        log_loss=float(-np.log(np.maximum(true, 1e-15)).mean()),
    )
