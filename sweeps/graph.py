"""The stage graph. A stage is named by its content, so equal work is one stage, within a study and across studies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

from analysis.results.design import BEYOND_LIMITS, LEAKING, ORACLE, PARALLEL, PHASE, TEST_AUDIO, Cell, Design
from asc.digest import digest
from asc.evaluation.rules import SelectionRule
from asc.plugins import Choice
from asc.settings import Precision, SceneDataSettings
from sweeps.config.combination import Combination
from sweeps.config.study import Study
from sweeps.recipes.base import Config, Context, DataRequest, Link
from trainables.keys import key_content
from trainables.specs import AdaptSpec, BaseSpec, EvaluateSpec, PretrainSpec, ScoringSpec, Spec, ValidateSpec

if TYPE_CHECKING:
    from asc.models.size import Cost

USUAL_CLASSES = 10
"""The number of classes that is assumed of a corpus that is not at hand."""


class DataKeys(BaseModel):
    """A dataset's name in the store, and fingerprints of the parts of it that a stage can read."""

    dataset: str
    source: str
    target: str
    test: str
    held_out: str = ""
    oracle: str = ""
    target_labels: str = ""
    pairs: str = ""
    """It is empty if no training clips are parallel."""
    devices: str = ""
    leaks: bool = False
    """Whether test clips share a location or a recording with training."""
    classes: int = USUAL_CLASSES


KeysOf = Callable[[DataRequest], DataKeys]


@dataclass(frozen=True)
class Template:
    """A stage without its seed."""

    id: str
    spec: Spec
    request: DataRequest
    dataset: str
    classes: int
    parent: "Template | None"
    teacher: "Template | None" = None
    """The teach stage whose first seeds every seed of this one distils."""

    def key(self, seed: int) -> str:
        # The id already covers the parent's id, and a parent has its child's seed.
        return digest(self.id, seed)

    def stage(self, seed: int) -> "Stage":
        return Stage(self.key(seed), seed, self.parent.key(seed) if self.parent else None, self)

    @property
    def lineage(self) -> "list[Template]":
        """Its ancestors, the earliest first, and then itself."""
        return [*(self.parent.lineage if self.parent else ()), self]

    @property
    def label_suffix(self) -> str:
        """If an earlier stage of its chain is of the same kind, this numbers it, as ` (2)`."""
        number = sum(earlier.spec.kind == self.spec.kind for earlier in self.lineage)
        return f" ({number})" if number > 1 else ""

    @cached_property
    def teacher_stages(self) -> "list[Stage]":
        """Every stage of the teacher that it needs, each after its parent."""
        if not (self.teacher and isinstance(self.spec, PretrainSpec) and self.spec.distill):
            return []
        return [template.stage(seed) for template in self.teacher.lineage for seed in range(self.spec.distill.seeds)]

    @cached_property
    def teacher_keys(self) -> list[str]:
        return [stage.key for stage in self.teacher_stages if stage.template is self.teacher]

    @property
    def cost(self) -> "Cost":
        """What its network costs, with the weights in the format that it scores them in."""
        from asc.models.size import network_cost

        spec = self.spec
        weights = spec.weights if isinstance(spec, ScoringSpec) else "fp32"
        return network_cost(spec.blueprint, spec.features, self.classes, weights)


@dataclass(frozen=True, slots=True)
class Stage:
    """One piece of work, such as one seed's pretraining. Its key names its folder in the store."""

    key: str
    seed: int
    parent: str | None
    template: Template

    @property
    def needs(self) -> list[str]:
        """The keys of the stages that must end before it can start."""
        return [*filter(None, [self.parent]), *self.template.teacher_keys]


@dataclass(frozen=True)
class Graph:
    """A study's distinct cells, and the stages that they need."""

    design: Design
    configs: list[Config]
    chains: list[list[Template]]
    """Each cell's stages, from its first training to its evaluation."""
    last_cells: list[int]
    """For each of the study's combinations, the place of the cell of its last phase."""

    @cached_property
    def templates(self) -> dict[str, Template]:
        distinct: dict[str, Template] = {}
        for chain in self.chains:
            for template in chain:
                distinct.setdefault(template.id, template)
        return distinct

    @cached_property
    def keys(self) -> dict[str, list[str]]:
        """Each template's stages, in the order of the seeds."""
        return {name: [template.key(seed) for seed in self.design.seeds] for name, template in self.templates.items()}

    @cached_property
    def teacher_stages(self) -> list[Stage]:
        """The stages that only students need: the teachers' logits, and any seeds that the study itself lacks."""
        needed = {stage.key: stage for template in self.templates.values() for stage in template.teacher_stages}
        return [stage for stage in needed.values() if stage.key not in self.keys.get(stage.template.id, ())]

    def stages(self) -> list[Stage]:
        of_cells = [
            Stage(self.keys[name][at], seed, self.keys[template.parent.id][at] if template.parent else None, template)
            for name, template in self.templates.items()
            for at, seed in enumerate(self.design.seeds)
        ]
        return [*of_cells, *self.teacher_stages]


