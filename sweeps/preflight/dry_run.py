"""Tries the stages that have a user's code or checkpoint, so that a mistake is reported once and before any work."""

import contextlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from asc.digest import digest
from asc.errors import InputError
from asc.usercode import describe_error
from sweeps.config.user_files import UserFiles
from sweeps.graph import Template
from sweeps.preflight.capacity import require_few_enough
from trainables.specs import Spec
from trainables.store.folders import Store
from trainables.store.scratch import scratch_store
from trainables.work import Member

SMALL_BATCH = 2


def dry_run(templates: Iterable[Template], files: UserFiles, store: Store | None = None) -> None:
    """`store` already holds the copies of the user's files. Without one, they are copied for the dry run alone."""
    doubtful = [template for template in templates if template.spec.users_choices or template.spec.checkpoint]
    if not doubtful:
        return
    # A worker has a working folder of its own too, so a relative path that no setting names must fail here.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        scratch = scratch_store(Path(folder), store) if store else Store(Path(folder))
        if not store:
            files.copy_into(scratch)
        try:
            for template in doubtful:
                _tried(template, scratch)
        finally:
            files.provide()


def _tried(template: Template, store: Store) -> str:
    """Tries a stage and those before it, unless their like were tried, and returns its key in the scratch store."""
    spec, classes = template.spec, template.classes
    parent = _tried(template.parent, store) if template.parent else None
    small = _in_fp32(spec.shortened(1, SMALL_BATCH))
    member = Member(key=digest(without_rates(small), classes, parent), seed=0, parent=parent)
    if not store.stage(member.key).exists():
        try:
            _try(small, member, classes, store)
        except InputError:
            # A loss may need a batch of its real size.
            _try(_in_fp32(spec.shortened(1)), member, classes, store)
    return member.key


def _try(spec: Spec, member: Member, classes: int, store: Store) -> None:
    from asc.models.size import count_parameters
    from trainables.trial_run import try_stage

    try:
        if spec.model_code and not member.parent:
            require_few_enough(spec, count_parameters(spec.blueprint.build(spec.features, classes)))
        try_stage(store, spec, member, classes)
    except (Exception, SystemExit) as error:
        suspects = [choice.name for choice in spec.users_choices]
        if spec.checkpoint:
            suspects.append(f"{spec.kind}.checkpoint, which must be a safetensors file")
        raise InputError(
            f"The {spec.kind} stage does not work with {' and '.join(dict.fromkeys(suspects)) or 'these settings'}:",
            [describe_error(error)],
        ) from error


def _in_fp32(spec: Spec) -> Spec:
    """Emulated on a CPU, bf16 would be slow."""
    return spec.model_copy(update={"precision": "fp32"}) if "precision" in type(spec).model_fields else spec


def without_rates(spec: Spec) -> object:
    """Returns a value that is equal for stages that differ only in their learning rate."""
    return spec.model_dump(mode="json", exclude={str(spec.kind): {"lr"}})
