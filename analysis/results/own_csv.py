"""Rebuilds a study's design from its `results.csv`, so that the file alone gives its folder's labels and families."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from analysis.results.design import ADAPTATIONS, LEGEND, METHOD_VALUES, NORMALIZATIONS, PHASE, Cell, Design, Method

MARK = re.compile(rf" \[({'|'.join(LEGEND)})\]")


@dataclass(frozen=True)
class Row:
    """What `results.csv` says of one cell."""

    axes: dict[str, str]
    label: str
    idle_axes: Sequence[str]
    """Any other value of these axes gives the same cell."""
    control: str
    """The label of the cell's control. It is empty if there is none."""


def design_of(name: str, seeds: list[int], rows: Sequence[Row]) -> Design | None:
    """Returns None if the labels do not follow from the axes, as after an edit."""
    design, places = _without_controls(name, seeds, rows), {row.label: place for place, row in enumerate(rows)}
    for cell, row in zip(design.cells if design else (), rows, strict=False):
        cell.control = places.get(row.control)
    return design


def _without_controls(name: str, seeds: list[int], rows: Sequence[Row]) -> Design | None:
    phased, aliases = PHASE in rows[0].axes, list(_aliases(rows))
    for fixed in [] if phased else _fixed_method_settings(rows):
        cells = list(itertools.takewhile(bool, (_by_method(*cell, fixed) for cell in zip(rows, aliases, strict=True))))
        if len(cells) == len(rows):
            return Design(name=name, seeds=seeds, cells=[cell for cell in cells if cell])
    named = [_by_name(*cell, phased) for cell in zip(rows, aliases, strict=True)]
    if [cell.label for cell in named] != [row.label for row in rows] or len({row.label for row in rows}) < len(rows):
        return None
    metric = "macro_accuracy" if phased else "accuracy"
    return Design(name=name, seeds=seeds, cells=named, listed=not phased, phased=phased, metric=metric)


def _aliases(rows: Sequence[Row]) -> Iterator[list[dict[str, str]]]:
    values = {axis: list(dict.fromkeys(row.axes[axis] for row in rows)) for axis in rows[0].axes}
    taken = {tuple(row.axes.values()) for row in rows}
    for row in rows:
        choices = [values[axis] if axis in row.idle_axes else [value] for axis, value in row.axes.items()]
        others = (own for own in itertools.product(*choices) if own not in taken)
        yield [row.axes, *(dict(zip(row.axes, own, strict=True)) for own in others)]


def _fixed_method_settings(rows: Sequence[Row]) -> Iterator[dict[str, str]]:
    """Yields what the study may have set for all cells. Only the labels show it."""
    words = re.split(r"[-, ]", rows[0].label)
    possible = METHOD_VALUES | {
        "adaptation": tuple(dict.fromkeys([*ADAPTATIONS, *words])),
        "normalization": (*NORMALIZATIONS, *(word for word in words if ":" in word)),
    }
    unknown = {name: values for name, values in possible.items() if name not in rows[0].axes}
    return (dict(zip(unknown, values, strict=True)) for values in itertools.product(*unknown.values()))


def _by_method(row: Row, aliases: list[dict[str, str]], fixed: dict[str, str]) -> Cell | None:
    for per_domain, uses_statistics, on_source in itertools.product((False, True), (True, False), (None, "none", "MN")):
        method = Method.model_validate(fixed | row.axes | {"per_domain": per_domain})
        method = method.with_normalization(uses_statistics, on_source)
        cell = Cell(aliases=aliases, method=method, hidden=_unnamed(row), caveats=MARK.findall(row.label))
        if cell.label == row.label:
            return cell
    return None


def _by_name(row: Row, aliases: list[dict[str, str]], phased: bool) -> Cell:
    hidden, name = _unnamed(row), MARK.sub("", row.label)
    for axis in reversed(row.axes):
        name = name.removesuffix(f", {row.axes[axis]}" if axis == PHASE else f", {axis}={row.axes[axis]}")
    method = None if phased else Method.model_validate(row.axes)
    return Cell(aliases=aliases, method=method, name=name, hidden=hidden, caveats=MARK.findall(row.label))


def _unnamed(row: Row) -> list[str]:
    return [axis for axis, value in row.axes.items() if f", {axis}={value}" not in row.label]
