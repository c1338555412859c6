"""Describes the outcome of each command."""

import shlex
import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.results.design import describe_field
from analysis.tables.table import Table
from sweeps.printing.tables import show_table
from sweeps.progress import TRAINING_HEADER, training_row

if TYPE_CHECKING:
    from analysis.analyse import Analysis
    from sweeps.commands.check_data import DataReport
    from sweeps.commands.doctor import Diagnosis
    from sweeps.commands.plan import Plan
    from sweeps.commands.run import Outcome
    from sweeps.commands.status import Status


def show_report(table: Table, folder: Path) -> None:
    show_table(table)
    print(f"Report: {folder / 'report.html'}")


def show_run(outcome: "Outcome", local_tracking: str | Path | None, tracebacks: Path) -> None:
    """`local_tracking` is the workspace as the user named it, if the runs were tracked there."""
    if outcome.table:
        show_report(outcome.table, outcome.folder)
    if outcome.record and outcome.record.search:
        print(f"Winner: {outcome.folder / 'winner.yaml'}")
    if local_tracking:
        print(f"Runs:   scenesweep ui --out {shlex.quote(str(local_tracking))}")
    if outcome.errors:
        heading = f"Stages failed, and the next run tries them again. Tracebacks: {tracebacks}"
        print(
            heading, *(f"{stages} × {cause}" for cause, stages in outcome.errors.items()), sep="\n  ", file=sys.stderr
        )


def show_plan(plan: "Plan") -> None:
    origin = (
        f"after a search of {plan['candidates']:,} candidates"
        if plan["candidates"]
        else f"from {plan['combinations']:,} combinations"
    )
    print(f"{plan['study']}: {plan['cells']:,} cells ({origin}) × {plan['seeds']:,} seeds")
    later = f"{plan['finetunings']:,} fine-tunings" if plan["finetunings"] else f"{plan['adaptations']:,} adaptations"
    print(
        f"{'About ' if plan['candidates'] and plan['remaining'] else ''}{plan['trainings']:,} trainings: "
        f"{plan['pretrainings']:,} pretrainings and {later} "
        f"({plan['trainings_without_sharing']:,} if cells shared none)"
    )
    for derived_columns in plan["receptive_fields"]:
        print(f"ρ = {derived_columns['model.rho']}: a receptive field of {describe_field(derived_columns)}")
    for network in plan["networks"]:
        name = network["cell"] if len(plan["networks"]) > 1 else "The network"
        cost = f"{network['parameters']:,} parameters, {network['bytes']:,} bytes, {network['macs']:,} MACs a clip"
        print(f"{name}: {cost}{', which is beyond the limits' if network['beyond_limits'] else ''}")
    assumed = plan["remaining"] < plan["trainings"] and not plan["data_checked"]
    print(
        f"{plan['remaining']:,} to run"
        + (", if the data is that of the last run (check with --data)" if assumed else "")
    )
    if plan["hours"] is not None:
        print(
            f"About {timedelta(seconds=round(3_600 * plan['hours']))} and {plan['disk_gb']:.3g} GB on "
            f"{plan['measured_on']}, "
            "or less where training stops early"
        )


def show_status(status: "Status") -> None:
    rows = [
        [study, kind, *map(str, counts.values())]
        for study, kinds in status["studies"].items()
        for kind, counts in kinds.items()
    ]
    caption = f"Running now: {status['driver']}." if status["driver"] else "No study is running."
    show_table(Table(["Study", "Stage", "Done", "Running", "Waiting", "Failed"], rows, caption, labels=2))
    if status["trainings"]:
        show_table(Table(TRAINING_HEADER, list(map(training_row, status["trainings"]))))


def _has_devices(report: "DataReport") -> bool:
    from sweeps.recipes.registry import RECIPES

    return RECIPES[report["recipe"]].data_role == "devices"


def _sizes_table(report: "DataReport") -> Table:
    if not _has_devices(report):
        sizes = [
            [split, "labelled" if name == "target" else name, f"{clips:,}"]
            for split, own in report["splits"].items()
            for name, clips in own.items()
        ]
        return Table(["Split", "Kind", "Clips"], sizes, f"{len(report['classes'])} classes.", labels=2)
    rows = []
    for device in (report["source"], *report["targets"]):
        role = "source" if device == report["source"] else "unseen target" if device in report["unseen"] else "target"
        rows.append([device, role, *(f"{clips.get(device, 0):,}" for clips in report["splits"].values())])
    caption = (
        f"{len(report['classes'])} classes. Source clips dropped as parallel to a target clip: "
        f"{report['dropped_parallel']:,}."
    )
    return Table(["Device", "Role", "Training", "Validation", "Test"], rows, caption, labels=2)


def show_data(report: "DataReport") -> None:
    show_table(_sizes_table(report))
    adapts = _has_devices(report)
    columns = {
        f"{split}, {device}" if adapts else split: counts
        for split, devices in report["by_class"].items()
        for device, counts in devices.items()
        if counts and "" not in counts
    }
    rows = [[name, *(f"{counts.get(name, 0):,}" for counts in columns.values())] for name in report["classes"]]
    show_table(
        Table(
            ["Class", *columns],
            rows,
            ("Target labels are read for test clips only. " if adapts else "")
            + f"Unlabelled clips left unused: {report['unused']:,}.",
        )
    )
    print(report["clips"])
    for warning in report["warnings"]:
        print(f"Warning: {warning}")


def show_comparison(analysis: "Analysis") -> None:
    from analysis.findings import findings
    from analysis.tables.details import seeds_table, tests_by_family
    from analysis.tables.main import main_table

    show_table(main_table(analysis))
    for family in tests_by_family(analysis):
        print(f"{family.title}\n")
        show_table(family.table)
    if seeds := seeds_table(analysis):
        show_table(seeds)
    print(*(finding.text for finding in findings(analysis)), sep="\n")


def show_diagnosis(diagnosis: "Diagnosis") -> None:
    print("Versions:", ", ".join(f"{name} {version}" for name, version in diagnosis["versions"].items()))
    print("System:", diagnosis["system"])
    headers = "with" if diagnosis["python_headers"] else "without"
    print(f"C compiler: {diagnosis['compiler'] or 'none'}, {headers} Python.h")
    for index, gpu in enumerate(diagnosis["gpus"]):
        print(f"GPU {index}:", gpu["description"] or f"cannot be used: {gpu['problem']}")
    if not diagnosis["gpus"]:
        print("GPU: torch sees none")
    print(f"One seed of the Kaggle CNN on {diagnosis['device']}, in {diagnosis['precision']}:")
    for way, trial in diagnosis["trials"].items():
        if trial["problem"]:
            print(f"  {way}: cannot be used: {trial['problem']}")
        else:
            agrees = "" if way == "eager" else ", and agrees with the eager step"
            print(f"  {way}: {trial['steps_per_second']:,.1f} steps a second{agrees}")
