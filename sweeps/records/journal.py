"""A search's record in its study's folder: what was proposed, what it scored, and the stages behind that."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from analysis.results.search import SearchResults
from sweeps.records.references import StoreReferences
from trainables.store.folders import write_atomically

JOURNAL_FILE = "search.json"


class Journal(StoreReferences):
    file_name: ClassVar[str] = JOURNAL_FILE

    identity: str
    """Of all that decides the candidates, but for the budget."""
    proposed: list[dict[str, Any]] = Field(default_factory=list)
    results: SearchResults
    winning_study: str = ""
    """As YAML."""

    def save(self, folder: Path) -> None:
        write_atomically(folder / JOURNAL_FILE, self.model_dump_json())
