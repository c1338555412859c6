"""Whether a dataset has the clips that a stage needs. Each message names the setting to change."""

from dataclasses import dataclass

from asc.errors import InputError
from asc.evaluation.rules import SelectionRule
from asc.plugins import Choice
from asc.schedules import SupervisedSettings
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

LABELLED_CLIPS = {"devices": "source", "pretraining": "pretraining"}


@dataclass(frozen=True)
class Sizes:
    """What a dataset offers to a stage."""

    labelled: int
    unlabelled: int
    validation: int
    held_out: int
    """The targets' validation clips."""
    held_out_has_labels: bool
    labelled_target: int
    """The target training clips whose labels an upper bound can read."""
    labelled_are: str
    """What a message calls the labelled clips."""
    has_pairs: bool
    main_device: str
    unseen: list[str]

    @staticmethod
    def of(dataset: Dataset) -> "Sizes":
        split = dataset.split
        return Sizes(
            labelled=len(dataset.labelled),
            unlabelled=sum(len(split.train[device]) for device in split.seen_targets),
            validation=len(split.validation[split.source]),
            held_out=sum(map(len, split.held_out.values())),
            held_out_has_labels=not set(split.classes).isdisjoint(split.oracle.values()),
            labelled_target=sum(label in split.classes for label in dataset.target_labels),
            labelled_are=LABELLED_CLIPS.get(dataset.request.role, "labelled"),
            has_pairs=bool(dataset.pairs),
            main_device=dataset.main_device,
            unseen=split.unseen,
        )


def check_sizes(spec: Spec, sizes: Sizes) -> None:
    labelled, unlabelled = sizes.labelled, sizes.unlabelled
    adapts_to_target = isinstance(spec, AdaptSpec) and spec.method.plugin_class.reads_target
    if not unlabelled and (spec.treatment.uses_statistics or adapts_to_target):
        raise InputError(
            f"No target device ({', '.join(sizes.unseen)}) has training clips, which normalization and adaptation need."
        )
    match spec:
        case PretrainSpec():
            _fits("pretrain.batch", spec.pretrain.batch, labelled, sizes.labelled_are)
            _warms_up("pretrain", spec.pretrain, labelled)
            if spec.pretrain.needs_validation and not sizes.validation:
                raise InputError("data.holdout leaves no source clip to validate on. Raise it.")
            for augmentation in spec.augmentations:
                if augmentation.plugin_class.needs_parallel_clips and not sizes.has_pairs:
                    raise InputError(
                        f"augment.{augmentation.name} needs parallel clips: one sound on device {sizes.main_device} "
                        f"and on another. The corpus has none, so set augment.{augmentation.name} to false."
                    )
        case AdaptSpec():
            _check_adaptation(spec, sizes)
        case FinetuneSpec():
            _fits("finetune.batch", spec.finetune.batch, labelled, "labelled")
            _warms_up("finetune", spec.finetune, labelled)
            _fits("consistency.ratio × finetune.batch", spec.unlabelled_batch, unlabelled, "unlabelled")
        case PseudoLabelSpec() if not unlabelled:
            raise InputError(
                "No training clip is unlabelled, so none can be pseudo-labelled. Set semi_supervised to none."
            )
        case ValidateSpec():
            _check_rule("search.objective", spec.rule, sizes)
        case EvaluateSpec() if spec.rule:
            _check_rule("selection", spec.rule, sizes)


def _fits(setting: str, batch: int, clips: int, kind: str) -> None:
    if batch > clips:
        raise InputError(f"{setting} is {batch}, but there are only {clips} {kind} training clips.")


def _warms_up(section: str, settings: SupervisedSettings, clips: int) -> None:
    if settings.warmup_steps > (steps := clips // settings.batch * settings.epochs):
        raise InputError(
            f"{section}.warmup_steps is {settings.warmup_steps:,}, but {clips:,} clips give only {steps:,} steps, "
            f"so the rate would never reach {section}.lr. Lower it."
        )


def _check_adaptation(spec: AdaptSpec, sizes: Sizes) -> None:
    source = sizes.labelled
    if spec.method.plugin_class.reads_target_labels and sizes.labelled_target < spec.unlabelled_batch:
        raise InputError(
            f"adaptation {spec.adaptation} trains on the targets' labels, in batches of {spec.unlabelled_batch}. Only "
            f"{sizes.labelled_target} target training clips have one."
        )
    if spec.on_validation and sizes.held_out < 2:
        raise InputError(
            f"A search tunes {spec.adaptation} on target validation clips, and there are {sizes.held_out}. Raise "
            "data.holdout."
        )
    if spec.schedule:
        _fits("adapt.batch", spec.schedule.batch, source, "source")
        _fits("adapt.batch", spec.unlabelled_batch, sizes.unlabelled, "target")
    if problem := spec.method.plugin.clips_problem(source):
        raise InputError(problem)


def _check_rule(setting: str, rule: Choice[SelectionRule], sizes: Sizes) -> None:
    on_target = rule.plugin_class.on_target
    clips = sizes.held_out if on_target else sizes.validation
    if clips < 2:
        domain = "target" if on_target else "source"
        raise InputError(
            f"{setting} {rule.name} needs {domain} validation clips, and there are {clips}. Raise data.holdout."
        )
    if rule.plugin_class.is_oracle() and not sizes.held_out_has_labels:
        raise InputError(f"{setting} {rule.name} needs the labels of target validation clips, and they have none.")
