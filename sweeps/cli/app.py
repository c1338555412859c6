"""The `scenesweep` command. Libraries load inside each command, so that help appears at once."""

import faulthandler
import gc
import json
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from analysis.errors import ResultsError
from asc.errors import InputError
from trainables.worker import tune_process

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
Shown = TypeVar("Shown")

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

StudyName = Annotated[str, Argument(help="A YAML file, or a bundled study such as demo or table1.")]
Data = Annotated[Path | None, Option(help="A corpus folder or a manifest.")]
PretrainData = Annotated[Path | None, Option(help="The corpus that the semi-supervised recipe pretrains on.")]
Address = Annotated[str | None, Option(help="A Ray cluster. [default: a private local one]")]
Out = Annotated[Path, Option(help="The workspace.")]
Seeds = Annotated[int | None, Option(help="Use seeds 0 to N-1.", metavar="N")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Value = Annotated[
    str | None, Option(metavar="COLUMN", help="The score to analyse. [default: the study's, or accuracy]")
]
SeedColumn = Annotated[str | None, Option(metavar="COLUMN", help="The seed that pairs the runs. [default: seed]")]
By = Annotated[list[str] | None, Option(metavar="COLUMNS", help="What tells the methods apart. [default: all others]")]
Runs = Annotated[int | None, Option("--n", min=2, help="Runs behind each published mean.")]
Domain = Annotated[str | None, Option(help="The test domain: source, target or a device. [default: target]")]
Baseline = Annotated[str | None, Option(metavar="CELL", help="The cell that all others are tested against.")]
Unpaired = Annotated[bool, Option("--unpaired", help="The runs are unrelated: use Welch's test.")]
Lower = Annotated[bool, Option("--lower-is-better", help="The score is an error or a loss.")]
Uncorrected = Annotated[bool, Option("--uncorrected", help="Choose bold cells as the paper does, without Holm.")]
Margin = Annotated[float | None, Option(help="Also test equivalence within this many points.")]
Gain = Annotated[float | None, Option(help="Give the seeds needed to detect this gain.")]


@app.command()
def run(
    study: StudyName,
    data: Data = None,
    pretrain_data: PretrainData = None,
    out: Out = Path("runs"),
    seeds: Seeds = None,
    overrides: Overrides = None,
    address: Address = None,
    tracking_uri: Annotated[str | None, Option(help="An MLflow server. [default: SQLite in the workspace]")] = None,
) -> None:
    """Run what is missing, then report."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        from sweeps.cli.printing import show_table
        from sweeps.commands.run import run_study
        from sweeps.config.grid import load_study
        from sweeps.data.datasets import Corpora
        from sweeps.progress import Display
        from sweeps.workspace import Workspace

        workspace = Workspace.at(out)
        loaded = load_study(study, seeds, overrides or (), workspace.store)
        corpora = Corpora.of(loaded, data, pretrain_data, workspace)
        outcome = run_study(loaded, corpora, workspace, address, tracking_uri, Display())
    except KeyboardInterrupt:
        from sweeps.environment import without_credentials

        command = shlex.join(["scenesweep", *map(without_credentials, sys.argv[1:])])
        print(f"\nInterrupted. Finished stages and checkpoints are kept. To resume:\n  {command}", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if outcome.table:
        show_table(outcome.table)
        print(f"Report: {outcome.folder / 'report.html'}")
    if outcome.record and outcome.record.search:
        print(f"Winner: {outcome.folder / 'winner.yaml'}")
    if not tracking_uri:
        print(f"Runs:   scenesweep ui --out {shlex.quote(str(out))}")
    if outcome.errors:
        print(
            f"Stages failed, and the next run tries them again. Tracebacks: {workspace.store.root / 'failures'}",
            file=sys.stderr,
        )
        for cause, stages in outcome.errors.items():
            print(f"  {stages} × {cause}", file=sys.stderr)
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
    from sweeps import api
    from sweeps.cli import printing

    planned = api.plan(
        study,
        data=data,
        pretrain_data=pretrain_data,
        out=out,
        seeds=seeds,
        overrides=overrides or (),
        measure=measure,
        address=address,
    )
    _show(planned, as_json, printing.show_plan)


@app.command()
def init(
    name: Annotated[str, Argument(help="A bundled study.")],
    to: Annotated[Path | None, Option(help="The file to write. [default: NAME.yaml]")] = None,
) -> None:
    """Write a bundled study, commented, to edit."""
    from sweeps import api

    print(f"Wrote {api.init(name, to)}")


@app.command()
def status(out: Out = Path("runs"), as_json: AsJson = False) -> None:
    """Show each study's done, running, waiting and failed stages."""
    from sweeps import api
    from sweeps.cli import printing

    _show(api.status(out), as_json, printing.show_status)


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
    from sweeps.cli import printing
    from sweeps.commands import report as reporting
    from sweeps.progress import Display

    request = reporting.Request(
        value, seed, by or (), n, domain, baseline, unpaired, lower_is_better, uncorrected, margin, gain
    )
    outputs = reporting.report(source, to, request, Display())
    printing.show_table(outputs.table)
    print(f"Report: {outputs.folder / 'report.html'}")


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
    from analysis.report import outputs
    from sweeps.cli import printing
    from sweeps.commands import report as reporting

    request = reporting.Request(
        value, seed, by or (), n, domain, baseline, unpaired, lower_is_better, uncorrected, margin, gain
    )
    analysis = reporting.analyse(sources, request)
    _show(outputs.as_json(analysis), as_json, lambda _: printing.show_comparison(analysis))


@app.command()
def ui(out: Out = Path("runs"), port: Annotated[int, Option(min=1, max=65_535)] = 5_000) -> None:
    """Open MLflow's UI on the workspace."""
    from sweeps.tracking.ui import serve
    from sweeps.workspace import Workspace

    serve(Workspace.existing(out), port)


@data_app.command()
def check(
    data: Annotated[Path, Argument(help="A corpus folder or a manifest.")],
    overrides: Overrides = None,
    quick: Annotated[bool, Option("--quick", help="Read only the headers.")] = False,
    write: Annotated[Path | None, Option(metavar="FILE", help="Write the split as a manifest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Validate a corpus and print its splits."""
    from sweeps import api
    from sweeps.cli import printing

    _show(api.check_data(data, overrides=overrides or (), quick=quick, write=write), as_json, printing.show_data)


@data_app.command()
def fetch(
    name: Annotated[str, Argument(help="tut2018, tau2019, tau2020, tau2022 or cas2023.")],
    to: Annotated[Path, Option(help="The corpus goes into TO/NAME.")] = Path("data"),
    archives: Annotated[Path | None, Option(help="Where archives are, or go. [default: TO/NAME/archives]")] = None,
    mirror: Annotated[str | None, Option(help="A server that stands in for Zenodo.")] = None,
) -> None:
    """Download and unpack a public corpus."""
    from sweeps import api

    print(
        f"The corpus is in {api.fetch_data(name, to=to, archives=archives, mirror=mirror)}. Its archives can be "
        "deleted."
    )


@app.command()
def export(
    study_folder: Annotated[Path, Argument(help="A study's folder, such as runs/table1.")],
    cell: Annotated[str | None, Option(help="The cell's label, such as 'MVN-CADA, dependent'.")] = None,
    to: Annotated[Path, Option(help="The folder to write.")] = Path("model"),
    seed: Annotated[int | None, Option(help="[default: the best on source validation clips]")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Average all of the cell's seeds.")] = False,
) -> None:
    """Write a cell's model as a portable folder."""
    from sweeps import api

    card = api.export(study_folder, to, cell=cell, seed=seed, ensemble=ensemble)
    print(
        f"Wrote {to}: {card.provenance['cell']}, seed {', '.join(map(str, card.seeds))} "
        f"({card.provenance['selection']})."
    )


@app.command()
def predict(
    model: Annotated[Path, Argument(help="An exported model.")],
    audio: Annotated[list[Path], Argument(help="Audio files, or folders of them.")],
    device: Annotated[str | None, Option(help="The recorder, if the model knows it.")] = None,
    calibrate: Annotated[Path | None, Option(help="A folder of unlabelled audio from a new recorder.")] = None,
    segments: Annotated[bool, Option("--segments", help="A row per clip length, not per file.")] = False,
    trust_code: Annotated[bool, Option("--trust-code", help="Run the network code in the model's folder.")] = False,
) -> None:
    """Print a CSV of path, label and probability."""
    from analysis.escaping import csv_text
    from sweeps.commands.predict import predict_rows
    from sweeps.progress import Display

    for row in predict_rows(model, audio, device, calibrate, segments, trust_code, Display()):
        print(csv_text([row]), end="")


@app.command()
def clean(
    out: Out = Path("runs"), yes: Annotated[bool, Option("--yes", help="Remove it without asking.")] = False
) -> None:
    """Show what no study needs, and remove it if confirmed."""
    from sweeps.commands.clean import Unneeded, clean_workspace
    from sweeps.progress import Display
    from sweeps.workspace import Workspace

    def confirm(found: dict[str, Unneeded]) -> bool:
        for section, own in found.items():
            print(f"{section}: {own['entries']:,} unneeded, {own['bytes'] / 1e6:,.1f} MB")
        agreed = bool(found) and (yes or (sys.stdin.isatty() and typer.confirm("Remove them?")))
        print(
            "Removing them." if agreed else "Nothing was removed. --yes confirms." if found else "Everything is needed."
        )
        return agreed

    clean_workspace(Workspace.existing(out), confirm, Display())


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check this machine's GPUs and fast path. Paste the output into a bug report."""
    from sweeps import api
    from sweeps.cli import printing

    diagnosis = api.doctor()
    _show(diagnosis, as_json, printing.show_diagnosis)
    if not diagnosis["healthy"]:
        raise typer.Exit(FAILED)


@node_app.command(context_settings=PASS_ON)
def head(context: typer.Context) -> None:
    """Run the head, until it is stopped."""
    from sweeps.commands.node import run_node

    raise typer.Exit(run_node(None, context.args))


@node_app.command(context_settings=PASS_ON)
def worker(address: Annotated[str, Argument(help="The head's HOST:PORT.")], context: typer.Context) -> None:
    """Run a worker, until it is stopped."""
    from sweeps.commands.node import run_node

    raise typer.Exit(run_node(address, context.args))


def _show(result: Shown, as_json: bool, for_people: Callable[[Shown], Any]) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        for_people(result)


def main() -> None:
    # A user's code is tried in this process, and a crash in it must show where it happened.
    faulthandler.enable(all_threads=False)
    tune_process()
    try:
        app(prog_name="scenesweep")
    except (InputError, ResultsError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(FAILED)
    finally:
        # Or the interpreter would search every library's objects for garbage on its way out.
        gc.freeze()
