"""What a study would run, and what that would cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from analysis.results.design import BEYOND_LIMITS, Cell, has_field
from asc.settings import Precision
from sweeps.config.search_space import Search, Values
from sweeps.config.study import Study
from sweeps.data.datasets import Corpora, Datasets
from sweeps.estimate.forecast import Forecast
from sweeps.execution.readiness import local_precision
from sweeps.graph import (
    USUAL_CLASSES,
    DataKeys,
    Graph,
    KeysOf,
    Stage,
    Template,
    build_graph,
    templates_of,
    unchecked_keys,
)
from sweeps.preflight.capacity import require_a_cell_within_limits, require_within_limit
from sweeps.preflight.data import check_datasets
from sweeps.preflight.dry_run import dry_run
from sweeps.progress import Display
from sweeps.recipes.base import DataRequest
from sweeps.records.study import recorded_precision, references_in
from sweeps.search.samplers import at_random, propose
from sweeps.search.searching import Searching, every_template
from sweeps.workspace import Workspace
from trainables.specs import TRAININGS

MAX_NETWORKS = 50
UNBEATEN = 1e12


class NetworkCost(TypedDict):
    cell: str
    """The first cell that has this network."""
    parameters: int
    bytes: int
    macs: int
    beyond_limits: bool


class Plan(TypedDict):
    study: str
    combinations: int
    cells: int
    seeds: int
    candidates: int
    """The budget of all searches. Until they have run, the other counts assume random candidates."""
    trainings: int
    pretrainings: int
    adaptations: int
    finetunings: int
    trainings_without_sharing: int
    remaining: int
    data_checked: bool
    """If false, `remaining` assumes the data of this study's last run."""
    receptive_fields: list[dict[str, str]]
    networks: list[NetworkCost]
    """The distinct networks of its cells, or the first 50. For a search it is that of the reference."""
    hours: float | None
    disk_gb: float | None
    measured_on: str | None
    """These three are known once `--measure` has timed the stages that remain."""


@dataclass(frozen=True)
class Rounds:
    graph: Graph
    stages: list[list[Stage]]
    """Each stage is in the first round that needs it."""
    unshared: int
    candidates: int


def plan_study(
    study: Study,
    corpora: Corpora,
    workspace: Workspace,
    display: Display,
    measure: bool = False,
    address: str | None = None,
) -> Plan:
    folder, store = workspace.study(study.name), workspace.store
    if measure:
        _measure(study, corpora, workspace, display, address)
    at_hand = corpora.names_every_corpus(study) and (not corpora.generated or store.corpus(corpora.generated).exists())
    datasets = Datasets(study, corpora, workspace, display) if at_hand else None
    known = {
        name: keys
        for references in references_in(folder)
        if not corpora.generated
        for name, keys in references.data.items()
    }

    synthetic = study.header.synthetic

    def keys_of(request: DataRequest) -> DataKeys:
        if datasets and (request.role != "pretraining" or corpora.pretraining):
            return datasets.keys_of(request)
        return known.get(request.id) or unchecked_keys(request, synthetic.classes if synthetic else USUAL_CLASSES)

    templates = every_template(study, keys_of)
    if datasets:
        check_datasets((one for one in templates if one.request.id in datasets.made), datasets)

    require_within_limit(templates)
    dry_run(templates, study.user_files)
    require_a_cell_within_limits(study, templates)
    forecast, finished = Forecast.load(workspace, study.name), store.finished()
    # Asking the hardware takes time, and matters only if some stage could already be there.
    precision = (
        recorded_precision(folder, store)
        or (forecast.precision if forecast else None)
        or (local_precision(study.header.resources.gpus != 0) if finished and (datasets or known) else "fp32")
    )
    rounds = _rounds(study, keys_of, precision, workspace)
    trainings = [stage for own in rounds.stages for stage in own if stage.template.spec.kind in TRAININGS]
    kinds = Counter(stage.template.spec.kind for stage in trainings)
    missing = [[stage for stage in own if stage.key not in finished] for own in rounds.stages]

    clips, feature_bytes = datasets.unextracted() if datasets else (0, 0)
    cost = forecast.predict(missing, keys_of, clips) if forecast else None
    return Plan(
        study=study.name,
        combinations=len(study.combinations),
        cells=len(rounds.graph.chains),
        seeds=len(study.seeds),
        candidates=rounds.candidates,
        trainings=len(trainings),
        pretrainings=kinds["pretrain"],
        adaptations=kinds["adapt"],
        finetunings=kinds["finetune"] + kinds["specialize"],
        trainings_without_sharing=rounds.unshared,
        remaining=sum(stage.key not in finished for stage in trainings),
        data_checked=datasets is not None and all(one.request.id in datasets.made for one in templates),
        receptive_fields=[] if study.search else _receptive_fields(rounds.graph),
        networks=_networks(rounds.graph, 1 if study.search and study.search.has_reference else MAX_NETWORKS),
        hours=cost[0] / 3_600 if cost else None,
        disk_gb=(cost[1] + feature_bytes) / 1e9 if cost else None,
        measured_on=f"{forecast.workers} × {forecast.hardware}" if cost and forecast else None,
    )


