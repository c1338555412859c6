"""What a report says of where its results came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from sweeps.records.study import StudyRecord
from trainables.store.folders import StageRecord, Store
from trainables.store.indices import TrainingIndex


def provenance(
    record: StudyRecord, store: Store, stages: Mapping[str, StageRecord], settings: Mapping[str, str]
) -> dict[str, str]:
    """`stages` holds the finished stages of the study's cells."""
    design = record.design
    values = {
        axis: dict.fromkeys(alias[axis] for cell in design.cells for alias in cell.aliases) for axis in design.axes
    }
    searched = {
        key: store.sound_record(key) for key in (record.search.keys if record.search else ()) if key not in stages
    }
    entries = {
        "Study": f"{design.name}, revision {record.revision}: {len(record.cells)} cells × {len(design.seeds)} seeds",
        "Command": record.origin.command if record.origin else "",
        "Grid": "; ".join(f"{axis}: {', '.join(of_axis)}" for axis, of_axis in values.items()),
        "Settings": "; ".join(f"{name}={value}" for name, value in settings.items() if name not in design.axes),
        "Data": " ".join(dict.fromkeys(_datasets(record, store, stages))),
        "Data fingerprint": ", ".join(dict.fromkeys(cell.dataset for cell in record.cells)),
        **(_work(list(stages.values()), list(filter(None, searched.values()))) if stages else {}),
    }
    return {name: text for name, text in entries.items() if text}


def _datasets(record: StudyRecord, store: Store, stages: Mapping[str, StageRecord]) -> Iterator[str]:
    """Describes each split that a cell is trained and tested on, and each corpus that it is only pretrained on."""

    def sizes(rows: Mapping[str, list[int]]) -> str:
        return ", ".join(f"{name} {len(clips):,}" for name, clips in rows.items())

    for dataset in dict.fromkeys(cell.dataset for cell in record.cells):
        index = TrainingIndex.load(store.dataset(dataset))
        targets = [device for device in (index.rows | index.test_rows) if device != index.source]
        roles = f"source {index.source}; targets {', '.join(targets)}; " if index.source in index.test_rows else ""
        clips = f"training clips {sizes(index.rows)}; test clips {sizes(index.test_rows)}"
        yield f"From {record.corpus_of(dataset)}: {roles}{clips}."
    for dataset in dict.fromkeys(stage.dataset for stage in stages.values() if stage.kind == "pretrain"):
        if record.design.phased:
            index = TrainingIndex.load(store.dataset(dataset))
            yield (
                f"Pretraining from {record.corpus_of(dataset)}: {len(index.source_labels):,} clips of "
                f"{len(index.classes)} classes."
            )


def _work(of_cells: list[StageRecord], of_searches: list[StageRecord]) -> dict[str, str]:
    stages, versions, seconds = [*of_cells, *of_searches], defaultdict(set), defaultdict[str, float](float)
    for stage in stages:
        seconds[stage.hardware] += stage.seconds
        for library, version in stage.versions.items():
            versions[library].add(version)
    compute = "; ".join(f"{timedelta(seconds=round(total))} on {hardware}" for hardware, total in seconds.items())
    if of_searches:
        compute += f", of which {timedelta(seconds=round(sum(stage.seconds for stage in of_searches)))} for the search"
    ways = Counter(stage.results.get("acceleration") for stage in stages)
    precisions = {stage.settings["precision"] for stage in stages if "precision" in stage.settings}
    return {
        "Training precision": ", ".join(sorted(precisions)),
        "Trainings": ", ".join(f"{count:,} {way}" for way, count in ways.items() if way),
        "Versions": ", ".join(f"{library} {' and '.join(sorted(found))}" for library, found in versions.items()),
        "Compute (worker time)": compute,
        "Last stage ended": f"{datetime.fromtimestamp(max(stage.ended for stage in stages), UTC):%Y-%m-%d %H:%M} UTC",
    }
