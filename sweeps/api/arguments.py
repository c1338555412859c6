"""Turns the arguments that several calls share into what the commands take."""

from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.config.python_values import Overrides, Seeds
from sweeps.config.studyfile import StudySource
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    from sweeps.config.study import Study
    from sweeps.data.datasets import Corpora


def optional_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def study_in_workspace(
    study: StudySource,
    data: str | Path | None,
    pretrain_data: str | Path | None,
    out: str | Path,
    seeds: Seeds,
    overrides: Overrides,
) -> "tuple[Study, Corpora, Workspace]":
    from sweeps.config.grid import load_study
    from sweeps.data.datasets import Corpora

    workspace = Workspace.at(out)
    loaded = load_study(study, seeds, overrides, workspace.store, optional_path(data))
    return loaded, Corpora.of(loaded, optional_path(data), optional_path(pretrain_data), workspace), workspace
