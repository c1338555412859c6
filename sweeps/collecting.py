"""Gathers a study's results and evidence from the store, for the analysis."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors.numpy import load_file

from analysis.evidence import CellEvidence, EvaluationSet, Evidence, History
from analysis.results import Results
from sweeps.backlog import error_counts
from sweeps.grid import flat_settings
from sweeps.record import StudyRecord
from trainables.dataset import EvaluationIndex, TrainingIndex
from trainables.store import PREDICTIONS, StageRecord, Store, read_history

SCORE_COLUMNS = ["cell", "seed", "domain", "n", "accuracy", "macro_accuracy", "log_loss"]
SYNTHETIC = "The audio is synthetic, so these figures say nothing about real recordings."


class Collection:
    def __init__(self, record: StudyRecord, store: Store) -> None:
        self.record, self.store = record, store
        self.stages = {
            key: found for stage in record.stages.values() for key in stage.keys if (found := store.sound_record(key))
        }
        own = {key for stage in record.stages.values() for key in stage.keys}
        self.failures = {key: error for key, error in store.failures().items() if key in own}
        self.evaluations = [
            {seed: self.stages[keys[-1]] for seed, keys in record.chain_keys(cell) if keys[-1] in self.stages}
            for cell in range(len(record.cells))
        ]
        self.test_set = cache(self._load_test_set)

    def results(self) -> Results:
        rows, failed, diverged = [], {}, {}
        for cell, stages in enumerate(self.evaluations):
            rows += [
                {"cell": cell, "seed": seed, **score}
                for seed, stage in stages.items()
                for score in stage.results["scores"]
            ]
            failed[cell] = {seed for seed, keys in self.record.chain_keys(cell) if keys[-1] in self.failures}
            diverged[cell] = {seed for seed, stage in stages.items() if stage.diverged}
        notes = [SYNTHETIC] if self.record.synthetic else []
        test_sets = [self.test_set(cell.dataset) for cell in self.record.cells]
        if unseen := sorted(
            {str(name) for one in set(test_sets) for name in set(one.devices) - one.training_clips.keys()}
        ):
            notes.append(f"Unseen devices, with no training clips, count as targets: {', '.join(unseen)}.")
        if any(one.parallel_kept for one in test_sets):
            notes.append("Training keeps source clips that are parallel to target clips.")
        return Results(
            self.record.design, pd.DataFrame(rows, columns=SCORE_COLUMNS), failed=failed, diverged=diverged, notes=notes
        )

    def evidence(self) -> Evidence:
        cells = {}
        for at, (cell, stages) in enumerate(zip(self.record.cells, self.evaluations, strict=True)):
            if stage := next(iter(stages.values()), None):
                cells[at] = CellEvidence(
                    test_set=self.test_set(cell.dataset),
                    settings=flat_settings(cell.config),
                    probabilities=partial(self._probabilities, stages),
                    spectra=load_file(self.store.stage(stage.key) / PREDICTIONS)["spectra"],
                    parameters=stage.results["parameters"],
                    macs=stage.results["macs"],
                )
        trainings = [
            stage for kind in ("pretrain", "adapt") for stage in self.record.stages.values() if stage.kind == kind
        ]
        histories = [(stage.label, partial(self._histories, stage.keys)) for stage in trainings]
        return Evidence(cells, list(histories), error_counts(self.failures), self._provenance())

    def _probabilities(self, stages: dict[int, StageRecord], seed: int) -> NDArray[np.float32]:
        return load_file(self.store.stage(stages[seed].key) / PREDICTIONS)["probabilities"]

    def _histories(self, keys: list[str]) -> list[History]:
        return [read_history(self.store.stage(key)) for key in keys if key in self.stages]

    def _load_test_set(self, dataset: str) -> EvaluationSet:
        training, test = (
            TrainingIndex.load(self.store.dataset(dataset)),
            EvaluationIndex.load(self.store.dataset(dataset)),
        )
        trained = {device: len(rows) for device, rows in training.rows.items()}
        return EvaluationSet(
            training.classes,
            training.source,
            np.array(test.labels),
            np.array(test.devices),
            np.array(test.groups),
            trained,
            training.parallel_kept,
        )

    def _provenance(self) -> dict[str, str]:
        record, stages = self.record, self.stages.values()
        configs = [flat_settings(cell.config) for cell in record.cells]
        facts = {
            "Study": (
                f"{record.design.name}, revision {record.revision}: {len(record.cells)} cells × "
                f"{len(record.design.seeds)} seeds"
            ),
            "Grid": "; ".join(
                f"{axis}: "
                f"{', '.join(dict.fromkeys(alias[axis] for cell in record.design.cells for alias in cell.aliases))}"
                for axis in record.design.axes
            ),
            "Settings": "; ".join(
                f"{name}={value}" for name, value in configs[0].items() if name not in record.design.axes
            ),
            "Data fingerprint": ", ".join(dict.fromkeys(cell.dataset for cell in record.cells)),
            "Training clips": ", ".join(
                f"{name}: {clips:,}" for name, clips in self.test_set(record.cells[0].dataset).training_clips.items()
            ),
            "Test clips": ", ".join(
                f"{name}: {clips:,}"
                for name, clips in Counter(self.test_set(record.cells[0].dataset).devices.tolist()).items()
            ),
        }
        if stages:
            versions, seconds = defaultdict(set), defaultdict[str, float](float)
            for stage in stages:
                seconds[stage.hardware] += stage.seconds
                for library, version in stage.versions.items():
                    versions[library].add(version)
            ended = datetime.fromtimestamp(max(stage.ended for stage in stages), UTC)
            facts |= {
                "Training precision": ", ".join(
                    sorted({stage.settings["precision"] for stage in stages if "precision" in stage.settings})
                ),
                "Versions": ", ".join(
                    f"{library} {' and '.join(sorted(found))}" for library, found in versions.items()
                ),
                "Compute (worker time)": "; ".join(
                    f"{timedelta(seconds=round(total))} on {hardware}" for hardware, total in seconds.items()
                ),
                "Last stage ended": f"{ended:%Y-%m-%d %H:%M} UTC",
            }
        return {name: text for name, text in facts.items() if text}
