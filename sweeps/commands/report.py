"""Hands study folders and users' tables to the analysis."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from analysis.analyse import Analysis, Options
from analysis.report.filenames import DEVICE_TABLE, FIGURE_FILES, RESOLVED_STUDY
from analysis.report.outputs import render_outputs, results_csv
from analysis.results.averaging import Averaged, average, axes_beyond
from analysis.results.design import Cell, Design
from analysis.results.evidence import Evidence
from analysis.results.merging import merge
from analysis.results.reading import is_header, read_results
from analysis.results.scores import Results
from analysis.results.text_table import Columns, TextTable
from analysis.tables.table import Table
from asc.data.formats.tables import column_name, named_columns, read_table
from asc.errors import InputError
from sweeps.ownership import LABEL_FILE, OutputFolder
from sweeps.progress import Display
from sweeps.records.journal import Journal
from sweeps.records.study import StudyRecord
from sweeps.results.collecting import SCORE_COLUMNS, Collection, audio_notes
from sweeps.results.frames import FRAME_NAME, text_rows
from sweeps.results.labelling import label_files
from sweeps.workspace import Workspace
from trainables.store.folders import Store

Source = Path | pd.DataFrame
"""A study's folder, or a table of results."""


@dataclass(frozen=True)
class Request:
    """The options that `report` and `compare` share."""

    value: str | None = None
    seed: str | None = None
    by: str | Sequence[str] = ()
    n: int | None = None
    domain: str | None = None
    baseline: str | None = None
    unpaired: bool = False
    lower_is_better: bool = False
    uncorrected: bool = False
    margin: float | None = None
    gain: float | None = None


@dataclass(frozen=True)
class Reported:
    table: Table
    folder: Path
    files: list[Path]


def report_study(record: StudyRecord, store: Store, folder: Path, display: Display) -> Reported:
    collection = Collection(record, store)
    return _write(Analysis(collection.results(), Options(), collection.evidence()), folder, collection, display)


def write_report(source: Source, to: Path | None, request: Request, display: Display) -> Reported:
    if isinstance(source, pd.DataFrame):
        return _write(analyse([source], request), to or Path("report"), None, display)
    if source.is_dir() and (journal := Journal.load(source)) and not journal.finished:
        return _write(_unfinished_search(source.resolve().name, journal), to or source / "search-so-far", None, display)
    analysis = analyse([source], request)
    if source.is_dir():
        default = source if analysis.evidence else source / "report"
    else:
        default = source.with_name(f"{source.stem}-report")
    return _write(analysis, to or default, _collection(source), display)


def analyse(sources: Sequence[Source], request: Request) -> Analysis:
    if len(sources) not in (1, 2):
        raise InputError("Name one table or study folder, or two to compare with each other.")
    for name, size in (("--margin", request.margin), ("--gain", request.gain)):
        if size is not None and not 0 < size < float("inf"):
            raise InputError(f"{name} must be above 0.")
    results, evidence = _load(sources[0], request)
    if len(sources) == 2:
        other, other_evidence = _load(sources[1], request)
        first, second = (average(side, side.design.averaged) for side in (results, other))
        studies = [_collection(source) if isinstance(source, Path) else None for source in sources]
        results = merge(first.results, second.results, _names(*sources), _have_same_test_clips(studies, first, second))
        if len({side.provenance["Data fingerprint"] for side in (evidence, other_evidence) if side}) > 1:
            results.notes.append("The two studies differ in their data or its features.")
        evidence = None
    if request.unpaired:
        seen = results.scores.groupby("cell")["seed"].unique()
        own_seeds = {} if evidence or len(sources) == 2 else {cell: seeds.tolist() for cell, seeds in enumerate(seen)}
        results = replace(results, paired=False, planned=results.planned or own_seeds)
    if request.baseline is not None:
        results = _with_baseline(results, request.baseline)
    options = Options(
        domain=request.domain and request.domain.casefold(),
        metric=request.value and column_name(request.value),
        bold="uncorrected" if request.uncorrected else "best",
        margin=request.margin,
        gain=request.gain,
        lower_is_better=request.lower_is_better,
        declared_only=len(sources) == 2,
    )
    return Analysis(results, options, evidence)


def _have_same_test_clips(studies: Sequence[Collection | None], *sides: Averaged) -> bool:
    """Says whether all cells of two studies are known to have one test set. It refuses namesakes that do not."""
    tested = []
    for study, side in zip(studies, sides, strict=True):
        if study is None:
            return False
        datasets = [[study.record.cells[member].dataset for member in members] for members in side.members]
        tested.append(
            {
                cell.plain_label: (frozenset(map(study.tested_files, some)), frozenset(map(study.tested_content, some)))
                for cell, some in zip(side.results.design.cells, datasets, strict=True)
            }
        )
    first, second = tested
    if differing := [
        label for label in first if label in second and all(map(operator.ne, first[label], second[label]))
    ]:
        raise InputError("These cells have other test clips in the two studies, and so cannot be compared:", differing)
    return any(len({*kind}) == 1 for kind in zip(*first.values(), *second.values(), strict=True))


