"""Gathers a study's results and evidence from the store, for the analysis."""

import re
from collections import defaultdict
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors.numpy import load_file

from analysis.results.design import PARALLEL_KEPT, with_test_sets
from analysis.results.evidence import CellEvidence, EvaluationSet, Evidence, History
from analysis.results.scores import RESULT_COLUMNS, Results
from asc.digest import digest
from sweeps.config.validation import flat_settings
from sweeps.records.references import StoreReferences
from sweeps.records.study import StudyRecord
from sweeps.results.provenance import provenance
from trainables.failures import error_counts
from trainables.specs import TRAININGS
from trainables.store.folders import PREDICTIONS, StageRecord, Store, read_history
from trainables.store.indices import EvaluationIndex, TrainingIndex

SCORE_COLUMNS = ["cell", *RESULT_COLUMNS]
SYNTHETIC = "The audio is synthetic, so these figures say nothing about real recordings."


def audio_notes(references: StoreReferences) -> list[str]:
    return [SYNTHETIC] if references.synthetic else []


class Collection:
    def __init__(self, record: StudyRecord, store: Store) -> None:
        self.record, self.store = record, store
        own = set(record.keys)
        self.failures = {key: error for key, error in store.failures().items() if key in own}
        self.indices, self.test_set = cache(self._load_indices), cache(self._load_test_set)
        self.tested_files = cache(self._name_tested_files)
        self._test_sets: dict[str, EvaluationSet] = {}

    @cached_property
    def stages(self) -> dict[str, StageRecord]:
        return {key: found for key in self.record.keys if (found := self.store.sound_record(key))}

    @cached_property
    def evaluations(self) -> list[dict[int, StageRecord]]:
        return [
            {seed: self.stages[keys[-1]] for seed, keys in self.record.chain_keys(cell) if keys[-1] in self.stages}
            for cell in range(len(self.record.cells))
        ]

    @cached_property
    def settings(self) -> dict[str, str]:
        """Each setting of the study, with the values that it has in the cells that use it."""
        values: dict[str, dict[str, None]] = defaultdict(dict)
        for cell in self.record.cells:
            for name, value in flat_settings(cell.config).items():
                values[name][value] = None
        return {name: " or ".join(found) for name, found in values.items()}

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
        design, test_sets = self.record.design, [self.test_set(cell.dataset) for cell in self.record.cells]
        notes = [*audio_notes(self.record), *design.legend, *design.notes, *self._idle_pseudo_labels()]
        keys = [(cell.config["data"].get("corpus"), self.tested_files(cell.dataset)) for cell in self.record.cells]
        if len(set(keys)) > 1:
            ratios = (round(self._test_ratio(cell.dataset), 4) for cell in self.record.cells)
            cells = [cell.changed(test_ratio=ratio) for cell, ratio in zip(design.cells, ratios, strict=True)]
            design = design.model_copy(update={"cells": with_test_sets(cells, keys)})
        if not design.phased and (
            unseen := sorted(
                {
                    str(name)
                    for one in set(test_sets)
                    if not one.pools
                    for name in set(one.devices) - one.training_clips.keys()
                }
            )
        ):
            notes.append(f"Unseen devices, with no training clips, count as targets: {', '.join(unseen)}.")
        if parallel := {at for at, one in enumerate(test_sets) if one.parallel_kept}:
            notes.append(PARALLEL_KEPT)
        return Results(
            design,
            pd.DataFrame(rows, columns=SCORE_COLUMNS),
            failed=failed,
            diverged=diverged,
            notes=notes,
            data_warnings=self.record.data_warnings,
            parallel=parallel,
        )

    def evidence(self) -> Evidence:
        cells = {}
        for at, (cell, stages) in enumerate(zip(self.record.cells, self.evaluations, strict=True)):
            if stage := next(iter(stages.values()), None):
                cells[at] = CellEvidence(
                    test_set=self.test_set(cell.dataset),
                    settings=self.settings | flat_settings(cell.config),
                    probabilities=partial(self._probabilities, stages),
                    spectra=load_file(self.store.stage(stage.key) / PREDICTIONS)["spectra"],
                    parameters=stage.results["parameters"],
                    bytes=stage.results.get("bytes", 4 * stage.results["parameters"]),
                    macs=stage.results["macs"],
                    epochs=[one.results["epoch"] for one in stages.values() if "epoch" in one.results],
                    pseudo_labels=self._pseudo_labels(at),
                )
        trainings = [stage for kind in TRAININGS for stage in self.record.stages.values() if stage.kind == kind]
        histories = [(stage.label, partial(self._histories, stage.keys)) for stage in trainings]
        return Evidence(
            cells,
            list(histories),
            error_counts(self.failures),
            provenance(self.record, self.store, self.stages, self.settings),
            self.record.search.results if self.record.search else [],
        )

    def _pseudo_labels(self, cell: int) -> list[tuple[int, int]]:
        """Counts, for each seed and round, the clips that got one and those that could have."""
        stages = (self.stages.get(key) for _, keys in self.record.chain_keys(cell) for key in keys)
        return [
            (one.results["accepted"], one.results["unlabelled"]) for one in stages if one and "accepted" in one.results
        ]

    def _idle_pseudo_labels(self) -> list[str]:
        idle = {
            cell.label: empty
            for at, cell in enumerate(self.record.design.cells)
            if (empty := sum(not accepted for accepted, _ in self._pseudo_labels(at)))
        }
        if not idle:
            return []
        listing = "; ".join(f"{label} ({runs})" for label, runs in idle.items())
        return [
            "No pseudo-label passed pseudo_label.threshold, so only labelled clips trained, in this many runs "
            f"of: {listing}."
        ]

    def _probabilities(self, stages: dict[int, StageRecord], seed: int) -> NDArray[np.float32]:
        return load_file(self.store.stage(stages[seed].key) / PREDICTIONS)["probabilities"]

    def _histories(self, keys: list[str]) -> list[History]:
        return [read_history(self.store.stage(key)) for key in keys if key in self.stages]

    def _load_indices(self, dataset: str) -> tuple[TrainingIndex, EvaluationIndex]:
        return TrainingIndex.load(self.store.dataset(dataset)), EvaluationIndex.load(self.store.dataset(dataset))

    def _load_test_set(self, dataset: str) -> EvaluationSet:
        """Datasets that differ only in their features share one, so that their cells are resampled together."""
        training, test = self.indices(dataset)
        trained = {device: len(rows) for device, rows in training.rows.items()}
        # Cells with other shares of the training clips are still scored on the same test set.
        described = (training.classes, training.source, test.labels, test.devices, test.groups, test.names, test.pools)
        arrays = np.array(test.labels), np.array(test.devices), np.array(test.groups)
        found = EvaluationSet(training.classes, training.source, *arrays, trained, training.parallel_kept, test.pools)
        return self._test_sets.setdefault(digest(described, list(trained), training.parallel_kept), found)

    def _name_tested_files(self, dataset: str) -> str:
        """Returns a hash that is equal for datasets that test the same files in the same domains, cut in any way."""
        training, test = self.indices(dataset)
        files = {(re.sub(r"#\d+$", "", name), device) for name, device in zip(test.names, test.devices, strict=True)}
        return digest(training.source, sorted(files))

    def tested_content(self, dataset: str) -> str:
        """Returns a hash that is equal for datasets that test the same audio, whatever its files are called."""
        return next(keys.test for keys in self.record.data.values() if keys.dataset == dataset)

    def _test_ratio(self, dataset: str) -> float:
        """Counts the labelled side's test clips for each of its training clips."""
        training, test = self.indices(dataset)
        return len(test.rows.get(training.source, test.labels)) / len(training.source_labels)
