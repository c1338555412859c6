"""Finds the settings, axes and listed cells of a study that have no effect anywhere, each with the reason."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from asc.errors import InputError
from asc.schema import is_null, typed
from sweeps.config.cells import CellReader, Flat
from sweeps.config.validation import value_text
from sweeps.config.vocabulary import declared_as
from sweeps.recipes.base import Config

NO_DIFFERENCE = "every stage is the same with it and without it"


class Idle(NamedTuple):
    """Something that a study gives, and that changes nothing."""

    origin: str
    """The name under which the study gives it. That is `cells` for a listed cell and for its settings."""
    subject: str
    reason: str
    within: tuple[int, str | None] | None = None
    """If it is part of a listed cell, this is that cell's place and the setting. None stands for the whole cell."""


@dataclass
class Case:
    """One cell, with the settings that it was read from."""

    settings: Flat
    config: Config
    _fingerprint: str = field(default="", init=False)

    @property
    def fingerprint(self) -> str:
        self._fingerprint = self._fingerprint or self.config.fingerprint
        return self._fingerprint


def idle_settings(
    reader: CellReader, names: Iterable[str], cases: Sequence[Case], cell: str = "", place: int = 0
) -> Iterator[Idle]:
    """Yields the settings that have no effect on any of these cases. `cell` names any listed cell, at `place`."""
    for name in (name for name in names if name in reader.vocabulary):
        reasons = []
        for case in cases:
            if not (reason := _why_idle(reader, name, case)):
                break
            reasons.append(reason)
        else:
            yield (
                Idle("cells", f"{name} in {cell}", reasons[0], (place, name)) if cell else Idle(name, name, reasons[0])
            )


def idle_axes(reader: CellReader, axes: dict[str, list[Any]], entries: Sequence[Sequence[Case]]) -> Iterator[Idle]:
    """Yields the axes along which no cell changes. Each listed cell has a case for every point of the grid."""
    cases = list(itertools.chain(*entries))
    for axis, values in axes.items():
        if len({value_text(reader.vocabulary.value_of(axis, value)).casefold() for value in values}) == 1:
            yield from idle_settings(reader, [axis], cases)
        elif not any(_varies_along(axis, axes, entry) for entry in entries):
            reason = _stated_reason(reader, axis, cases[-1]) or _stated_reason(reader, axis, cases[0])
            yield Idle(axis, f"the axis {axis}", reason or "all its values give the same stages")


def repeated_cells(labels: Sequence[str], entries: Sequence[Sequence[Case]]) -> Iterator[Idle]:
    first_with: dict[tuple[str, ...], int] = {}
    for number, entry in enumerate(entries):
        if (first := first_with.setdefault(tuple(case.fingerprint for case in entry), number)) != number:
            yield Idle("cells", labels[number], f"it has the same stages as {labels[first]}", (number, None))


def refuse(idle: Sequence[Idle]) -> None:
    if idle:
        raise InputError(
            "These parts of the study have no effect. Change them, or leave them out:",
            (f"{part.subject}: {part.reason}" for part in idle),
        )


def _varies_along(axis: str, axes: Iterable[str], cases: Sequence[Case]) -> bool:
    lines: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        lines[repr([case.settings[other] for other in axes if other != axis])].append(case)
    return any(case.fingerprint != line[0].fingerprint for line in lines.values() for case in line)


def _why_idle(reader: CellReader, name: str, case: Case) -> str | None:
    value = reader.value(case.config, name)
    if name.startswith("augment.") and (value is False or is_null(value)):
        # What is switched off is indeed not done.
        return None
    if reason := _stated_reason(reader, name, case):
        return reason
    try:
        without = reader.read({other: given for other, given in case.settings.items() if other != name})
    except InputError:
        return None
    # A setting may spell out its default.
    if reader.value(without, name) == value or without.fingerprint != case.fingerprint:
        return None
    return NO_DIFFERENCE


def _stated_reason(reader: CellReader, name: str, case: Case) -> str | None:
    config = case.config
    if reason := config.why_unused(name):
        return reason
    if name in config.plugins.unused and config.plugins.unused[name] != {}:
        owners = " or ".join(reader.vocabulary.owners[declared_as(name)])
        return f"it is a setting of {owners}, which is not in use"
    stated = config.network.plugin_class.mel_settings
    if name.startswith("features.") and (feature := name.partition(".")[2]) in stated:
        given = value_text(typed(case.settings.get(name, stated[feature])))
        if given.casefold() != value_text(stated[feature]).casefold():
            return f"{config.network.name} states its own, {stated[feature]}"
    return None
