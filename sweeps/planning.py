"""What a study would run, without starting anything."""

from pathlib import Path
from typing import TypedDict

from sweeps.cluster.workers import local_precision
from sweeps.datasets import Datasets, data_id, synthetic_folder
from sweeps.display import Display
from sweeps.graph import DataKeys, build_graph
from sweeps.record import StudyRecord
from sweeps.study import Config, Study
from sweeps.workspace import Workspace


class Plan(TypedDict):
    study: str
    combinations: int
    cells: int
    seeds: int
    trainings: int
    pretrainings: int
    adaptations: int
    trainings_without_sharing: int
    remaining: int
    data_checked: bool
    """If false, `remaining` assumes the data of this study's last run."""


def plan_study(study: Study, data: Path | None, workspace: Workspace, display: Display) -> Plan:
    record, finished = StudyRecord.load(workspace.study(study.name)), workspace.store.finished()
    generated = synthetic_folder(study, workspace)
    corpus = data or (generated if generated and generated.exists() else None)
    if corpus:
        known = Datasets(study, corpus, workspace, display).keys
    else:
        known = record.data if record and not generated else {}

    def data_keys(config: Config) -> DataKeys:
        name = data_id(config)
        return known.get(name) or DataKeys(dataset=name, source=name, target=name, test=name)

    if record:
        precision = record.auto_precision
    else:
        # Asking the hardware loads torch, and matters only if some stage could already be there.
        precision = local_precision(study.header.resources.gpus != 0) if finished and known else "fp32"
    graph = build_graph(study, data_keys, precision)
    trainings = [stage for stage in graph.stages() if stage.template.spec.kind != "evaluate"]
    pretrainings = sum(stage.parent is None for stage in trainings)
    return Plan(
        study=study.name,
        combinations=len(study.combinations),
        cells=len(graph.chains),
        seeds=len(study.seeds),
        trainings=len(trainings),
        pretrainings=pretrainings,
        adaptations=len(trainings) - pretrainings,
        trainings_without_sharing=len(study.seeds) * sum(len(chain) - 1 for chain in graph.chains),
        remaining=sum(stage.key not in finished for stage in trainings),
        data_checked=corpus is not None,
    )
