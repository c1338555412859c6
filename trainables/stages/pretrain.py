"""The pretrain stage, and the specialize stage that fine-tunes its network for each device."""

from asc.augment.base import Augmentation, PretrainingClips
from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.features.clips import LabelledClips
from asc.methods.distillation import Distilling
from asc.methods.per_device import DeviceFinetuning
from asc.methods.supervised import Pretraining
from asc.models.weights import transfer
from trainables.specs import LabelledSpec, PretrainSpec, SpecializeSpec
from trainables.stages.inputs import Inputs, Make, Start


def pretraining(inputs: Inputs, spec: PretrainSpec) -> Make:
    source, validation = inputs.source(), inputs.validation()
    augmentations = _augmentations(inputs, spec, source)

    def make(start: Start, seed: int, backend: Backend) -> Training:
        model = inputs.fresh_model(seed)
        if spec.checkpoint:
            transfer(model, start.weights)
        arguments = (model, source, validation, spec.pretrain, backend, seed, augmentations)
        if not spec.distill:
            return Pretraining(*arguments)
        assert inputs.teacher_logits is not None
        return Distilling(*arguments, spec.distill, inputs.teacher_logits)

    return make


def specializing(inputs: Inputs, spec: SpecializeSpec) -> Make:
    source = inputs.source()
    augmentations = _augmentations(inputs, spec, source)

    def make(start: Start, seed: int, backend: Backend) -> Training:
        model = inputs.fresh_model(seed)
        model.load_state_dict(start.weights)
        return DeviceFinetuning(model, source, inputs.index.device_places, spec.pretrain, backend, seed, augmentations)

    return make


def _augmentations(inputs: Inputs, spec: LabelledSpec, source: LabelledClips) -> list[Augmentation]:
    index = inputs.index
    copies = inputs.clips({index.source: index.copy_rows})
    clips = PretrainingClips(source.clips, spec.features, len(index.classes), index.pairs, index.other_devices, copies)
    return [choice.plugin.build(clips) for choice in spec.augmentations]
