"""The embeddings of a trained network, for a notebook. They are not stored."""

import numpy as np
import torch
from numpy.typing import NDArray

from asc.models.weights import in_format
from trainables.specs import EvaluateSpec
from trainables.stages.inputs import Inputs
from trainables.store.folders import Store
from trainables.store.indices import EvaluationIndex
from trainables.work import Pack


def embed_test_clips(store: Store, dataset: str, spec: EvaluateSpec, training: str, seed: int) -> NDArray[np.float32]:
    """Returns clips × embedding size. `training` is the key of the stage that has the weights."""
    pack = Pack(store=str(store.root), dataset=dataset, spec=spec, members=[], threads=torch.get_num_threads())
    inputs, rows = Inputs(pack, "fp32"), EvaluationIndex.load(store.dataset(dataset)).rows
    model, weights = inputs.fresh_model(seed), inputs.stored(training)
    assert weights is not None
    return inputs.run(model, in_format(weights, spec.weights), rows, lambda x: model.outputs(x)[0]).numpy()
