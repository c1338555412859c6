"""Runs all the searches of a study side by side, each at its own pace."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from asc.settings import Precision
from sweeps.config.study import Study
from sweeps.graph import KeysOf, Stage, Template, build_graph, candidate_chain, templates_of
from sweeps.recipes.base import Context
from sweeps.records.journal import Journal
from sweeps.records.references import StageKeys
from sweeps.search.candidates import CellSearch, Propose, ScoreOf
from sweeps.search.samplers import propose
from sweeps.search.winners import final_study, winning_study
from trainables.specs import TRAININGS


def every_template(study: Study, keys_of: KeysOf, precision: Precision = "fp32") -> list[Template]:
    """Returns the templates to check before a run: those of its cells, and those at the ends of any ranges."""
    corners = [
        candidate_chain(case.config, search.objective, Context(precision), keys_of)
        for search in (study.search.searches.values() if study.search else ())
        for case in search.cases
    ]
    graph = build_graph(study, keys_of, precision)
    return [*graph.templates.values(), *templates_of(graph.teacher_stages), *itertools.chain(*corners)]


class Searching:
    def __init__(
        self, study: Study, keys_of: KeysOf, precision: Precision, generated_corpus: str | None, folder: Path
    ) -> None:
        assert study.search
        self.study, self.keys_of, self.untuned = study, keys_of, build_graph(study, keys_of, precision)
        is_alone = study.search.has_reference and len(study.combinations) == 1
        earlier = Journal.load(folder)
        proposed = {search.identity: search.proposed for search in (earlier.searches if earlier else ())}
        self.of_combination: dict[int, CellSearch] = {}
        distinct: dict[str, CellSearch] = {}
        for place, search in study.search.searches.items():
            cell = self.untuned.design.cells[self.untuned.last_cells[place]]
            name = ", ".join(f"{axis}={value}" for axis, value in study.combinations[place].axes.items())
            name = "" if is_alone else name if study.search.has_reference else cell.plain_label
            made = CellSearch(search, cell, name, study.header.limits, Context(precision), keys_of)
            made.log.proposed = proposed.get(made.log.identity, [])
            self.of_combination[place] = distinct.setdefault(made.log.identity, made)
        self.searches = list(distinct.values())
        logs = [search.log for search in self.searches]
        self.journal = Journal(searches=logs, auto_precision=precision, generated_corpus=generated_corpus)

    def rounds(
        self, score_of: ScoreOf, has_ended: Callable[[str], bool] = lambda key: True, propose: Propose = propose
    ) -> Iterator[list[Stage]]:
        """Yields the next stages of each search whose last ones have ended. The list is empty if all must wait."""
        awaited = {search.rounds(self.journal, score_of, propose): list[str]() for search in self.searches}
        while awaited:
            due: list[Stage] = []
            for rounds in [rounds for rounds, keys in awaited.items() if all(map(has_ended, keys))]:
                if stages := next(rounds, None):
                    awaited[rounds] = [stage.key for stage in stages]
                    due += stages
                else:
                    del awaited[rounds]
            if awaited:
                yield list({stage.key: stage for stage in due}.values())
        if self.journal.finished:
            self.journal.winning_study = winning_study(self.study, self.of_combination)

    def stages_ahead(self) -> list[Stage]:
        """Returns the trainings that the final table needs whoever wins, and notes them in the journal.

        They give the cluster work while the first candidates wait for their own pretraining.
        """
        graph, certain = self.untuned, dict[str, Template]()
        assert self.study.search
        for place, last_cell in enumerate(graph.last_cells if not self.study.search.has_reference else ()):
            corners = self.of_combination[place].corners if place in self.of_combination else []
            for template in graph.chains[last_cell]:
                is_shared = all(template.id in {other.id for other in chain} for chain in corners)
                if template.spec.kind not in TRAININGS or template.teacher or not is_shared:
                    break
                if certain.setdefault(template.id, template) is template:
                    label = graph.design.cells[last_cell].training_label(template.spec.kind)
                    entry = StageKeys.of(template, label, graph.keys[template.id])
                    self.journal.stages[f"ahead {template.id}"] = entry.model_copy(update={"seeds": self.study.seeds})
                    self.journal.note_inputs(template, self.keys_of(template.request))
        return [template.stage(seed) for template in certain.values() for seed in self.study.seeds]

    def final_study(self) -> Study:
        """Returns the study in which the winners are tested, on seeds that no search has seen."""
        return final_study(self.study, self.of_combination)
