"""Whether a dataset has the clips that a stage needs. Each message names the setting to change."""

from asc.data.splits.protocol import Split
from asc.errors import InputError
from asc.methods.catalogue import CONSISTENCY, adaptation_entry
from sweeps.data.dataset import Dataset
from trainables.specs import (
    VALIDATION_PARTS,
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
    if not unlabelled and (spec.treatment.normalization != "none" or isinstance(spec, AdaptSpec)):
        raise InputError(
            f"No target device ({', '.join(split.unseen)}) has training clips, which normalization and adaptation need."
        )
    match spec:
        case PretrainSpec():
            _fits("pretrain.batch", spec.pretrain.batch, labelled, "source" if split.test else "pretraining")
            if spec.pretrain.needs_validation and not split.validation[split.source]:
                raise InputError("data.holdout leaves no source clip to validate on. Raise it.")
            if spec.augment.modulation and not dataset.pairs:
                raise InputError(
                    f"augment.modulation needs parallel clips: one sound on device {dataset.main_device} and on "
                    "another. --pretrain-data has none, so set augment.modulation to false."
                )
        case AdaptSpec():
            _check_adaptation(spec, labelled, unlabelled)
        case FinetuneSpec():
            _fits("finetune.batch", spec.finetune.batch, labelled, "labelled")
            if spec.method in CONSISTENCY:
                needed = spec.consistency.ratio * spec.finetune.batch
                _fits("consistency.ratio × finetune.batch", needed, unlabelled, "unlabelled")
        case PseudoLabelSpec() if not unlabelled:
            raise InputError(
                "No training clip is unlabelled, so none can be pseudo-labelled. Set semi_supervised to none."
            )
        case ValidateSpec():
            _check_rule("search.objective", spec.objective, split)
        case EvaluateSpec() if spec.selection not in (None, "last"):
            _check_rule("selection", str(spec.selection), split)


def _fits(setting: str, batch: int, clips: int, kind: str) -> None:
    if batch > clips:
        raise InputError(f"{setting} is {batch}, but there are only {clips} {kind} training clips.")


def _check_adaptation(spec: AdaptSpec, source: int, target: int) -> None:
    entry, settings = adaptation_entry(spec.adaptation), spec.adapt
    if not entry.per_domain:
        _fits("adapt.batch", settings.batch, source, "source")
        _fits("adapt.batch", settings.batch, target, "target")
    iterations = source // settings.batch * settings.epochs
    if "warmup" in entry.settings and iterations <= settings.warmup + settings.critic_steps:
        raise InputError(
            f"adapt.epochs gives {iterations} iterations, which end before the extractor's first update (adapt.warmup "
            f"is {settings.warmup}), so nothing would be adapted. Lower adapt.warmup or raise adapt.epochs."
        )


def _check_rule(setting: str, rule: str, split: Split) -> None:
    on_target = rule in VALIDATION_PARTS
    clips = sum(map(len, split.held_out.values())) if on_target else len(split.validation[split.source])
    if clips < 2:
        domain = "target" if on_target else "source"
        raise InputError(
            f"{setting} {rule} needs {domain} validation clips, and there are {clips}. Raise data.holdout."
        )
    if rule == "oracle" and not set(split.oracle.values()) & set(split.classes):
        raise InputError(f"{setting} oracle needs the labels of target validation clips, and they have none.")
