"""Refuses, before any work, a network past the limit and a run that the disk or the memory cannot hold.

The needs are lower bounds, so that nothing is refused that would have fitted.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from asc.errors import InputError
from asc.models.building import Blueprint
from asc.settings import FeatureSettings, Schedule
from sweeps.config.study import Study
from sweeps.data.dataset import Dataset
from sweeps.graph import Stage, Template, templates_of
from trainables.specs import TRAININGS, AdaptSpec, EvaluateSpec, FinetuneSpec, LabelledSpec, Spec

MAX_PARAMETERS = 500_000_000
ONE_PASS = Schedule(batch=1, epochs=1)
FLOAT_BYTES = 4
# The weights, their gradients and an optimiser's average.
COPIES_IN_TRAINING = 3
# None of our networks keeps more than this for its backward pass, per input value and at a width of 1.
MOST_BYTES_PER_VALUE = 3_000
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_within_limit(templates: Iterable[Template]) -> None:
    for template in (template for template in templates if template.spec.kind in TRAININGS):
        require_few_enough(template.spec, sum(_parameters(template.spec, template.classes)))


def require_a_cell_within_limits(study: Study, templates: Iterable[Template]) -> None:
    """Refuses a study whose own `limits` no cell meets. A search looks for candidates that do."""
    if (limits := study.header.limits) and not study.search:
        excesses = [limits.exceeded_by(template.cost) for template in templates if template.spec.kind == "evaluate"]
        if all(excesses):
            raise InputError("No cell is within the study's limits:", dict.fromkeys(map("; ".join, excesses)))


def require_few_enough(spec: Spec, parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"{spec.model['name']} would train {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. Lower "
            "model.width, model.hidden, adapt.critic_hidden or the size of a clip."
        )


def stored_bytes(stages: Sequence[Stage], dataset_of: Callable[[Template], Dataset]) -> int:
    """Counts the weights and predictions that these stages will store."""
    seeds, total = Counter(stage.template.id for stage in stages), 0
    for template in templates_of(stages):
        spec, split = template.spec, dataset_of(template).split
        values = _parameters(spec, len(split.classes))[0] if spec.kind in TRAININGS else 0
        if isinstance(spec, AdaptSpec) and spec.predict_each_epoch:
            predictions = spec.epochs
        else:
            predictions = 1 if isinstance(spec, EvaluateSpec) else 0
        values += predictions * len(split.classes) * sum(map(len, split.test.values()))
        total += seeds[template.id] * values * FLOAT_BYTES
    return total


def require_memory(stages: Sequence[Stage], dataset_of: Callable[[Template], Dataset], workers: int) -> None:
    """Checks the trainings that this machine's cores will run side by side."""
    memory, seeds = machine_memory(), Counter(stage.template.id for stage in stages)
    for template in templates_of(stages):
        spec, together = template.spec, min(workers, seeds[template.id])
        if not isinstance(spec, LabelledSpec | AdaptSpec | FinetuneSpec) or spec.model_code:
            continue
        classes, batch = (
            len(dataset_of(template).split.classes),
            spec.unlabelled_batch + (spec.schedule or ONE_PASS).batch,
        )
        each = COPIES_IN_TRAINING * FLOAT_BYTES * sum(_parameters(spec, classes))
        values = batch * spec.features.bands * spec.features.frames
        # Measuring takes seconds, so it is left out where even the upper bound fits.
        if together * (each + values * MOST_BYTES_PER_VALUE * max(1, spec.model.get("width", 1))) > memory:
            each += _activation_bytes(spec, classes, batch)
        if together * each > memory:
            fewer = ", or raise resources.cpus to train fewer seeds at once" if each <= memory else ""
            raise InputError(
                f"The {spec.kind} stage needs at least {together * each / 1e9:,.1f} GB of memory for {together} at "
                f"once, but this machine has {memory / 1e9:,.1f} GB. Lower the batch, model.width or the size of a "
                f"clip{fewer}."
            )


def machine_memory() -> int:
    import psutil

    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min([psutil.virtual_memory().total, *([int(limit)] if limit.isdecimal() else [])])


def _parameters(spec: Spec, classes: int) -> tuple[int, int]:
    """Counts the parameters of a network of ours, and those that a method adds. The dry run counts a user's."""
    if spec.model_code:
        return 0, 0
    parameters, embedding_size = _network_sizes(json.dumps(spec.model), spec.features, classes)
    added = spec.method.plugin.extra_parameters(embedding_size, classes) if isinstance(spec, AdaptSpec) else 0
    return parameters, added


@cache
def _network_sizes(model_json: str, features: FeatureSettings, classes: int) -> tuple[int, int]:
    import torch

    # On this device, tensors have a shape and take no memory.
    with torch.device("meta"):
        network = Blueprint(json.loads(model_json)).build(features, classes)
    return sum(parameter.numel() for parameter in network.parameters()), network.embedding_size


def _activation_bytes(spec: LabelledSpec | AdaptSpec | FinetuneSpec, classes: int, batch: int) -> int:
    import torch

    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor

    with torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network = spec.blueprint.build(spec.features, classes)
        clips = torch.zeros(batch, 1, spec.features.bands, spec.features.frames)
        network(clips, torch.ones(batch, *network.mask_shape, dtype=torch.bool))
    weights = {id(parameter.untyped_storage()) for parameter in network.parameters()}
    return sum(storage.nbytes() for key, storage in kept.items() if key not in weights) // (
        2 if spec.precision == "bf16" else 1
    )
