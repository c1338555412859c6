"""The commands as Python calls. Each loads only the libraries that it needs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from asc.errors import InputError
from sweeps.config.grid import load_study
from sweeps.config.studyfile import BUNDLED, bundled_names
from sweeps.ownership import write_new
from sweeps.progress import Display
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from asc.deploy.folder import ModelCard
    from sweeps.commands.check_data import DataReport
    from sweeps.commands.clean import Unneeded
    from sweeps.commands.doctor import Diagnosis
    from sweeps.commands.plan import Plan
    from sweeps.commands.status import Status

Overrides = Mapping[str, Any] | Iterable[str]
"""`{"adapt.lr": 1e-4}`, or `["adapt.lr=1e-4"]` as on the command line."""


class StagesFailed(RuntimeError):
    """Some stages failed. `results` holds what the others gave."""

    def __init__(self, errors: dict[str, int], results: "pd.DataFrame") -> None:
        super().__init__("; ".join(f"{stages} × {cause}" for cause, stages in errors.items()))
        self.results = results


def run(
    study: str | Path,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: int | None = None,
    overrides: Overrides = (),
    address: str | None = None,
    tracking_uri: str | None = None,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Run what the workspace lacks, write the report, and return the rows of `results.csv`."""
    import pandas as pd

    from sweeps.commands.run import run_study
    from sweeps.data.datasets import Corpora
    from sweeps.results.collecting import Collection

    workspace = Workspace.at(out)
    loaded = load_study(study, seeds, _as_text(overrides), workspace.store)
    corpora = Corpora.of(loaded, _path(data), _path(pretrain_data), workspace)
    outcome = run_study(loaded, corpora, workspace, address, tracking_uri, Display(quiet))
    results = Collection(outcome.record, workspace.store).results().frame() if outcome.record else pd.DataFrame()
    if outcome.errors:
        raise StagesFailed(outcome.errors, results)
    return results


def plan(
    study: str | Path,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: int | None = None,
    overrides: Overrides = (),
    measure: bool = False,
    address: str | None = None,
) -> "Plan":
    """Count a study's cells and trainings, and how many the workspace lacks. `measure` adds hours and disk."""
    from sweeps.commands.plan import plan_study
    from sweeps.data.datasets import Corpora

    if address and not measure:
        raise InputError("--address names the cluster that --measure times. Without that, plan starts nothing.")
    workspace = Workspace.at(out)
    loaded = load_study(study, seeds, _as_text(overrides), workspace.store)
    corpora = Corpora.of(loaded, _path(data), _path(pretrain_data), workspace)
    return plan_study(loaded, corpora, workspace, Display(), measure, address)


def init(name: str, to: str | Path | None = None) -> Path:
    """Write a bundled study to edit."""
    if name not in bundled_names():
        raise InputError(f"There is no bundled study {name!r}. There are: {', '.join(bundled_names())}.")
    path = Path(to or f"{name}.yaml")
    write_new(path, (BUNDLED / f"{name}.yaml").read_bytes())
    return path


def status(out: str | Path = "runs") -> "Status":
    """Count each study's stages by state."""
    from sweeps.commands.status import workspace_status

    return workspace_status(Workspace.existing(out))


def report(source: str | Path, *, to: str | Path | None = None, **options: Any) -> Path:
    """Write tables, tests, figures and `report.html`, and return their folder. Options are those of the command."""
    from sweeps.commands import report as reporting

    return reporting.report(Path(source), _path(to), reporting.Request(**options), Display()).folder


def compare(*sources: str | Path, **options: Any) -> dict[str, Any]:
    """What `scenesweep compare --json` prints. Options are those of the command."""
    from analysis.report.outputs import as_json
    from sweeps.commands import report as reporting

    return as_json(reporting.analyse([Path(source) for source in sources], reporting.Request(**options)))


def check_data(
    data: str | Path, *, overrides: Overrides = (), quick: bool = False, write: str | Path | None = None
) -> "DataReport":
    """Validate a corpus and give its splits. `write` names a new file for the split as a manifest."""
    from sweeps.commands.check_data import check_corpus

    return check_corpus(Path(data).expanduser(), _as_text(overrides), quick, _path(write), Display())


def fetch_data(
    name: str, *, to: str | Path = "data", archives: str | Path | None = None, mirror: str | None = None
) -> Path:
    """Download and unpack a public corpus, and return its folder."""
    from asc.data.download.fetching import fetch
    from asc.data.download.releases import ZENODO, find_release

    release, display = find_release(name), Display()
    folder = Path(to).expanduser() / name.casefold()
    fetch(
        release,
        folder,
        _path(archives) or folder / "archives",
        mirror or ZENODO,
        display.say,
        display.console.is_terminal,
    )
    return folder


def export(
    study_folder: str | Path,
    to: str | Path,
    *,
    cell: str | None = None,
    seed: int | None = None,
    ensemble: bool = False,
) -> "ModelCard":
    """Write a cell's model as a portable folder, and return its description."""
    from sweeps.commands.export import export_cell

    return export_cell(Path(study_folder), cell, seed, ensemble, Path(to))


def predict(
    model: str | Path,
    audio: str | Path | Iterable[str | Path],
    *,
    device: str | None = None,
    calibrate: str | Path | None = None,
    segments: bool = False,
    trust_code: bool = False,
) -> "pd.DataFrame":
    """Label audio files, or the audio in folders, with an exported model."""
    import pandas as pd

    from sweeps.commands.predict import predict_rows

    paths = list(map(Path, [audio] if isinstance(audio, str | Path) else audio))
    header, *rows = predict_rows(Path(model), paths, device, _path(calibrate), segments, trust_code, Display())
    return pd.DataFrame(rows, columns=list(header))


def clean(out: str | Path = "runs", *, remove: bool = False) -> "dict[str, Unneeded]":
    """What no study of the workspace needs, by section of the store. It is removed only with `remove`."""
    from sweeps.commands.clean import clean_workspace

    return clean_workspace(Workspace.existing(out), lambda found: remove, Display())


def doctor() -> "Diagnosis":
    """Describe this machine, and compare its fast ways to run a step with the eager one."""
    from sweeps.commands.doctor import diagnose

    return diagnose(Display())


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _as_text(overrides: Overrides) -> Iterable[str]:
    if isinstance(overrides, Mapping):
        return [f"{key}={yaml.safe_dump(value, sort_keys=False)}" for key, value in overrides.items()]
    return overrides
