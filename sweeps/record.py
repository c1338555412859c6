"""A study folder's record of its cells and keys. Reports and tracking read this, and never recompute a key."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from analysis.design import Design
from asc.digest import digest
from asc.errors import InputError
from asc.settings import Precision
from sweeps.graph import DataKeys, Graph
from trainables.stages import Kind
from trainables.store import write_atomically

RECORD_FILE = "study.json"
REVISIONS = "revisions"
# What `analysis` writes into a study's folder.
OUTPUTS = (
    "results.csv",
    "tests.csv",
    "report.html",
    "table.md",
    "table.csv",
    "table.tex",
    "figure2.png",
    "figure2.pdf",
    "figures",
)


class StageKeys(BaseModel):
    kind: Kind
    label: str
    keys: list[str]
    """In the order of the seeds."""


class CellRecord(BaseModel):
    config: dict[str, Any]
    dataset: str
    chain: list[str]
    """Its entries in `stages`, from pretraining to evaluation."""


class StudyRecord(BaseModel):
    revision: int = 1
    design: Design
    cells: list[CellRecord]
    stages: dict[str, StageKeys]
    data: dict[str, DataKeys]
    auto_precision: Precision
    generated_corpus: str | None
    code: list[str]
    """These two are keys in the store."""

    @property
    def synthetic(self) -> bool:
        return self.generated_corpus is not None

    @staticmethod
    def of(
        graph: Graph, data: dict[str, DataKeys], auto_precision: Precision, generated_corpus: str | None
    ) -> "StudyRecord":
        stages = {}
        for cell, chain in zip(graph.design.cells, graph.chains, strict=True):
            for template in chain:
                if template.id not in stages:
                    label = cell.training_label(template.spec.kind)
                    stages[template.id] = StageKeys(kind=template.spec.kind, label=label, keys=graph.keys[template.id])
        cells = [
            CellRecord(
                config=config.model_dump(mode="json"), dataset=chain[-1].dataset, chain=[stage.id for stage in chain]
            )
            for config, chain in zip(graph.configs, graph.chains, strict=True)
        ]
        specs = [template.spec.model_dump() for template in graph.templates.values()]
        code = sorted({spec[name] for spec in specs for name in ("model_code", "method_code") if name in spec})
        return StudyRecord(
            design=graph.design,
            cells=cells,
            stages=stages,
            data=data,
            auto_precision=auto_precision,
            generated_corpus=generated_corpus,
            code=code,
        )

    @staticmethod
    def load(folder: Path) -> "StudyRecord | None":
        path = folder / RECORD_FILE
        try:
            return StudyRecord.model_validate_json(path.read_bytes()) if path.is_file() else None
        except ValidationError:
            raise InputError(
                f"{path} is damaged. Delete it and run the study again: finished stages are reused."
            ) from None

    @property
    def identity(self) -> str:
        """Everything but the seeds."""
        return digest(self.design.model_dump(mode="json", exclude={"seeds"}), [cell.chain for cell in self.cells])

    def chain_keys(self, cell: int) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each seed with its stages' keys."""
        columns = (self.stages[name].keys for name in self.cells[cell].chain)
        return zip(self.design.seeds, zip(*columns, strict=True), strict=True)

    def save(self, folder: Path) -> "StudyRecord":
        """Any change but added seeds starts a revision, and the earlier outputs move to `revisions/<number>`."""
        earlier = StudyRecord.load(folder)
        archived = [int(path.name) for path in folder.glob(f"{REVISIONS}/*") if path.name.isdigit()]
        revision = earlier.revision if earlier else max(archived, default=0) + 1
        extends = earlier and earlier.identity == self.identity and set(earlier.design.seeds) <= set(self.design.seeds)
        # Without a record too: files of those names may then be the user's own.
        if not extends and (present := [name for name in (*OUTPUTS, RECORD_FILE) if (folder / name).exists()]):
            archive = folder / REVISIONS / str(revision)
            archive.mkdir(parents=True, exist_ok=True)
            for name in present:
                (folder / name).rename(archive / name)
            revision += 1
        saved = self.model_copy(update={"revision": revision})
        write_atomically(folder / RECORD_FILE, saved.model_dump_json())
        return saved
