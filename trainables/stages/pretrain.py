"""The pretrain stage."""

from asc.augment.base import PretrainingClips
from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.supervised import Pretraining
from asc.models.weights import transfer
from trainables.specs import PretrainSpec
from trainables.stages.inputs import Inputs, Make, Start


def pretraining(inputs: Inputs, spec: PretrainSpec) -> Make:
    index, source, validation = inputs.index, inputs.source(), inputs.validation()
    copies = inputs.clips({index.source: index.copy_rows})
    clips = PretrainingClips(source.clips, spec.features, len(index.classes), index.pairs, index.other_devices, copies)
    augmentations = [choice.plugin.build(clips) for choice in spec.augmentations]

    def make(start: Start, seed: int, backend: Backend) -> Training:
        model = inputs.fresh_model(seed)
        if spec.checkpoint:
            transfer(model, start.weights)
        return Pretraining(model, source, validation, spec.pretrain, backend, seed, augmentations)

    return make
