"""Turns a study's `splits` into axes of its grid."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asc.data.corpus import Corpus, Role
from asc.data.splits.folds import cities_of
from asc.errors import InputError
from asc.schema import typed
from asc.settings import ColumnSettings
from sweeps.config.cells import Flat
from sweeps.config.header import Header
from sweeps.config.user_files import UserFiles
from sweeps.config.validation import validate
from sweeps.recipes.registry import RECIPES

Axes = dict[str, list[Any]]


def split_axes(header: Header, fixed: Flat, axes: Axes, data: Path | None, files: UserFiles) -> Axes:
    """Returns the axes that run through the splits, and sets in `fixed` what those need beside them.

    If the study gives one of these settings itself, only those splits are run.
    """
    if not (splits := header.splits):
        return {}
    role = RECIPES[header.recipe].data_role
    needed: Flat = {}
    values: dict[str, Callable[[], list[Any]]] = {}
    if splits.repeats:
        if "data.split_seed" in axes:
            raise InputError("splits.repeats and the axis data.split_seed both draw splits. Leave one out.")
        first, repeats = typed(fixed.pop("data.split_seed", 0)), splits.repeats
        values["data.split_seed"] = lambda: list(range(first, first + repeats)) if isinstance(first, int) else [first]
    if folds := splits.folds:
        needed["data.folds"], values["data.fold"] = str(folds), lambda: list(range(1, folds + 1))
    if splits.leave_out == "city":
        needed |= {"data.split": "city"} if role == "scenes" else {}
        values["data.test_cities"] = lambda: _several("city", _tested_cities(_corpus(fixed, axes, data, files, role)))
    if splits.leave_out == "device":
        if role == "scenes":
            raise InputError("splits.leave_out is device, and the semi-supervised recipe tells no devices apart.")
        generated = header.synthetic and not data and "data.corpus" not in fixed
        values["data.left_out_device"] = lambda: _several(
            "device", _generated_devices() if generated else _devices(_corpus(fixed, axes, data, files, role))
        )
    for name, value in needed.items():
        if name in axes or str(fixed.setdefault(name, value)).casefold() != value:
            raise InputError(f"splits sets {name} to {value}, and the study gives it another value. Leave one out.")
    return {name: axes.get(name) or ([fixed[name]] if name in fixed else every()) for name, every in values.items()}


def _corpus(fixed: Flat, axes: Axes, data: Path | None, files: UserFiles, role: Role) -> Corpus:
    from asc.data.sources import Source
    from sweeps.progress import Display

    path = files.corpus(str(fixed["data.corpus"])) if "data.corpus" in fixed else data
    if path is None or "data.corpus" in axes:
        raise InputError("splits.leave_out goes through the devices or the cities of one corpus. Name it with --data.")
    given = {name: fixed[f"data.{name}"] for name in ColumnSettings.model_fields if f"data.{name}" in fixed}
    columns = validate(ColumnSettings, given, "data.")
    return Source(path, Display(quiet=True).track, role, columns).as_listed


def _tested_cities(corpus: Corpus) -> list[str]:
    return cities_of([clip for clip in corpus.test if clip.label is not None] or corpus.train)


def _devices(corpus: Corpus) -> list[str]:
    """Lists the devices that can be both trained on and tested."""
    tested = {clip.device for clip in corpus.test or corpus.train if clip.label is not None}
    return sorted(tested & {clip.device for clip in corpus.train})


def _generated_devices() -> list[str]:
    from asc.data.synthetic import DEVICES

    return list(DEVICES)


def _several(kind: str, names: list[str]) -> list[str]:
    if len(names) < 2:
        raise InputError(
            f"splits.leave_out is {kind}, which needs at least two with training and test clips. The corpus has "
            f"{'only ' + names[0] if names else 'none'}."
        )
    return names
