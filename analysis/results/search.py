"""A search's candidates and their validation scores. Light to import: planning and tracking use it too."""

import statistics
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from analysis.escaping import csv_text
from analysis.results.design import Stored, stored_as

WINNER = "the winner against the reference"
# A journal of workspace format 1 may give only the name of its objective, which is then one of ours.
MEASURES = {
    "IM": "information maximisation",
    "SND": "soft neighbourhood density",
    "oracle": "target validation accuracy",
}


class Candidate(Stored):
    number: int
    values: dict[str, str]
    derived_columns: Annotated[dict[str, str], stored_as("facts")] = Field(default_factory=dict)
    scores: list[float] = Field(default_factory=list)
    """Its score on each seed. Halving leaves the worse candidates with fewer."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def sd(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def described(self) -> dict[str, str]:
        """Its values, with the receptive field beside a ρ that is searched."""
        return self.values | {
            name: text
            for name, text in self.derived_columns.items()
            if "model.rho" in self.values and name.startswith("receptive")
        }


class SearchResults(Stored):
    cell: str = ""
    """It tells this search from the study's others, and is empty if there are none."""
    objective: str
    measure: str = Field(default_factory=lambda read: MEASURES.get(name := read["objective"], name.replace("_", " ")))
    lower_is_better: bool = Field(default_factory=lambda read: read["objective"] == "entropy")
    sampler: str
    budget: int
    seeds: int
    logarithmic: list[str]
    reference: dict[str, str]
    """The study's own value of each searched setting."""
    caveats: Annotated[list[str], stored_as("marks")]
    candidates: list[Candidate] = Field(default_factory=list)
    finished: bool = False

    def merit(self, candidate: Candidate) -> float:
        return -candidate.mean if self.lower_is_better else candidate.mean

    def best(self) -> Candidate | None:
        """Returns the best candidate among those with every seed, and the earliest on ties."""
        return max((one for one in self.candidates if len(one.scores) == self.seeds), key=self.merit, default=None)


def with_the_studys_objective(searches: Sequence[SearchResults]) -> list[SearchResults]:
    """Returns the searches whose scores can be compared. An upper bound's is always scored by the oracle."""
    return [search for search in searches if search.objective != "oracle"] or list(searches)


def scored_by(searches: Sequence[SearchResults]) -> str:
    usual = with_the_studys_objective(searches)
    return usual[0].measure + (" (an upper bound's by the oracle)" if len(usual) < len(searches) else "")


def candidates_csv(searches: Sequence[SearchResults]) -> str:
    rows = []
    for search in searches:
        best = search.best() if search.finished else None
        for one in search.candidates:
            scores = {"objective": search.objective, "seeds": len(one.scores), "mean": one.mean, "sd": one.sd}
            rows.append(
                {"cell": search.cell, "candidate": one.number, **one.described, **scores}
                | {"winner": one is best, "caveats": "; ".join(search.caveats)}
            )
    settings = dict.fromkeys(name for search in searches for one in search.candidates for name in one.described)
    header = ["cell", "candidate", *settings, "objective", "seeds", "mean", "sd", "winner", "caveats"]
    header = [name for name in header if name not in ("cell", "caveats") or any(row[name] for row in rows)]
    return csv_text([header, *(list(map(row.get, header)) for row in rows)])
