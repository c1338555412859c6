"""The effect of each axis, from matched pairs only: collapsed cells unbalance a grid, and confound marginal means."""

from collections.abc import Iterator

import numpy as np

from analysis.results.design import Design
from analysis.results.scores import Arm
from analysis.stats.families import Matcher
from analysis.stats.ttests import Contrast, as_family, contrast

FAMILY = "effect of each axis"


def axis_effects(design: Design, arms: list[Arm], sign: int = 1) -> list[Contrast]:
    """A paired test on each seed's mean difference, over the pairs of cells that are complete."""
    matcher, effects = Matcher(design), []
    for axis in design.axes:
        for values, matched in matcher.along(axis).items():
            pairs = [pair for pair in matched if not any(arms[cell].missing for cell in pair)]
            if not pairs:
                continue
            sides = []
            for value, cells in zip(values, zip(*pairs, strict=True), strict=True):
                caveats = dict.fromkeys(f" [{mark}]" for at in cells for mark in design.cells[at].caveats)
                sides.append(_average(f"{axis}={value}{''.join(caveats)}", [arms[at] for at in cells]))
            effect = contrast(sides[0], sides[1], paired=True, sign=sign)
            effect.note = "; ".join(
                filter(None, [f"mean of {len(pairs)} of {len(matched)} matched pairs", effect.note])
            )
            effects.append(effect)
    return as_family(FAMILY, [*effects, *_unmatched_methods(design, arms, matcher, sign)])


def _unmatched_methods(design: Design, arms: list[Arm], matcher: Matcher, sign: int) -> Iterator[Contrast]:
    """A listed method may have no cell that differs from it in the method alone. It then meets its baseline."""
    if not design.listed or "adaptation" not in design.axes:
        return
    matched, baselines = {value for step in matcher.along("adaptation") for value in step}, design.baselines
    for place, cell in enumerate(design.cells):
        if cell.axes["adaptation"] not in matched and (baseline := baselines.get(cell.test_set, place)) != place:
            effect = contrast(arms[place], arms[baseline], paired=True, sign=sign)
            effect.note = "; ".join(filter(None, ["no matched pair, so against the baseline", effect.note]))
            yield effect


def _average(label: str, arms: list[Arm]) -> Arm:
    means = np.mean([arm.values for arm in arms], axis=0)
    diverged = frozenset().union(*(arm.diverged for arm in arms))
    return Arm(label, dict(zip(arms[0].scores, means.tolist(), strict=True)), diverged=diverged)
