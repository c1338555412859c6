"""Runs one cell's search as rounds of stages. It always starts over, since what the store holds costs nothing."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from analysis.results.design import BEYOND_LIMITS, ORACLE, Cell
from analysis.results.search import Candidate, SearchResults
from asc.digest import digest
from sweeps.config.header import Limits
from sweeps.config.search_space import Search, Values
from sweeps.graph import KeysOf, Stage, Template, candidate_chain
from sweeps.recipes.base import Config, Context
from sweeps.records.journal import Journal, SearchLog
from sweeps.records.references import StageKeys
from sweeps.search.samplers import budget_of

Propose = Callable[[Search, Sequence[tuple[Values, float]], range], list[Values]]
ScoreOf = Callable[[str], float | None]
"""Returns a validate stage's score, or None if it failed."""


class CellSearch:
    def __init__(
        self, search: Search, cell: Cell, name: str, limits: Limits | None, context: Context, keys_of: KeysOf
    ) -> None:
        """`name` tells this search from the study's others. It is empty if there are none."""
        self.context, self.keys_of, self.limits, self.name = context, keys_of, limits, name
        self.search = search = replace(search, excess=self._excess) if limits else search
        self.corners = [self._chain(case.config) for case in search.cases]
        rule = search.objective.plugin_class
        self.winners_caveats = (ORACLE,) if rule.is_oracle() else ()
        self.log = SearchLog(
            identity=digest(
                search.settings.model_dump(exclude={"budget"}),
                {setting: vars(searched) for setting, searched in search.space.items()},
                [chain[-1].id for chain in self.corners],
                *([limits.hashed()] if limits else []),
            ),
            results=SearchResults(
                cell=name,
                objective=search.objective.name,
                measure=rule.measure or search.objective.name.replace("_", " "),
                lower_is_better=rule.lower_is_better,
                sampler=search.settings.sampler,
                budget=budget_of(search),
                seeds=search.settings.seeds,
                logarithmic=[setting for setting, searched in search.space.items() if searched.log],
                reference=search.combination({}).axes,
                caveats=[
                    mark for mark in dict.fromkeys([*cell.caveats, *self.winners_caveats]) if mark != BEYOND_LIMITS
                ],
            ),
        )

    def rounds(self, journal: Journal, score_of: ScoreOf, propose: Propose) -> Iterator[list[Stage]]:
        """Each round must have ended before the next is asked for. A failed stage ends the search unfinished."""
        search, proposed, results = self.search, self.log.proposed, self.log.results
        told: list[tuple[Values, float]] = []
        for first in range(0, results.budget, search.batch):
            numbers = range(first, min(first + search.batch, results.budget))
            if len(proposed) < numbers.stop:
                proposed += propose(search, told, numbers)[len(proposed) - first :]
            combinations = {number: search.combination(proposed[number]) for number in numbers}
            chains = {number: self._chain(one.config) for number, one in combinations.items()}
            batch = {
                number: Candidate(
                    number=number + 1, values=one.axes, derived_columns=one.config.describe().derived_columns
                )
                for number, one in combinations.items()
            }
            alive = list(numbers)
            for seeds in search.rungs:
                yield self._stages(journal, [(batch[number], chains[number]) for number in alive], seeds)
                for number in alive:
                    scores = [score_of(chains[number][-1].key(seed)) for seed in seeds]
                    if None in scores:
                        return
                    batch[number].scores = [score for score in scores if score is not None]
                ranked = sorted(alive, key=lambda number: -results.merit(batch[number]))
                alive = ranked[: math.ceil(len(alive) / (search.settings.halving or 1))]
            results.candidates += batch.values()
            told += [(proposed[number], results.merit(one)) for number, one in batch.items()]
        results.finished = True

    @property
    def winning_values(self) -> Values:
        winner = self.log.results.best()
        assert winner
        return self.log.proposed[winner.number - 1]

    def _chain(self, config: Config) -> list[Template]:
        return candidate_chain(config, self.search.objective, self.context, self.keys_of)

    def _excess(self, values: Values) -> list[str]:
        assert self.limits
        return self.limits.exceeded_by(self._chain(self.search.combination(values).config)[-1].cost)

    def _stages(
        self, journal: Journal, candidates: list[tuple[Candidate, list[Template]]], seeds: list[int]
    ) -> list[Stage]:
        """Returns these candidates' stages, and notes them in the journal."""
        stages: dict[str, Stage] = {}
        for candidate, chain in candidates:
            for template in chain:
                of_template = [template.stage(seed) for seed in seeds]
                stages |= {stage.key: stage for stage in of_template}
                label = f"{template.spec.kind} candidate {candidate.number}" + (f" of {self.name}" if self.name else "")
                known = journal.stages.setdefault(template.id, StageKeys.of(template, label, []))
                if len(of_template) > len(known.keys):
                    known.keys, known.seeds = [stage.key for stage in of_template], seeds
                journal.note_inputs(template, self.keys_of(template.request))
        teachers = {stage.key: stage for one in stages.values() for stage in one.template.teacher_stages}
        journal.add_teachers(list(teachers.values()), self.keys_of)
        return [*teachers.values(), *stages.values()]
