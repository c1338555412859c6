"""The effect of each axis, from matched pairs only: collapsed cells unbalance a grid, and confound marginal means."""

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
    return as_family(FAMILY, effects)


def _average(label: str, arms: list[Arm]) -> Arm:
    means = np.mean([arm.values for arm in arms], axis=0)
    diverged = frozenset().union(*(arm.diverged for arm in arms))
    return Arm(label, dict(zip(arms[0].scores, means.tolist(), strict=True)), diverged=diverged)
