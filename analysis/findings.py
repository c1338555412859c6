"""The findings in plain sentences. Each is computed from the tests, and claims no more than they show."""

from analysis.analyse import Analysis
from analysis.results.design import ORACLE
from analysis.results.search import WINNER
from analysis.stats.ttests import Contrast
from analysis.wording import count, interval, mean_and_sd, number, p_value, percent


def findings(analysis: Analysis) -> list[str]:
    sentences = [*analysis.results.caveats, *_gaps(analysis), *_search(analysis)]
    digits = analysis.digits
    if not any(arm.n for arm in analysis.arms):
        return [*sentences, "There are no results yet."]
    if analysis.tests_winner:
        return sentences
    baselines = {} if analysis.options.declared_only else analysis.design.baselines
    for test_set, cells in analysis.design.test_sets.items():
        if test_set in baselines and (baseline := analysis.arms[baselines[test_set]]).n:
            sentences.append(
                f"The baseline, {baseline.label}, has a {analysis.measure} of {mean_and_sd(baseline, digits)}."
            )
        sentences += _leader(analysis, test_set, cells)
    for name, family in analysis.families.items():
        if not name.startswith("along "):
            sentences.append(_family(analysis, name, list(family.values())))
    effects = [effect for effect in analysis.effects if effect.significant]
    for axis in analysis.design.axes:
        if own := [effect for effect in effects if effect.cell.startswith(f"{axis}=")]:
            largest = max(own, key=lambda effect: abs(effect.difference or 0))
            sentences.append(
                f"The largest significant effect of {axis}, over matched pairs, is {largest.cell} against "
                f"{largest.against}: {difference(largest, digits)}."
            )
    return sentences


def _search(analysis: Analysis) -> list[str]:
    searches, sentences = analysis.searches, []
    if not searches:
        return []
    first, finished = searches[0], all(search.finished for search in searches)
    if not finished:
        scored, budget = sum(len(one.candidates) for one in searches), sum(one.budget for one in searches)
        sentences.append(f"The search has scored {scored} of {budget} candidates.")
    if first.cell:
        budgets = " to ".join(map(str, dict.fromkeys(f(one.budget for one in searches) for f in (min, max))))
        sentences.append(
            f"Each tuned cell had a search of its own on each split, over {budgets} candidates with "
            f"{count(first.seeds, 'seed')}, scored by {first.measure}. The results are on fresh seeds."
        )
    elif best := first.best():
        values = ", ".join(f"{name}={value}" for name, value in best.values.items())
        sentences.append(
            f"Of {count(len(first.candidates), 'candidate')}, number {best.number} ({values}) has the best "
            f"{first.measure}: {best.mean:.3g} over {count(first.seeds, 'seed')}."
        )
    tests = list(analysis.families.get(WINNER, {}).values())
    if finished and analysis.tests_winner and not tests:
        sentences.append("The winner is the study's own setting, so there is nothing to test it against.")
    for test in (test for test in tests if test.difference is not None):
        verdict = "do not differ significantly" if not test.significant else "differ significantly"
        sentences.append(
            f"On {count(test.n, 'fresh seed')} and the test clips, the winner and the reference {verdict} in "
            f"{analysis.measure}: {difference(test, analysis.digits)}."
        )
    return sentences


def _gaps(analysis: Analysis) -> list[str]:
    sentences = []
    if missing := sum(len(arm.missing) for arm in analysis.arms):
        planned, failed = missing + sum(arm.n for arm in analysis.arms), sum(map(len, analysis.results.failed.values()))
        cause = f" ({failed:,} failed)" if failed else ""
        sentences.append(
            f"The results are incomplete: {missing:,} of {planned:,} scores are missing{cause}. Tests use the "
            "seeds that are there."
        )
    if diverged := sum(len(arm.diverged) for arm in analysis.arms):
        sentences.append(
            f"Training diverged behind {count(diverged, 'score')}. They are kept, and each test is also given "
            "without them."
        )
    return sentences


def _leader(analysis: Analysis, test_set: str, cells: list[int]) -> list[str]:
    complete = [at for at in cells if analysis.is_whole(at) and analysis.can_lead(at)]
    if len(complete) < 2:
        return []
    top = max(complete, key=lambda at: analysis.sign * analysis.arms[at].values.mean())
    arm = analysis.arms[top]
    among = f" on {test_set}" if test_set else ""
    among += " among complete cells" if any(analysis.arms[at].missing for at in cells) else ""
    among += "".join(" without an oracle" if mark == ORACLE else " within the limits" for mark in analysis.cannot_lead)
    sentence = f"{arm.label} has the best mean{among}, {mean_and_sd(arm, analysis.digits)}"
    if (test := analysis.against_baseline.get(top)) and test.difference is not None:
        sentence += f", and differs from the baseline by {difference(test, analysis.digits)}"
    sentences = [f"{sentence}."]
    if top in analysis.gap_closed:
        sentences.append(f"It closes {percent(analysis.gap_closed[top])} of the gap to the upper bound.")
    for best in analysis.best.values():
        if top in best.bold and len(best.bold) > 1:
            sentences.append(
                f"The tests do not separate it from {count(len(best.bold) - 1, 'other cell')} of its column, and a "
                "winner picked on test scores looks better than it is."
            )
    return sentences


def _family(analysis: Analysis, name: str, tests: list[Contrast]) -> str:
    title = name[0].upper() + name[1:] if name.startswith(("against", "variance")) else name
    if not tests:
        return f"{title}: the grid has no such pair of cells with the same test clips."
    tested = [test for test in tests if test.p is not None]
    if not tested:
        return (
            f"{title}: none of its {count(len(tests), 'difference')} can be tested, for want of seeds or of variance."
        )
    better = sum(test.significant and analysis.sign * (test.difference or 0) > 0 for test in tested)
    worse = sum(test.significant for test in tested) - better
    sentence = (
        f"{title}: significantly better in {better} of {count(len(tests), 'comparison')} and worse in {worse}, after "
        "Holm's adjustment"
    )
    if len(tested) < len(tests):
        sentence += f"; {len(tests) - len(tested)} cannot be tested"
    if any(test.splits for test in tests):
        held = sum(test.significant and test.significant_over_splits for test in tested)
        sentence += f"; {held} of those also by the corrected test over the splits"
    if with_margin := [test for test in tests if test.p_equivalent_holm is not None]:
        equivalent = sum(test.equivalent for test in with_margin)
        sentence += f"; {equivalent} of {len(with_margin)} shown equivalent within the margin"
    return f"{sentence}."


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
