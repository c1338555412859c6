"""Runs a search as rounds of stages. It always starts from its first candidate: what the store holds costs nothing."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from analysis.results.design import BEYOND_LIMITS, ORACLE, PHASE, Comparison
from analysis.results.search import WINNER, Candidate, SearchResults
from asc.digest import digest
from asc.settings import Precision
from asc.usercode import map_texts
from sweeps.config.combination import Combination
from sweeps.config.effects import Case, idle_settings
from sweeps.config.search_space import Search, Values, as_reference
from sweeps.config.study import Study
from sweeps.config.studyfile import as_yaml
from sweeps.graph import KeysOf, Stage, Template, build_graph, candidate_chain, templates_of
from sweeps.recipes.base import Context
from sweeps.records.journal import Journal
from sweeps.records.references import StageKeys
from sweeps.search.samplers import budget_of, propose

Propose = Callable[[Search, Sequence[tuple[Values, float]], range], list[Values]]
ScoreOf = Callable[[str], float | None]
"""A validate stage's score, or None if it failed."""


def every_template(study: Study, keys_of: KeysOf, precision: Precision = "fp32") -> list[Template]:
    """Returns the templates to check before a run: those of its cells, and those at the ends of a search's ranges."""
    corners = _corners(study.search, Context(precision), keys_of) if study.search else []
    graph = build_graph(study, keys_of, precision)
    return [*graph.templates.values(), *templates_of(graph.teacher_stages), *itertools.chain(*corners)]


def _corners(search: Search, context: Context, keys_of: KeysOf) -> list[list[Template]]:
    return [candidate_chain(case.config, search.objective, context, keys_of) for case in search.cases]


class Searching:
    def __init__(
        self, study: Study, keys_of: KeysOf, precision: Precision, generated_corpus: str | None, folder: Path
    ) -> None:
        assert study.search
        self.study, self.keys_of, self.context = study, keys_of, Context(precision)
        limits = study.header.limits
        self.search = search = replace(study.search, excess=self._excess) if limits else study.search
        identity = digest(
            search.settings.model_dump(exclude={"budget"}),
            {name: vars(own) for name, own in search.space.items()},
            [chain[-1].id for chain in _corners(search, self.context, keys_of)],
            *([limits.hashed()] if limits else []),
        )
        earlier = Journal.load(folder)
        reference = build_graph(study, keys_of, precision).design
        self.journal = Journal(
            identity=identity,
            proposed=earlier.proposed if earlier and earlier.identity == identity else [],
            auto_precision=precision,
            generated_corpus=generated_corpus,
            results=SearchResults(
                objective=search.objective.name,
                measure=search.objective.plugin_class.measure or search.objective.name.replace("_", " "),
                lower_is_better=search.objective.plugin_class.lower_is_better,
                sampler=search.settings.sampler,
                budget=budget_of(search),
                seeds=search.settings.seeds,
                logarithmic=[name for name, own in search.space.items() if own.log],
                reference=search.combination({}).axes,
                caveats=[
                    *(mark for mark in reference.cells[-1].caveats if mark != BEYOND_LIMITS),
                    *self._winners_caveats,
                ],
            ),
        )

    def rounds(self, score_of: ScoreOf, propose: Propose = propose) -> Iterator[list[Stage]]:
        """Each round must be in the store before the next is asked for. A failed stage ends the search unfinished."""
        search, journal, results = self.search, self.journal, self.journal.results
        told: list[tuple[Values, float]] = []
        for first in range(0, results.budget, search.batch):
            numbers = range(first, min(first + search.batch, results.budget))
            if len(journal.proposed) < numbers.stop:
                journal.proposed += propose(search, told, numbers)[len(journal.proposed) - first :]
            combinations = {number: search.combination(journal.proposed[number]) for number in numbers}
            chains = {
                number: candidate_chain(one.config, search.objective, self.context, self.keys_of)
                for number, one in combinations.items()
            }
            batch = {
                number: Candidate(
                    number=number + 1, values=one.axes, derived_columns=one.config.describe().derived_columns
                )
                for number, one in combinations.items()
            }
            alive = list(numbers)
            for seeds in search.rungs:
                yield self._stages([(batch[number], chains[number]) for number in alive], seeds)
                for number in alive:
                    scores = [score_of(chains[number][-1].key(seed)) for seed in seeds]
                    if None in scores:
                        return
                    batch[number].scores = [score for score in scores if score is not None]
                ranked = sorted(alive, key=lambda number: -results.merit(batch[number]))
                alive = ranked[: math.ceil(len(alive) / (search.settings.halving or 1))]
            results.candidates += batch.values()
            told += [(journal.proposed[number], results.merit(one)) for number, one in batch.items()]
        results.finished = True
        journal.winning_study = self._winning_study()

    def final_study(self) -> Study:
        """Returns a study of the user's own settings and the winner's, on seeds that the search never saw."""
        winner = self.journal.results.best()
        assert winner
        reference, caveats = as_reference(self.search), self._winners_caveats
        best = replace(
            self.search.combination(self.journal.proposed[winner.number - 1]), name="Winner", caveats=caveats
        )
        comparison = Comparison(name=WINNER, cells=self._last_cell(best), against=self._last_cell(reference))
        return replace(self.study, combinations=[reference, best], comparisons=[comparison], listed=True)

    def _excess(self, values: Values) -> list[str]:
        search, limits = self.search, self.study.header.limits
        assert limits
        chain = candidate_chain(search.combination(values).config, search.objective, self.context, self.keys_of)
        return limits.exceeded_by(chain[-1].cost)

    @property
    def _winners_caveats(self) -> tuple[str, ...]:
        return (ORACLE,) if self.search.objective.plugin_class.is_oracle() else ()

    def _last_cell(self, combination: Combination) -> dict[str, str]:
        """The winner and the reference may end in different phases."""
        *_, phase = combination.config.chains(self.context)
        return combination.axes | ({PHASE: phase} if phase else {})

    def _stages(self, candidates: list[tuple[Candidate, list[Template]]], seeds: list[int]) -> list[Stage]:
        stages: dict[str, Stage] = {}
        for candidate, chain in candidates:
            for template in chain:
                own = [template.stage(seed) for seed in seeds]
                stages |= {stage.key: stage for stage in own}
                label = f"{template.spec.kind} candidate {candidate.number}"
                known = self.journal.stages.setdefault(template.id, StageKeys.of(template, label, []))
                if len(own) > len(known.keys):
                    known.keys, known.seeds = [stage.key for stage in own], seeds
                self.journal.note_inputs(template, self.keys_of(template.request))
        return list(stages.values())

    def _winning_study(self) -> str:
        search, results = self.search, self.journal.results
        winner = results.best()
        assert winner
        values = search.fixed | self.journal.proposed[winner.number - 1]
        idle = {
            part.origin for part in idle_settings(search.reader, values, [Case(values, search.reader.read(values))])
        }
        paths = self.study.user_files.paths
        values = {name: value for name, value in values.items() if name not in idle}
        values = map_texts(values, lambda text: str(paths.get(text, text)))
        seeds = self.study.seeds
        head = {
            "name": f"{self.study.name[:90]}-winner",
            "seeds": len(seeds) if seeds == list(range(len(seeds))) else seeds,
        }
        content = head | {name: value for name, value in search.header.items() if name != "name"} | values
        caveats = f" Marked: {', '.join(results.caveats)}." if results.caveats else ""
        return (
            f"# Candidate {winner.number} of {len(results.candidates)}, chosen by {search.objective.name}.{caveats}\n"
            "# The next run writes this file again, so edit a copy.\n"
        ) + as_yaml(content)
