"""The findings in plain sentences, the answer to the study's question first.

Only the declared tests, which share one adjustment, may claim anything. The rest are given as estimates.
"""

from collections.abc import Iterator
from typing import NamedTuple

from analysis.analyse import Analysis
from analysis.results.design import ORACLE, describe_field, has_field
from analysis.results.search import WINNER, scored_by
from analysis.stats.families import BASELINE, NO_CONTROL, UNLABELLED_CLIPS
from analysis.stats.ttests import Contrast
from analysis.wording import count, interval, mean_and_sd, number, p_value, percent

MOST_NAMED_TESTS = 4
EXPLORATORY = "Exploratory, and so no claim:"


class Finding(NamedTuple):
    text: str
    test: Contrast | None = None
    """The test behind it, or the first of its family's."""


def findings(analysis: Analysis) -> list[Finding]:
    closing = [*_gaps(analysis), *map(Finding, analysis.results.caveats)]
    if not any(arm.n for arm in analysis.arms):
        return [*_search(analysis), Finding("There are no results yet."), *closing]
    if analysis.tests_winner:
        return [*_winner(analysis), *_search(analysis), *closing]
    declared = sorted(analysis.declared, key=lambda name: name == BASELINE)
    answers = [finding for name in declared for finding in _family(analysis, name)]
    leaders = [
        finding for name, cells in analysis.design.test_sets.items() for finding in _leader(analysis, name, cells)
    ]
    # If a study asks nothing more particular, its question is which cell does best.
    asks_more = bool(analysis.design.comparisons) or analysis.design.phased
    first = [*answers, *leaders] if asks_more else [*leaders, *answers]
    return [*first, *_search(analysis), *_effects(analysis), *closing]


def _winner(analysis: Analysis) -> Iterator[Finding]:
    if not (tests := list(analysis.families.get(WINNER, {}).values())):
        yield Finding("The winner is the study's own setting, so there is nothing to test it against.")
    for test in (test for test in tests if test.difference is not None):
        verdict = "differ significantly" if test.significant else "do not differ significantly"
        yield Finding(
            f"On {count(test.n, 'fresh seed')} and the test clips, the winner and the reference {verdict} in "
            f"{analysis.measure}: {difference(test, analysis.digits)}.",
            test,
        )


def _search(analysis: Analysis) -> Iterator[Finding]:
    if not (searches := analysis.searches):
        return
    first, budgets = searches[0], [search.budget for search in searches]
    if not all(search.finished for search in searches):
        scored = sum(len(search.candidates) for search in searches)
        yield Finding(f"The search has scored {scored} of {sum(budgets)} candidates.")
    if first.cell:
        sizes = " to ".join(map(str, dict.fromkeys([min(budgets), max(budgets)])))
        yield Finding(
            f"Each tuned cell had a search of its own, over {sizes} candidates with {count(first.seeds, 'seed')}, "
            f"scored by {scored_by(searches)}. The results are on fresh seeds."
        )
    elif best := first.best():
        values = ", ".join(f"{name}={value}" for name, value in best.values.items())
        if has_field(best.derived_columns):
            values += f", with a receptive field of {describe_field(best.derived_columns)}"
        yield Finding(
            f"Of {count(len(first.candidates), 'candidate')}, number {best.number} ({values}) has the best "
            f"{first.measure}: {best.mean:.3g} over {count(first.seeds, 'seed')}."
        )


def _gaps(analysis: Analysis) -> Iterator[Finding]:
    if missing := sum(len(arm.missing) for arm in analysis.arms):
        planned, failed = missing + sum(arm.n for arm in analysis.arms), sum(map(len, analysis.results.failed.values()))
        cause = f" ({failed:,} failed)" if failed else ""
        yield Finding(
            f"The results are incomplete: {missing:,} of {planned:,} scores are missing{cause}. Tests use the "
            "seeds that are there."
        )
    if diverged := sum(len(arm.diverged) for arm in analysis.arms):
        yield Finding(
            f"Training diverged behind {count(diverged, 'score')}. They are kept, and each test is also given "
            "without them."
        )


