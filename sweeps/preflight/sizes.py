"""Whether a dataset has the clips that a stage needs. Each message names the setting to change."""

from asc.data.splits.protocol import Split
from asc.errors import InputError
from asc.evaluation.rules import SelectionRule
from asc.plugins import Choice
from sweeps.data.dataset import Dataset
from trainables.specs import (
    AdaptSpec,
    EvaluateSpec,
    FinetuneSpec,
    PretrainSpec,
    PseudoLabelSpec,
    Spec,
    ValidateSpec,
)


def check_sizes(spec: Spec, dataset: Dataset) -> None:
    split = dataset.split
    labelled, unlabelled = len(dataset.labelled), sum(len(split.train[device]) for device in split.seen_targets)
    adapts_to_target = isinstance(spec, AdaptSpec) and spec.method.plugin_class.reads_target
    if not unlabelled and (spec.treatment.uses_statistics or adapts_to_target):
        raise InputError(
            f"No target device ({', '.join(split.unseen)}) has training clips, which normalization and adaptation need."
        )
    match spec:
        case PretrainSpec():
            _fits("pretrain.batch", spec.pretrain.batch, labelled, "source" if split.test else "pretraining")
            if spec.pretrain.needs_validation and not split.validation[split.source]:
                raise InputError("data.holdout leaves no source clip to validate on. Raise it.")
            for augmentation in spec.augmentations:
                if augmentation.plugin_class.needs_parallel_clips and not dataset.pairs:
                    raise InputError(
                        f"augment.{augmentation.name} needs parallel clips: one sound on device {dataset.main_device} "
                        f"and on another. --pretrain-data has none, so set augment.{augmentation.name} to false."
                    )
        case AdaptSpec():
            _check_adaptation(spec, labelled, unlabelled)
        case FinetuneSpec():
            _fits("finetune.batch", spec.finetune.batch, labelled, "labelled")
            _fits("consistency.ratio × finetune.batch", spec.unlabelled_batch, unlabelled, "unlabelled")
        case PseudoLabelSpec() if not unlabelled:
            raise InputError(
                "No training clip is unlabelled, so none can be pseudo-labelled. Set semi_supervised to none."
            )
        case ValidateSpec():
            _check_rule("search.objective", spec.rule, split)
        case EvaluateSpec() if spec.rule:
            _check_rule("selection", spec.rule, split)


def _fits(setting: str, batch: int, clips: int, kind: str) -> None:
    if batch > clips:
        raise InputError(f"{setting} is {batch}, but there are only {clips} {kind} training clips.")


def _check_adaptation(spec: AdaptSpec, source: int, target: int) -> None:
    if spec.schedule:
        _fits("adapt.batch", spec.schedule.batch, source, "source")
        _fits("adapt.batch", spec.unlabelled_batch, target, "target")
    if problem := spec.method.plugin.clips_problem(source):
        raise InputError(problem)


def _check_rule(setting: str, rule: Choice[SelectionRule], split: Split) -> None:
    on_target = rule.plugin_class.on_target
    clips = sum(map(len, split.held_out.values())) if on_target else len(split.validation[split.source])
    if clips < 2:
        domain = "target" if on_target else "source"
        raise InputError(
            f"{setting} {rule.name} needs {domain} validation clips, and there are {clips}. Raise data.holdout."
        )
    if rule.plugin_class.is_oracle() and not set(split.oracle.values()) & set(split.classes):
        raise InputError(f"{setting} {rule.name} needs the labels of target validation clips, and they have none.")