def build_graph(study: Study, keys_of: KeysOf, auto_precision: Precision) -> Graph:
    cells: list[Cell] = []
    places: dict[str, int] = {}
    firsts, chains, last_cells, limits = [], [], [], study.header.limits
    selecting = {_training_id(cell.config) for cell in study.combinations if cell.config.selects}
    for combination in study.combinations:
        config = combination.config
        context = Context(auto_precision, bool(selecting) and _training_id(config) in selecting)
        for phase, links in config.chains(context).items():
            chain = chain_of(links, keys_of)
            place = places.setdefault(chain[-1].id, len(cells))
            if place == len(cells):
                beyond = [BEYOND_LIMITS] if limits and limits.exceeded_by(chain[-1].cost) else []
                cells.append(_cell(combination, [*_caveats(links, keys_of), *beyond]))
                firsts.append(combination)
                chains.append(chain)
            cells[place].aliases.append(combination.axes | ({PHASE: phase} if phase else {}))
        last_cells.append(place)
    configs = [combination.config for combination in firsts]
    _name_controls(cells, [combination.untuned or combination.config for combination in firsts])
    design = Design(
        name=study.name,
        seeds=study.seeds,
        cells=cells,
        baseline=study.baseline,
        comparisons=study.comparisons,
        metric=configs[0].metric,
        listed=study.listed,
        phased=PHASE in cells[0].axes,
        averaged=list(study.averaged),
        notes=list(dict.fromkeys(note for config in configs for note in config.notes)),
    )
    return Graph(design, configs, chains, last_cells)


def candidate_chain(
    config: Config, objective: Choice[SelectionRule], context: Context, keys_of: KeysOf
) -> list[Template]:
    """Returns the trainings of a cell's last phase, and then a score on validation clips in place of the evaluation."""
    *trainings, evaluation = list(config.chains(replace(context, validates=True)).values())[-1]
    shared = {name: getattr(evaluation.spec, name) for name in (*BaseSpec.model_fields, "weights")}
    last = trainings[-1].spec
    if stored := isinstance(last, AdaptSpec) and last.method.plugin_class.reads_test_audio:
        trainings[-1] = replace(trainings[-1], spec=last.model_copy(update={"on_validation": True}))
    scoring = ValidateSpec(
        **shared, objective=objective.name, rule_settings=objective.values, rule_code=objective.code, stored=stored
    )
    return chain_of([*trainings, Link(scoring, evaluation.data)], keys_of)


def templates_of(stages: Iterable[Stage]) -> list[Template]:
    """Returns each stage's template once, in the order of its first stage."""
    return list({stage.template.id: stage.template for stage in stages}.values())


def unchecked_keys(request: DataRequest, classes: int = USUAL_CLASSES) -> DataKeys:
    """Returns stand-ins for data that is not at hand. Equal requests still share their stages."""
    return DataKeys(dataset=request.id, source=request.id, target=request.id, test=request.id, classes=classes)


def _training_id(config: Config) -> str:
    """Returns a name that is equal for cells that differ only in how they choose an epoch."""
    *_, (*trainings, _) = config.chains(Context("fp32", selects=True)).values()
    return digest(config.precision, [[link.spec.model_dump_json(), link.data.id] for link in trainings])


def _name_controls(cells: Sequence[Cell], configs: Sequence[Config]) -> None:
    controls = [config.as_control() for config in configs]
    if any(controls):
        places = {config.fingerprint: place for place, config in enumerate(configs)}
        for cell, control in zip(cells, controls, strict=True):
            cell.control = places.get(control.fingerprint) if control else None


def chain_of(links: Sequence[Link], keys_of: KeysOf) -> list[Template]:
    chain: list[Template] = []
    for link in links:
        spec, data, parent = link.spec, keys_of(link.data), chain[-1] if chain else None
        read = [getattr(data, part) for part in spec.reads]
        teacher = chain_of(link.teacher, keys_of)[-1] if link.teacher else None
        name = digest(spec.version, key_content(spec), read, parent and parent.id, *([teacher.id] if teacher else []))
        chain.append(Template(name, spec, link.data, data.dataset, data.classes, parent, teacher))
    return chain


def _cell(combination: Combination, caveats: list[str]) -> Cell:
    cell = combination.config.describe()
    cell.caveats, cell.name = list(dict.fromkeys([*caveats, *combination.caveats])), combination.name or cell.name
    cell.hidden = [*(() if combination.name else cell.hidden), *combination.hidden]
    cell.tuned = combination.tuned
    return cell


def _caveats(links: Sequence[Link], keys_of: KeysOf) -> Iterator[str]:
    """Yields what a cell has that an ordinary result would not."""
    for link in links:
        spec = link.spec
        if isinstance(spec, AdaptSpec) and spec.method.plugin_class.reads_test_audio:
            yield TEST_AUDIO
        if link.data.with_target_labels:
            yield ORACLE
        if isinstance(spec, EvaluateSpec) and spec.rule and spec.rule.plugin_class.is_oracle():
            yield ORACLE
        if link.data.correction and keys_of(link.data).pairs:
            yield PARALLEL
        drawn_by_clip = isinstance(link.data.data, SceneDataSettings) and link.data.data.split == "random"
        if drawn_by_clip or keys_of(link.data).leaks:
            yield LEAKING
