"""The `scenesweep` command: options and exit statuses around the calls of the Python API."""

import json
import shlex
import signal
import sys
from bdb import BdbQuit
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sweeps
from analysis.escaping import csv_text
from sweeps.cli.options import (
    Address,
    AsJson,
    Baseline,
    By,
    Calibrate,
    Data,
    Device,
    Domain,
    Gain,
    Lower,
    Margin,
    Out,
    Overrides,
    PretrainData,
    Runs,
    SeedColumn,
    Seeds,
    StudyName,
    Uncorrected,
    Unpaired,
    Value,
)
from sweeps.cli.statuses import FAILED, INTERRUPTED
from sweeps.environment import without_credentials

app = typer.Typer(
    help="Grids of domain-shift methods for acoustic scene classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Work with a corpus.", no_args_is_help=True)
app.add_typer(data_app, name="data")
node_app = typer.Typer(help="Run a node of a Ray cluster. Other options go to `ray start`.", no_args_is_help=True)
app.add_typer(node_app, name="node")
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command()
def run(
    study: StudyName,
    data: Data = None,
    pretrain_data: PretrainData = None,
    out: Out = Path("runs"),
    seeds: Seeds = None,
    overrides: Overrides = None,
    address: Address = None,
    nodes: Annotated[int | None, Option(metavar="N", help="The cluster's worker nodes, to wait for.")] = None,
    tracking_uri: Annotated[str | None, Option(help="An MLflow server. [default: SQLite in the workspace]")] = None,
    debug: Annotated[bool, Option("--debug", help="Try a few steps of each stage in this process.")] = False,
) -> None:
    """Run what is missing, then report."""
    given: dict[str, Any] = {"data": data, "pretrain_data": pretrain_data, "out": out, "seeds": seeds}
    given["overrides"] = overrides or ()
    if debug:
        if address or nodes is not None or tracking_uri:
            print("Warning: --debug uses none of --address, --nodes and --tracking-uri.", file=sys.stderr)
        # A debugger's `quit` raises this.
        with suppress(BdbQuit):
            sweeps.debug(study, **given)
        return
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        from sweeps.api.arguments import study_in_workspace
        from sweeps.api.studies import execute

        outcome = execute(*study_in_workspace(study, **given), address, nodes, tracking_uri, quiet=False, shown_out=out)
    except KeyboardInterrupt:
        command = shlex.join(["scenesweep", *map(without_credentials, sys.argv[1:])])
        print(f"\nInterrupted. Finished stages and checkpoints are kept. To resume:\n  {command}", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if outcome.errors:
        raise typer.Exit(FAILED)


@app.command()
def plan(
    study: StudyName,
    data: Data = None,
    pretrain_data: PretrainData = None,
    out: Out = Path("runs"),
    seeds: Seeds = None,
    overrides: Overrides = None,
    measure: Annotated[bool, Option("--measure", help="Time a few steps, and predict hours and disk.")] = False,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Count cells and trainings. Starts nothing, unless it is to measure."""

    planned = sweeps.plan(
        study,
        data=data,
        pretrain_data=pretrain_data,
        out=out,
        seeds=seeds,
        overrides=overrides or (),
        measure=measure,
        address=address,
        show=not as_json,
    )
    _print_json(planned, as_json)


@app.command()
def init(
    name: Annotated[str, Argument(help="A bundled study.")],
    to: Annotated[Path | None, Option(help="The file to write. [default: NAME.yaml]")] = None,
) -> None:
    """Write a bundled study, commented, to edit."""

    print(f"Wrote {sweeps.init(name, to)}")


@app.command()
def status(out: Out = Path("runs"), as_json: AsJson = False) -> None:
    """Show each study's done, running, waiting and failed stages."""

    _print_json(sweeps.status(out, show=not as_json), as_json)


@app.command()
def report(
    source: Annotated[Path, Argument(help="A study's folder, or a CSV of results.")],
    to: Annotated[Path | None, Option(help="The folder to write. [default: the study's, or CSV-report]")] = None,
    value: Value = None,
    seed: SeedColumn = None,
    by: By = None,
    n: Runs = None,
    domain: Domain = None,
    baseline: Baseline = None,
    unpaired: Unpaired = False,
    lower_is_better: Lower = False,
    uncorrected: Uncorrected = False,
    margin: Margin = None,
    gain: Gain = None,
) -> None:
    """Write tables, tests, figures and report.html. Works on a partial study."""

    sweeps.report(
        source,
        to=to,
        value=value,
        seed=seed,
        by=by or (),
        n=n,
        domain=domain,
        baseline=baseline,
        unpaired=unpaired,
        lower_is_better=lower_is_better,
        uncorrected=uncorrected,
        margin=margin,
        gain=gain,
        show=True,
    )


@app.command()
def compare(
    sources: Annotated[list[Path], Argument(help="A CSV of runs or of published means, or one or two study folders.")],
    value: Value = None,
    seed: SeedColumn = None,
    by: By = None,
    n: Runs = None,
    domain: Domain = None,
    baseline: Baseline = None,
    unpaired: Unpaired = False,
    lower_is_better: Lower = False,
    uncorrected: Uncorrected = False,
    margin: Margin = None,
    gain: Gain = None,
    as_json: AsJson = False,
) -> None:
    """Print the statistical tests alone."""

    compared = sweeps.compare(
        *sources,
        value=value,
        seed=seed,
        by=by or (),
        n=n,
        domain=domain,
        baseline=baseline,
        unpaired=unpaired,
        lower_is_better=lower_is_better,
        uncorrected=uncorrected,
        margin=margin,
        gain=gain,
        show=not as_json,
    )
    _print_json(compared, as_json)


@app.command()
def ui(out: Out = Path("runs"), port: Annotated[int, Option(min=1, max=65_535)] = 5_000) -> None:
    """Open MLflow's UI on the workspace."""

    from sweeps.api.upkeep import become_ui

    become_ui(out, port)


@data_app.command()
def check(
    data: Annotated[Path, Argument(help="A corpus folder or a manifest.")],
    overrides: Overrides = None,
    quick: Annotated[bool, Option("--quick", help="Read only the headers.")] = False,
    write: Annotated[Path | None, Option(metavar="FILE", help="Write the split as a manifest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Validate a corpus and print its splits."""

    checked = sweeps.check_data(data, overrides=overrides or (), quick=quick, write=write, show=not as_json)
    _print_json(checked, as_json)


@data_app.command()
def fetch(
    name: Annotated[str, Argument(help="tut2018, tau2019, tau2020, tau2022 or cas2023.")],
    to: Annotated[Path, Option(help="The corpus goes into TO/NAME.")] = Path("data"),
    archives: Annotated[Path | None, Option(help="Where archives are, or go. [default: TO/NAME/archives]")] = None,
    mirror: Annotated[str | None, Option(help="A server that stands in for Zenodo and GitHub.")] = None,
) -> None:
    """Download and unpack a public corpus."""

    print(
        f"The corpus is in {sweeps.fetch_data(name, to=to, archives=archives, mirror=mirror)}. Its archives can be "
        "deleted."
    )


@app.command()
def export(
    study_folder: Annotated[Path, Argument(help="A study's folder, such as runs/table1.")],
    cell: Annotated[str | None, Option(help="The cell's label, such as 'MVN-CADA, dependent'.")] = None,
    to: Annotated[Path, Option(help="The folder to write.")] = Path("model"),
    seed: Annotated[int | None, Option(help="[default: the best on source validation clips]")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Average all of the cell's seeds.")] = False,
    onnx: Annotated[bool, Option("--onnx", help="Add model.onnx, from waveforms to probabilities.")] = False,
    mlflow: Annotated[bool, Option("--mlflow", help="Add an MLflow model, in the subfolder mlflow.")] = False,
    device: Device = None,
    calibrate: Calibrate = None,
) -> None:
    """Write a cell's model as a portable folder."""

    card = sweeps.export(
        study_folder,
        to,
        cell=cell,
        seed=seed,
        ensemble=ensemble,
        onnx=onnx,
        mlflow=mlflow,
        device=device,
        calibrate=calibrate,
    )
    print(
        f"Wrote {to}: {card.provenance['cell']}, seed {', '.join(map(str, card.seeds))} "
        f"({card.provenance['selection']})."
    )


@app.command()
def predict(
    model: Annotated[Path, Argument(help="An exported model.")],
    audio: Annotated[list[Path], Argument(help="Audio files, folders of them, or lists with a device per file.")],
    device: Device = None,
    calibrate: Calibrate = None,
    channel: Annotated[int | None, Option(help="The channel to hear, from 1. [default: as in training]")] = None,
    segments: Annotated[bool, Option("--segments", help="A row per clip length, not per file.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add every class's probability.")] = False,
    submission: Annotated[Path | None, Option(metavar="FILE", help="Also write a DCASE submission.")] = None,
    trust_code: Annotated[bool, Option("--trust-code", help="Run the network code in the model's folder.")] = False,
) -> None:
    """Print a CSV of path, label and probability."""

    loaded = sweeps.load_model(model, device=device, calibrate=calibrate, channel=channel, trust_code=trust_code)
    for row in loaded.rows(audio, segments=segments, probabilities=probabilities, submission=submission):
        print(csv_text([row]), end="")


@app.command()
def clean(
    out: Out = Path("runs"), yes: Annotated[bool, Option("--yes", help="Remove it without asking.")] = False
) -> None:
    """Show what no study needs, and remove it if confirmed."""

    def confirm(found: Mapping[str, Any]) -> bool:
        for section, unneeded in found.items():
            print(f"{section}: {unneeded['entries']:,} unneeded, {unneeded['bytes'] / 1e6:,.1f} MB")
        agreed = bool(found) and (yes or (sys.stdin.isatty() and typer.confirm("Remove them?")))
        print(
            "Removing them." if agreed else "Nothing was removed. --yes confirms." if found else "Everything is needed."
        )
        return agreed

    sweeps.clean(out, remove=confirm)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check this machine's GPUs and fast path. Paste the output into a bug report."""

    diagnosis = sweeps.doctor(show=not as_json)
    _print_json(diagnosis, as_json)
    if not diagnosis["healthy"]:
        raise typer.Exit(FAILED)


@node_app.command(context_settings=PASS_ON)
def head(context: typer.Context) -> None:
    """Run the head, until it is stopped."""

    from sweeps.api.upkeep import become_node

    raise typer.Exit(become_node(None, context.args))


@node_app.command(context_settings=PASS_ON)
def worker(address: Annotated[str, Argument(help="The head's HOST:PORT.")], context: typer.Context) -> None:
    """Run a worker, until it is stopped."""

    from sweeps.api.upkeep import become_node

    raise typer.Exit(become_node(address, context.args))


def _print_json(result: object, wanted: bool) -> None:
    if wanted:
        print(json.dumps(result, indent=2, allow_nan=False))
