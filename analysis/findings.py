"""The findings in plain sentences. Each is computed from the tests, and claims no more than they show."""

from analysis.analyse import Analysis
from analysis.results.design import ORACLE
from analysis.results.search import WINNER
from analysis.stats.ttests import Contrast
from analysis.wording import count, interval, mean_and_sd, number, p_value


def findings(analysis: Analysis) -> list[str]:
    sentences = [*analysis.results.caveats, *_gaps(analysis), *_search(analysis)]
    baseline, digits = analysis.baseline, analysis.digits
    if not any(arm.n for arm in analysis.arms):
        return [*sentences, "There are no results yet."]
    if baseline.n and not analysis.options.declared_only:
        sentences.append(
            f"The baseline, {baseline.label}, has a {analysis.measure} of {mean_and_sd(baseline, digits)}."
        )
    if analysis.evidence and analysis.evidence.search:
        return sentences
    sentences += _leader(analysis)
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
    search = analysis.evidence.search if analysis.evidence else None
    if not search:
        return []
    sentences = []
    if not search.finished:
        sentences.append(f"The search has scored {len(search.candidates)} of {search.budget} candidates.")
    if best := search.best():
        values = ", ".join(f"{name}={value}" for name, value in best.values.items())
        sentences.append(
            f"Of {count(len(search.candidates), 'candidate')}, number {best.number} ({values}) has the best "
            f"{search.measure}: {best.mean:.3g} over {count(search.seeds, 'seed')}."
        )
    tests = list(analysis.families.get(WINNER, {}).values())
    if search.finished and not tests:
        sentences.append("That is the study's own setting, so there is nothing to test it against.")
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


def _leader(analysis: Analysis) -> list[str]:
    complete = [at for at, arm in enumerate(analysis.arms) if arm.n and not arm.missing and analysis.can_lead(at)]
    if len(complete) < 2:
        return []
    top = max(complete, key=lambda at: analysis.sign * analysis.arms[at].values.mean())
    arm = analysis.arms[top]
    among = " among complete cells" if any(arm.missing for arm in analysis.arms) else ""
    among += "".join(" without an oracle" if mark == ORACLE else " within the limits" for mark in analysis.cannot_lead)
    sentence = f"{arm.label} has the best mean{among}, {mean_and_sd(arm, analysis.digits)}"
    if (test := analysis.against_baseline.get(top)) and test.difference is not None:
        sentence += f", and differs from the baseline by {difference(test, analysis.digits)}"
    sentences = [f"{sentence}."]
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
        return f"{title}: the grid has no such pair of cells."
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
    if with_margin := [test for test in tests if test.p_equivalent_holm is not None]:
        equivalent = sum(test.equivalent for test in with_margin)
        sentence += f"; {equivalent} of {len(with_margin)} shown equivalent within the margin"
    return f"{sentence}."


def difference(test: Contrast, digits: int) -> str:
    size = number(test.difference, digits, signed=True)
    if test.p is None:
        return f"{size} ({test.note})"
    return (
        f"{size} (unadjusted 95% interval {interval(test.ci_low, test.ci_high, digits)}; Holm p = "
        f"{p_value(test.p_holm)} over {count(test.family_size, 'test')})"
    )