def _names(*sources: Source) -> tuple[str, str]:
    """Returns what tells two sources apart in a table."""
    first, second = (source.resolve().name if isinstance(source, Path) else FRAME_NAME for source in sources)
    if first == second:
        first, second = (
            f"{number}: {source if isinstance(source, Path) else FRAME_NAME}"
            for number, source in enumerate(sources, 1)
        )
    return first, second


def _collection(source: Path) -> Collection | None:
    record, workspace = StudyRecord.load(source), Workspace.around(source)
    if record and workspace and all(workspace.store.dataset(cell.dataset).exists() for cell in record.cells):
        return Collection(record, workspace.store)
    return None


def _unfinished_search(name: str, journal: Journal) -> Analysis:
    caveats = list(dict.fromkeys(mark for search in journal.results for mark in search.caveats))
    design = Design(name=name, seeds=[], cells=[Cell(aliases=[{}], name="Reference", caveats=caveats)])
    results = Results(design, pd.DataFrame(columns=SCORE_COLUMNS), notes=[*audio_notes(journal), *design.legend])
    return Analysis(results, Options(), Evidence({}, [], {}, {}, journal.results))


def _load(source: Source, request: Request) -> tuple[Results, Evidence | None]:
    listed = request.by if isinstance(request.by, str) else ",".join(request.by)
    by = [column_name(name) for name in listed.split(",") if name.strip()]
    if isinstance(source, Path) and source.is_dir():
        if collection := _collection(source):
            results = collection.results()
            if by:
                averaged = axes_beyond(by, results.design.axes)
                results = replace(results, design=results.design.model_copy(update={"averaged": averaged}))
            return results, collection.evidence()
        # A folder that was copied out of its workspace still has its scores.
        if not (source / "results.csv").is_file():
            raise InputError(f"{source} is not a study's folder, such as runs/table1.")
        results, _ = _load(source / "results.csv", request)
        if record := StudyRecord.load(source):
            averaged = results.design.averaged if by else record.design.averaged
            design = results.design.model_copy(update={"metric": record.design.metric, "averaged": averaged})
            results = replace(
                results,
                design=design,
                notes=[*audio_notes(record), *results.notes, *record.design.notes],
                data_warnings=record.data_warnings,
            )
        return results, None
    columns = Columns(
        value=request.value and column_name(request.value),
        seed=request.seed and column_name(request.seed),
        by=by,
        n=request.n,
        domain=request.domain and request.domain.casefold(),
    )
    is_its_header = partial(is_header, columns=columns)
    expected = (
        f"a column {request.value!r}"
        if request.value
        else "an `accuracy` column, or `mean` and `sd` columns. Name the score's column with --value"
    )
    if isinstance(source, Path):
        table = TextTable(source.name, *read_table(source, is_its_header, expected))
    else:
        table = TextTable(FRAME_NAME, *named_columns(text_rows(source), f"The {FRAME_NAME}", is_its_header, expected))
    return read_results(table, columns), None


def _with_baseline(results: Results, label: str) -> Results:
    design = average(results, results.design.averaged).results.design
    cells, named = design.cells, design.find(label)
    if named is None:
        raise InputError(f"--baseline: there is no cell {label!r}. The cells are:", (cell.label for cell in cells))
    return replace(results, design=results.design.model_copy(update={"baseline": cells[named].axes}))


def _write(analysis: Analysis, path: Path, collection: Collection | None, display: Display) -> Reported:
    folder, files = OutputFolder(path, display.say, is_study=StudyRecord.load(path) is not None), []
    scores = {}
    if collection:
        scores = {"results.csv": results_csv(analysis)}
        scores |= {"winner.yaml": search.winning_study} if (search := collection.record.search) else {}
        scores |= {RESOLVED_STUDY: origin.study} if (origin := collection.record.origin) else {}
        # The scores go first, so that they are there even if drawing is interrupted.
        files = folder.write(
            scores | dict(label_files(collection)), outdated=filter(LABEL_FILE.fullmatch, folder.outputs())
        )
    outputs = render_outputs(analysis, scores)
    # A figure that an earlier report left would pass for part of this one.
    return Reported(outputs.table, path, files + folder.write(outputs.contents, outdated=[*FIGURE_FILES, DEVICE_TABLE]))
