"""What a run's report was made from, so that running a finished study again neither redraws it nor loads MLflow."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

import analysis
from analysis.tables.table import Table
from asc.digest import digest
from sweeps.records.study import StudyRecord
from sweeps.workspace import Workspace
from trainables.store.folders import RECORD, write_atomically


class ReportCache(BaseModel):
    basis: str
    files: dict[str, str]
    """Each output's size and time, by its path in the study's folder."""
    table: Table
    tracked: str | None = None
    """The state of the workspace's MLflow database when it had every run."""

    @staticmethod
    def issue(record: StudyRecord, workspace: Workspace, table: Table, files: Iterable[Path]) -> "ReportCache":
        folder = workspace.study(record.design.name)
        stamps = {path.relative_to(folder).as_posix(): _stamp(path) for path in files}
        return ReportCache(basis=_basis(record, workspace), files=stamps, table=table)

    @staticmethod
    def valid(record: StudyRecord, workspace: Workspace) -> "ReportCache | None":
        """None if the stages, the outputs or the code that reports have changed since."""
        try:
            cached = ReportCache.model_validate_json(_path(record, workspace).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        folder = workspace.study(record.design.name)
        intact = all(_stamp(folder / name) == stamp for name, stamp in cached.files.items())
        return cached if intact and cached.basis == _basis(record, workspace) else None

    def save(self, record: StudyRecord, workspace: Workspace) -> None:
        write_atomically(_path(record, workspace), self.model_dump_json())


def _path(record: StudyRecord, workspace: Workspace) -> Path:
    return workspace.store.root / "receipts" / f"{digest(record.design.name)}.json"


def _basis(record: StudyRecord, workspace: Workspace) -> str:
    code = [
        path
        for package in (Path(analysis.__file__).parent, Path(__file__).parents[1])
        for path in sorted(package.rglob("*.*"))
        if path.suffix != ".pyc"
    ]
    stages = [workspace.store.stage(key) / RECORD for key in record.keys]
    return digest(record.model_dump_json(), list(map(_stamp, (*code, *stages))))


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