def _networks(graph: Graph, most: int) -> list[NetworkCost]:
    first_with: dict[str, tuple[Cell, Template]] = {}
    for cell, (*_, evaluation) in zip(graph.design.cells, graph.chains, strict=True):
        network = evaluation.spec.model_dump_json(include={"model", "features", "weights"})
        first_with.setdefault(network, (cell, evaluation))
    return [
        NetworkCost(cell=cell.plain_label, **evaluation.cost, beyond_limits=BEYOND_LIMITS in cell.caveats)
        for cell, evaluation in list(first_with.values())[:most]
    ]


def _receptive_fields(graph: Graph) -> list[dict[str, str]]:
    fields = (
        {name: text for name, text in cell.derived_columns.items() if name != "model.damping"}
        for cell in graph.design.cells
    )
    return list({tuple(field.values()): field for field in fields if has_field(field)}.values())


def _rounds(study: Study, keys_of: KeysOf, precision: Precision, workspace: Workspace) -> Rounds:
    rounds: list[list[Stage]] = []
    unshared = candidates = 0

    def score_of(key: str) -> float:
        """A candidate that has yet to run counts as the best, so that its own final trainings are counted too."""
        record = workspace.store.sound_record(key)
        unknown = -UNBEATEN if searching.journal.results[0].lower_is_better else UNBEATEN
        return float(record.results["score"]) if record else unknown

    def stand_ins(search: Search, told: Sequence[tuple[Values, float]], numbers: range) -> list[Values]:
        return at_random(search, numbers) if search.settings.sampler == "optuna" else propose(search, told, numbers)

    if study.search:
        searching = Searching(study, keys_of, precision, None, workspace.study(study.name))
        rounds = list(searching.rounds(score_of, propose=stand_ins))
        candidates = sum(results.budget for results in searching.journal.results)
        study = searching.final_study()
    graph = build_graph(study, keys_of, precision)
    rounds.append(graph.stages())
    seen: dict[str, Stage] = {}
    rounds = [[stage for stage in own if stage.key not in seen and seen.setdefault(stage.key, stage)] for own in rounds]
    for stage in (stage for own in rounds[:-1] for stage in own if stage.template.spec.kind == "validate"):
        unshared += _trainings_behind(stage.template)
    unshared += len(study.seeds) * sum(_trainings_behind(chain[-1]) for chain in graph.chains)
    return Rounds(graph, rounds, unshared, candidates)


def _trainings_behind(template: Template | None) -> int:
    return (template.spec.kind in TRAININGS) + _trainings_behind(template.parent) if template else 0


def _measure(study: Study, corpora: Corpora, workspace: Workspace, display: Display, address: str | None) -> None:
    from sweeps.commands.run import checked_datasets
    from sweeps.estimate.measuring import measure

    corpora.require(study)
    with workspace.held(f"plan --measure {study.name}", display.say):
        datasets = checked_datasets(study, corpora, workspace, display)

        def templates(precision: Precision) -> list[Template]:
            stages = _rounds(study, datasets.keys_of, precision, workspace).stages
            return templates_of(stage for own in stages for stage in own)

        measure(templates, datasets, address).save(workspace, study.name)
