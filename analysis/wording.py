"""Numbers as a reader sees them. What is not known is a dash, never NaN or zero."""

import math

from analysis.results.scores import Arm

DASH = "–"


def number(value: float | None, digits: int = 1, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return DASH
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def percent(share: float | None) -> str:
    return DASH if share is None else f"{number(100 * share, 0)}%"


def interval(low: float | None, high: float | None, digits: int = 1) -> str:
    return DASH if low is None or high is None else f"{number(low, digits)} to {number(high, digits)}"


def p_value(p: float | None) -> str:
    return DASH if p is None else f"{p:.3g}"


def mean_and_sd(arm: Arm, digits: int = 1) -> str:
    return DASH if not arm.n else f"{number(arm.mean, digits)} ({number(arm.sd, digits)})"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
