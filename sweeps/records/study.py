"""A study folder's record of its cells and keys. Reports and tracking read this, and never recompute a key."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from analysis.report.filenames import REPORT_FILES
from analysis.results.design import Design
from asc.digest import digest
from asc.settings import Precision
from sweeps.graph import Graph, KeysOf
from sweeps.ownership import OutputFolder, in_the_way
from sweeps.records.journal import Journal
from sweeps.records.references import StageKeys, StoreReferences
from trainables.store.folders import Store, write_atomically

RECORD_FILE = "study.json"
REVISIONS = "revisions"


class CellRecord(BaseModel):
    config: dict[str, Any]
    dataset: str
    chain: list[str]
    """Its entries in `stages`, from its first training to its evaluation."""


class Origin(BaseModel):
    """What a study was run from."""

    study: str
    """The study as YAML, with its overrides."""
    command: str
    """The command that runs that file, from the folder that it lies in."""


class StudyRecord(StoreReferences):
    file_name: ClassVar[str] = RECORD_FILE

    revision: int = 1
    design: Design
    cells: list[CellRecord]
    search: Journal | None = None
    """The finished searches that chose its cells."""
    origin: Origin | None = None
    data_warnings: list[str] = Field(default_factory=list)

    @staticmethod
    def of(
        graph: Graph,
        keys_of: KeysOf,
        auto_precision: Precision,
        generated_corpus: str | None,
        search: Journal | None = None,
    ) -> "StudyRecord":
        cells = [
            CellRecord(config=config.dump(), dataset=chain[-1].dataset, chain=[stage.id for stage in chain])
            for config, chain in zip(graph.configs, graph.chains, strict=True)
        ]
        record = StudyRecord(
            design=graph.design,
            cells=cells,
            auto_precision=auto_precision,
            generated_corpus=generated_corpus,
            search=search,
        )
        for cell, chain in zip(graph.design.cells, graph.chains, strict=True):
            for template in (template for template in chain if template.id not in record.stages):
                label = cell.training_label(template.spec.kind)
                record.stages[template.id] = StageKeys.of(template, label, graph.keys[template.id])
                record.note_inputs(template, keys_of(template.request))
        record.add_teachers(graph.teacher_stages, keys_of)
        return record

    @property
    def identity(self) -> str:
        """A hash of everything but the seeds."""
        searches = self.search.searches if self.search else []
        searched = [part for search in searches for part in (search.identity, search.results.budget)]
        design = self.design.model_dump(mode="json", exclude={"seeds"})
        return digest(design, [cell.chain for cell in self.cells], *searched)

    def chain_keys(self, cell: int) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yields each seed with its stages' keys."""
        columns = (self.stages[name].keys for name in self.cells[cell].chain)
        return zip(self.design.seeds, zip(*columns, strict=True), strict=True)

    def save(self, folder: Path, say: Callable[[str], None]) -> "StudyRecord":
        """Any change but added seeds starts a revision, and the earlier outputs move to `revisions/<number>`."""
        earlier = StudyRecord.load(folder)
        outputs = OutputFolder(folder, say, is_study=earlier is not None)
        archived = [
            int(path.parent.name)
            for path in folder.glob(f"{REVISIONS}/*/{RECORD_FILE}")
            if path.parent.name.isdecimal()
        ]
        revision = earlier.revision if earlier else max(archived, default=0) + 1
        extends = earlier and earlier.identity == self.identity and set(earlier.design.seeds) <= set(self.design.seeds)
        if not extends and (earlier or outputs.own_outputs()):
            archive = outputs.archive(REVISIONS, revision, also=[RECORD_FILE] if earlier else [])
            say(f"The study has changed, so its earlier outputs were moved to {archive}.")
            revision = int(archive.name) + 1
        outputs.save()
        saved = self.model_copy(update={"revision": revision})
        write_atomically(folder / RECORD_FILE, saved.model_dump_json())
        return saved


def require_own_folder(folder: Path, say: Callable[[str], None]) -> None:
    """Refuses a study before any work if its folder holds someone else's files under the names that it needs."""
    records = {folder / kind.file_name: kind.load(folder) for kind in (StudyRecord, Journal)}
    if foreign := [path for path, record in records.items() if os.path.lexists(path) and record is None]:
        raise in_the_way(foreign)
    outputs = OutputFolder(folder, say, is_study=records[folder / RECORD_FILE] is not None)
    outputs.require_free([*REPORT_FILES, *outputs.outputs()])


def references_in(folder: Path) -> list[StoreReferences]:
    """Returns a folder's study, the search that chose its cells, and any search that has begun since."""
    record = StudyRecord.load(folder)
    return [
        references for references in (record, record.search if record else None, Journal.load(folder)) if references
    ]


def recorded_precision(folder: Path, store: Store) -> Precision | None:
    """A study's first training settles `auto`, so that other hardware does not split its seeds between precisions."""
    for references in references_in(folder):
        if any(store.stage(key).exists() or store.checkpoint(key).exists() for key in references.keys):
            return references.auto_precision
    return None
