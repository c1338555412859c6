"""A whole workspace made up from random numbers, for the benchmark and the tests of the report."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from analysis.olvera2022.comparison import CLASSES
from asc.evaluation.scores import domains, score
from sweeps.config.grid import load_study
from sweeps.graph import DataKeys, Stage, build_graph
from sweeps.records.study import StudyRecord
from sweeps.workspace import Workspace
from trainables.store.folders import HISTORY, PREDICTIONS, RECORD, StageRecord
from trainables.store.indices import EvaluationIndex, TrainingIndex

DCASE_2018 = {"a": 2518, "b": 180, "c": 180}


def made_up_study(
    out: Path,
    seeds: int,
    overrides: Sequence[str] = (),
    devices: Mapping[str, int] = DCASE_2018,
    epochs: int = 5,
    skip: Callable[[Stage], bool] = lambda stage: False,
) -> Path:
    """A finished `table1` in which nothing was trained. Normalisation and adaptation each raise the target scores."""
    random, workspace = np.random.default_rng(0), Workspace.at(out)
    keys, store = DataKeys(dataset="d", source="s", target="t", test="e"), workspace.store
    graph = build_graph(load_study("table1", seeds, overrides), lambda request: keys, "fp32")
    clips, classes = sum(devices.values()), CLASSES.split()
    labels = np.arange(clips) % len(classes)
    test = EvaluationIndex(
        rows={d: [0] * n for d, n in devices.items()},
        labels=labels.tolist(),
        names=[""] * clips,
        groups=[str(at % 83) for at in range(clips)],
    )
    seen = {device: [0] for device in devices if device < "s4"}
    training = TrainingIndex(
        features="f",
        classes=classes,
        source="a",
        rows=seen,
        source_labels=[0],
        validation_rows=[],
        validation_labels=[],
    )
    masks = domains(test.devices, "a", {})
    with workspace.held("table1", print):
        store.dataset("d").mkdir(parents=True)
        test.save(store.dataset("d"))
        training.save(store.dataset("d"))
        for stage in (stage for stage in graph.stages() if not skip(stage)):
            spec, parent, folder = stage.template.spec, stage.template.parent, store.stage(stage.key)
            results: dict[str, Any] = {}
            folder.mkdir(parents=True)
            if parent and spec.kind == "evaluate":
                skill = 0.5 + 0.6 * (spec.treatment.normalization != "none") + 0.4 * (parent.spec.kind == "adapt")
                logits = random.normal(size=(clips, len(classes)))
                logits[np.arange(clips), labels] += np.where(masks["source"], 2, skill)
                probabilities = (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).astype("f")
                spectra = (
                    np.random.default_rng(len(repr(spec.treatment))).normal(size=(len(devices), 2, 64)).astype("f")
                )
                save_file({"probabilities": probabilities, "spectra": spectra}, folder / PREDICTIONS)
                results = {
                    "scores": [score(probabilities[m], labels[m], d) for d, m in masks.items()],
                    "parameters": 1,
                    "macs": 1,
                }
            else:
                names = [
                    "validation_accuracy",
                    *(["train_loss"] if spec.kind == "pretrain" else ["critic_loss", "extractor_loss"]),
                ]
                history = (
                    {"epoch": e + 1, "time": 1.7e9 + e, **{name: random.random() for name in names}}
                    for e in range(epochs)
                )
                (folder / HISTORY).write_text("".join(json.dumps(entry) + "\n" for entry in history))
            record = StageRecord(
                key=stage.key,
                kind=spec.kind,
                seed=stage.seed,
                parent=stage.parent,
                dataset="d",
                settings=spec.model_dump(mode="json"),
                diverged=False,
                results=results,
                started=1.7e9,
                ended=1.7e9 + 1,
                seconds=1,
                hardware="nothing",
                versions={},
            )
            (folder / RECORD).write_text(record.model_dump_json())
        StudyRecord.of(graph, lambda request: keys, "fp32", None).save(workspace.study(graph.design.name), print)
    return workspace.study(graph.design.name)