def _leader(analysis: Analysis, test_set: str, cells: list[int]) -> Iterator[Finding]:
    complete, digits = [at for at in cells if analysis.is_whole(at) and analysis.can_lead(at)], analysis.digits
    if len(complete) > 1:
        top = max(complete, key=lambda at: analysis.sign * analysis.arms[at].values.mean())
        among = f" on {test_set}" if test_set else ""
        among += " among complete cells" if any(analysis.arms[at].missing for at in cells) else ""
        for mark in analysis.cannot_lead:
            among += " without an oracle" if mark == ORACLE else " within the limits"
        sentence = f"{analysis.arms[top].label} has the best mean{among}, {mean_and_sd(analysis.arms[top], digits)}"
        test = analysis.against_baseline.get(top)
        if test and test.declared and test.difference is not None:
            sentence += f", and differs from {test.against} by {difference(test, digits)}"
        sentence += "."
        if top in analysis.gap_closed:
            sentence += f" It closes {percent(analysis.gap_closed[top])} of the gap to the upper bound."
        if rivals := sum(len(best.may_be_best) - 1 for best in analysis.best.values() if top in best.bold):
            sentence += (
                f" In its column, {count(rivals, 'other cell')} may be the best, and a winner that is picked on test "
                "scores looks better than it is."
            )
        yield Finding(sentence, test)
    baseline = None if analysis.options.declared_only else analysis.design.baselines.get(test_set)
    if baseline is not None and (arm := analysis.arms[baseline]).n:
        yield Finding(f"The baseline, {arm.label}, has a {analysis.measure} of {mean_and_sd(arm, digits)}.")


def _family(analysis: Analysis, name: str) -> Iterator[Finding]:
    tests = list(analysis.families[name].values())
    title = name[0].upper() + name[1:] if name.startswith("against") else name
    if not tests:
        yield Finding(f"{title}: the grid has no such pair of cells with the same test clips.")
    elif name != BASELINE and len(tests) <= MOST_NAMED_TESTS:
        for test in (test for test in tests if test.difference is not None):
            yield Finding(_one_test(analysis, name, test), test)
    else:
        yield Finding(f"{title}: {_tally(analysis, tests)}.", tests[0])


def _one_test(analysis: Analysis, family: str, test: Contrast) -> str:
    better = analysis.sign * (test.difference or 0) > 0
    if family in (UNLABELLED_CLIPS, NO_CONTROL):
        verdict = ("helped" if better else "did harm") if test.significant else "are not shown to help"
        rival = "as many more epochs without them" if family == UNLABELLED_CLIPS else "the first phase"
        lead = f"The unlabelled clips {verdict} in {test.cell.rpartition(', ')[0] or test.cell}, against {rival}"
    else:
        verdict = ("beats" if better else "loses to") if test.significant else "is not shown to differ from"
        lead = f"{test.cell} {verdict} {test.against}"
    equivalent = f" They are equivalent within {test.margin:g}." if test.equivalent else ""
    return f"{lead}: {difference(test, analysis.digits)}.{equivalent}"


def _tally(analysis: Analysis, tests: list[Contrast]) -> str:
    if not (tested := [test for test in tests if test.p is not None]):
        return f"none of its {count(len(tests), 'difference')} can be tested, for want of seeds or of variance"
    better = sum(test.significant and analysis.sign * (test.difference or 0) > 0 for test in tested)
    worse = sum(test.significant for test in tested) - better
    text = (
        f"significantly better in {better} of {count(len(tests), 'comparison')} and worse in {worse}, after Holm's "
        "adjustment"
    )
    if len(tested) < len(tests):
        text += f"; {len(tests) - len(tested)} cannot be tested"
    if any(test.splits for test in tests):
        held = sum(test.significant and test.significant_over_splits for test in tested)
        text += f"; {held} of those also by the corrected test over the splits"
    if with_margin := [test for test in tests if test.p_equivalent_holm is not None]:
        text += (
            f"; {sum(test.equivalent for test in with_margin)} of {len(with_margin)} shown equivalent within the margin"
        )
    return text


def _effects(analysis: Analysis) -> Iterator[Finding]:
    """Gives the largest effect of each axis, and that of conditioning the critic."""
    known = [effect for effect in analysis.effects if effect.difference is not None]
    chosen = [effect for effect in known if (effect.cell, effect.against) == ("adaptation=CADA", "adaptation=ADA")]
    for axis in () if analysis.design.listed or analysis.design.phased else analysis.design.axes:
        if of_axis := [effect for effect in known if effect.cell.startswith(f"{axis}=")]:
            chosen.append(max(of_axis, key=lambda effect: abs(effect.difference or 0)))
    for effect in {id(effect): effect for effect in chosen}.values():
        size = number(effect.difference, analysis.digits, signed=True)
        span = interval(effect.ci_low, effect.ci_high, analysis.digits)
        yield Finding(
            f"{EXPLORATORY} over matched pairs, {effect.cell} differs from {effect.against.partition('=')[2]} by {size}"
            + ("." if effect.p is None else f" (unadjusted 95% interval {span})."),
            effect,
        )


def difference(test: Contrast, digits: int) -> str:
    size = number(test.difference, digits, signed=True)
    if test.p is None:
        return f"{size} ({test.note})"
    over_splits = ""
    if test.p_splits is not None:
        over_splits = f"; over the {test.splits} splits, corrected Holm p = {p_value(test.p_splits_holm)}"
    return (
        f"{size} (unadjusted 95% interval {interval(test.ci_low, test.ci_high, digits)}; Holm p = "
        f"{p_value(test.p_holm)} over {count(test.family_size, 'test')}{over_splits})"
    )
