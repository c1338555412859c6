"""The record of a study's searches: what each proposed, what that scored, and the stages behind it."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field, model_validator

from analysis.results.search import SearchResults
from sweeps.records.references import StoreReferences
from trainables.store.folders import write_atomically

JOURNAL_FILE = "search.json"


class SearchLog(BaseModel):
    identity: str
    """A hash of all that decides the candidates, but for the budget."""
    proposed: list[dict[str, Any]] = Field(default_factory=list)
    results: SearchResults


class Journal(StoreReferences):
    file_name: ClassVar[str] = JOURNAL_FILE

    searches: list[SearchLog]
    winning_study: str = ""
    """A study of the winners, as YAML."""

    @model_validator(mode="before")
    @classmethod
    def _from_single_search(cls, stored: Any) -> Any:
        """A journal of workspace format 1 may have the fields of its only search at the top."""
        return {"searches": [stored], **stored} if isinstance(stored, dict) and "identity" in stored else stored

    @property
    def results(self) -> list[SearchResults]:
        return [search.results for search in self.searches]

    @property
    def finished(self) -> bool:
        return all(results.finished for results in self.results)

    def save(self, folder: Path) -> None:
        write_atomically(folder / JOURNAL_FILE, self.model_dump_json())
