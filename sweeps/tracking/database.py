"""The workspace's own MLflow database."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from sweeps.ownership import in_the_way
from sweeps.workspace import Workspace

WORKSPACE_TAG = "scenesweep.workspace"
# SQLite keeps this number in the file's header, for the program that made the file.
APPLICATION_ID = int.from_bytes(b"swps")
OUR_EXPERIMENTS = f"SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = '{WORKSPACE_TAG}'"


def experiment_name(study: str) -> str:
    """MLflow's own `Default` experiment keeps its artifacts in the working folder."""
    return f"{study} (study)" if study.casefold() == "default" else study


def require_own_database(workspace: Workspace) -> None:
    """Refuses an `mlflow.db` that the user's own MLflow made."""
    path = workspace.tracking_database
    if os.path.lexists(path):
        # Opened as immutable, the file is only read, and gets no journal beside it.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            made_here = database.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
            if made_here or database.execute(OUR_EXPERIMENTS).fetchone():
                return
        raise in_the_way([path])
    if not workspace.exists() and (journals := _journals(workspace)):
        raise in_the_way(journals)


def _journals(workspace: Workspace) -> list[Path]:
    paths = (Path(f"{workspace.tracking_database}-{ending}") for ending in ("journal", "wal", "shm"))
    return [path for path in paths if path.exists()]


def database_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def create_database(workspace: Workspace, create_tables: Callable[[str], None]) -> None:
    """Builds the database aside, because MLflow cannot open one that a kill has left half made."""
    draft = workspace.store.open_draft("mlflow")
    create_tables(database_uri(draft / "new.db"))
    with closing(sqlite3.connect(draft / "new.db")) as new, closing(sqlite3.connect(draft / "whole.db")) as whole:
        new.backup(whole)
        whole.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    # The journal of a deleted database would be replayed into this one.
    for leftover in _journals(workspace):
        leftover.unlink()
    (draft / "whole.db").rename(workspace.tracking_database)


def follow_move(workspace: Workspace) -> None:
    """MLflow stores absolute paths to artifacts, and has no call to change them."""
    require_own_database(workspace)
    query = f"SELECT experiment_id, artifact_location FROM experiments WHERE experiment_id IN ({OUR_EXPERIMENTS})"
    with closing(sqlite3.connect(workspace.tracking_database, timeout=30)) as database, database:
        for number, stored in database.execute(query).fetchall():
            _, ours, name = stored.rpartition(f"/{workspace.tracking_artifacts.name}/")
            if ours and stored != (here := f"{workspace.tracking_artifacts.as_uri()}/{name}"):
                database.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (here, number))
                database.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                    (stored, here, number),
                )


def experiments_by_recency(path: Path) -> list[int]:
    """Lists the experiments that have runs. The first is the one that was last worked on."""
    query = (
        "SELECT experiment_id FROM runs WHERE lifecycle_stage = 'active' GROUP BY experiment_id "
        "ORDER BY max(start_time) DESC"
    )
    with closing(sqlite3.connect(path, timeout=30)) as database:
        return [int(number) for (number,) in database.execute(query)]


def tracked_state(workspace: Workspace, study: str) -> str | None:
    """Changes when the study's runs are deleted or reopened, or the workspace moves."""
    if not workspace.tracking_database.exists():
        return None
    query = (
        "SELECT count(*), sum(status = 'FINISHED'), max(end_time) FROM runs JOIN experiments USING (experiment_id) "
        "WHERE experiments.name = ? AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'"
    )
    with suppress(sqlite3.Error), closing(sqlite3.connect(workspace.tracking_database, timeout=30)) as database:
        runs = database.execute(query, (experiment_name(study),)).fetchone()
        return f"{workspace.root} {runs} {workspace.tracking_artifacts.exists()}"
    return None
