"""The stage graph. A stage is named by its content, so equal work is one stage, within a study and across studies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from analysis.design import Cell, Design, Method
from asc.digest import digest
from asc.settings import Precision, Treatment
from sweeps.study import Config, Study
from trainables.stages import AdaptSpec, EvaluateSpec, PretrainSpec, Spec


class DataKeys(BaseModel):
    """A dataset's name in the store, and fingerprints of the parts of it that a stage can read."""

    dataset: str
    source: str
    target: str
    test: str


@dataclass(frozen=True)
class Template:
    """A stage without its seed."""

    id: str
    spec: Spec
    dataset: str
    parent: "Template | None"

    def key(self, seed: int) -> str:
        # The id already covers the parent's id, and a parent has its child's seed.
        return digest(self.id, seed)


@dataclass(frozen=True, slots=True)
class Stage:
    key: str
    seed: int
    parent: str | None
    template: Template


@dataclass(frozen=True)
class Graph:
    design: Design
    configs: list[Config]
    chains: list[list[Template]]
    """Each cell's stages, from pretraining to evaluation."""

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

    def stages(self) -> list[Stage]:
        return [
            Stage(self.keys[name][at], seed, self.keys[template.parent.id][at] if template.parent else None, template)
            for name, template in self.templates.items()
            for at, seed in enumerate(self.design.seeds)
        ]


def build_graph(study: Study, data_keys: Callable[[Config], DataKeys], auto_precision: Precision) -> Graph:
    cells: dict[str, Cell] = {}
    configs, chains = [], []
    code = {name: digest(sources) for name, sources in study.code.items()}
    for combination in study.combinations:
        config = combination.config
        chain = _chain(_specs(config, auto_precision, code), data_keys(config))
        if chain[-1].id not in cells:
            method = Method(**config.model_dump(include=set(Method.model_fields)))
            cells[chain[-1].id] = Cell(aliases=[], method=method)
            configs.append(config)
            chains.append(chain)
        cells[chain[-1].id].aliases.append(combination.axes)
    design = Design(
        name=study.name,
        seeds=study.seeds,
        cells=list(cells.values()),
        baseline=study.baseline,
        comparisons=study.comparisons,
    )
    return Graph(design, configs, chains)


def _specs(config: Config, auto_precision: Precision, code: dict[str, str]) -> list[Spec]:
    precision = auto_precision if config.precision == "auto" else config.precision
    treatment = Treatment(
        normalization=config.normalization, setting=config.setting, **dict(config.moments)
    ).of_all_devices()
    shared: dict[str, Any] = {
        "features": config.features,
        "model": config.model.in_use(),
        "model_code": code.get(config.model.name),
    }
    specs: list[Spec] = [
        PretrainSpec(**shared, treatment=treatment.of_source(), precision=precision, pretrain=config.pretrain)
    ]
    if config.adaptation != "none":
        specs.append(
            AdaptSpec(
                **shared,
                treatment=treatment if config.applied == "throughout" else treatment.without_matching(),
                precision=precision,
                adaptation=config.adaptation,
                method_code=code.get(config.adaptation),
                adapt=config.adapt.in_use(config.adaptation),
            )
        )
    return [*specs, EvaluateSpec(**shared, treatment=treatment)]


def _chain(specs: list[Spec], data: DataKeys) -> list[Template]:
    chain: list[Template] = []
    for spec in specs:
        parent = chain[-1] if chain else None
        read = [getattr(data, part) for part in spec.reads]
        name = digest(spec.version, spec.model_dump(mode="json"), read, parent and parent.id)
        chain.append(Template(name, spec, data.dataset, parent))
    return chain
