"""Tries users' modules and checkpoints on blank clips, so that a mistake is reported once and not by every seed."""

from collections.abc import Callable, Iterable

from asc.digest import digest
from asc.errors import InputError
from asc.methods.catalogue import adaptation_entry
from asc.models.shapes import MAX_PARAMETERS
from sweeps.graph import Template
from trainables.specs import AdaptSpec, FinetuneSpec, Spec
from trainables.store.folders import WEIGHTS, Store


def needs_rehearsal(spec: Spec) -> bool:
    checkpoint = isinstance(spec, FinetuneSpec) and spec.finetune.checkpoint
    return bool(spec.model_code or checkpoint or (isinstance(spec, AdaptSpec) and spec.method_code))


def dry_run(templates: Iterable[Template], classes_of: Callable[[Template], int], store: Store) -> None:
    distinct = {}
    for template in (template for template in templates if needs_rehearsal(template.spec)):
        described = template.spec.model_dump(
            mode="json",
            include={
                "features": True,
                "model": True,
                "adaptation": True,
                "adapt": {"options"},
                "finetune": {"checkpoint"},
            },
        )
        distinct[digest(described)] = template
    for template in distinct.values():
        _rehearse(template.spec, classes_of(template), store)


def _rehearse(spec: Spec, classes: int, store: Store) -> None:
    import torch
    from safetensors.torch import load_file

    from asc.methods.adaptation.joint import joint_loss, make_method
    from asc.models.building import build_network
    from asc.models.network import batch_norms
    from asc.models.weights import transfer
    from asc.usercode import load_object

    name = spec.model.name
    try:
        model = build_network(
            spec.model, spec.features, classes, store.code(spec.model_code) if spec.model_code else None
        )
        if (parameters := sum(parameter.numel() for parameter in model.parameters())) > MAX_PARAMETERS:
            raise InputError(f"{name} has {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}.")
        if isinstance(spec, FinetuneSpec) and spec.finetune.checkpoint:
            name = "finetune.checkpoint, which must be a safetensors file,"
            transfer(model, load_file(store.imported(spec.finetune.checkpoint) / WEIGHTS))
        if isinstance(spec, AdaptSpec) and adaptation_entry(spec.adaptation).per_domain:
            norms = batch_norms(model).values()
            if not norms or not all(norm.affine and norm.track_running_stats for norm in norms):
                raise InputError(
                    f"{spec.adaptation} needs batch-norm layers with scales and running statistics, which {name} lacks."
                )
        if isinstance(spec, AdaptSpec) and spec.method_code:
            name = spec.adaptation
            method = make_method(load_object(name, store.code(spec.method_code)), model, spec.adapt)
            x, keep = torch.zeros(2, 1, spec.features.bands, spec.features.frames), torch.ones(4, *model.mask_shape)
            joint_loss(method, model, x, torch.tensor([0, 1]), x, keep, torch.tensor(0.0)).backward()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} does not work: {type(error).__name__}: {error}") from error
