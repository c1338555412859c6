"""A study's data and settings, made ready for the user's own Tuner."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from analysis.results.design import PHASE, PHASES, Design
from asc.disk import require_disk
from asc.errors import InputError
from asc.originals import Originals
from asc.settings import Precision
from asc.usercode import known_originals, note_originals
from sweeps.commands.run import checked_datasets
from sweeps.config.cells import CellReader, Flat
from sweeps.config.grid import read_seeds
from sweeps.config.header import Header
from sweeps.config.python_values import override_texts, plain
from sweeps.config.study import Study
from sweeps.config.studyfile import apply_overrides
from sweeps.config.user_files import KnownFiles
from sweeps.data.datasets import Corpora
from sweeps.graph import DataKeys, Template, build_graph, chain_of, unchecked_keys
from sweeps.preflight.sizes import Sizes, check_sizes
from sweeps.progress import Display
from sweeps.recipes.base import Context, DataRequest
from sweeps.recipes.registry import RECIPES
from sweeps.records.study import recorded_precision
from sweeps.search.searching import every_template
from sweeps.workspace import Workspace
from trainables.specs import Kind
from trainables.standalone.job import Job, Task, TrialCard
from trainables.store.folders import WEIGHTS, Store


class Origin(NamedTuple):
    """What a trial starts from."""

    settings: Flat
    is_finetuned: bool = False
    seed: int | None = None


class Division(NamedTuple):
    """A cell's stages, divided at those that a trial runs."""

    before: list[Template]
    trial: list[Template]
    evaluation: Template


@dataclass(frozen=True, repr=False)
class Prepared:
    """The `data` of `trainables.Pretrain`, `Adapt` and `Finetune`. It is small: workers map the features from disk."""

    header: Header
    store: Store
    design: Design
    cell_settings: list[Flat]
    precision: Precision | None
    """What `auto` means, if the study has trained already."""
    datasets: dict[str, DataKeys]
    sizes: dict[str, Sizes]
    """These two are by the id of the dataset's request."""
    files: KnownFiles
    originals: Originals = field(default_factory=known_originals)

    def __repr__(self) -> str:
        return f"<Prepared {self.header.name}, with its features in {self.store.root}>"

    def has_cell(self, label: str) -> bool:
        return self.design.find(label) is not None

    def job(
        self, kind: Kind, config: Mapping[str, Any], start: TrialCard | str | None, fastest: Precision, on_gpu: bool
    ) -> Job:
        """Works out what a trial trains, and refuses a config that cannot run or that has no effect."""
        note_originals(self.originals)
        self.files.provide_from(self.store)
        origin, given = self._origin(kind, start), apply_overrides({}, override_texts(_without_seed(config)))
        (seed,) = read_seeds([plain(config.get("seed", self.design.seeds[0] if origin.seed is None else origin.seed))])
        planner = Planner(self, kind, origin, Context(self.precision or fastest, validates=True), given)
        stages = planner.divide(origin.settings | given)
        planner.require_effects(stages)
        scoring = stages.evaluation if stages.evaluation.request.role == stages.trial[0].request.role else None
        for template in (*stages.trial, *filter(None, [scoring])):
            self._require_data(template)
        # What the trial starts from was made without the trial's own settings.
        before = stages.before if start is None else planner.check_start(stages, start)
        return Job(
            store=self.store,
            seed=seed,
            settings=origin.settings | given,
            tasks=[Task(template.spec, template.dataset) for template in stages.trial],
            scoring=Task(scoring.spec, scoring.dataset) if scoring else None,
            stored={} if isinstance(start, TrialCard) else self._stored(before, seed),
            accelerations=self.header.resources.accelerations(on_gpu),
        )

    def keys_of(self, request: DataRequest) -> DataKeys:
        return self.datasets.get(request.id) or unchecked_keys(request)

    def _origin(self, kind: Kind, start: TrialCard | str | None) -> Origin:
        if start is None:
            return Origin(self.cell_settings[0])
        if kind == "pretrain":
            raise InputError("Pretrain takes no start. To begin with weights of yours, set pretrain.checkpoint.")
        if isinstance(start, TrialCard):
            if start.kind not in ("pretrain", "finetune"):
                raise InputError("start must be a checkpoint of Pretrain or Finetune, and this one is of Adapt.")
            return Origin(start.settings, start.kind == "finetune", start.seed)
        if (cell := self.design.find(start)) is None:
            raise InputError(
                f"start {start!r} is neither a checkpoint's absolute path nor one of the study's cells:",
                (cell.label for cell in self.design.cells),
            )
        return Origin(self.cell_settings[cell], self.design.cells[cell].axes.get(PHASE) == PHASES[0])

    def _require_data(self, template: Template) -> None:
        if template.request.id not in self.datasets:
            raise InputError(
                "These settings need features or a split that `prepare` did not make. Give it a study with a cell "
                'that has them, as with overrides={"grid.features.bands": [64, 128]}.'
            )
        if not self.store.dataset(template.dataset).exists():
            raise InputError(f"The data is not in {self.store.root}. Every node must see the workspace of `prepare`.")
        if "test" in template.spec.reads and template.spec.kind != "evaluate":
            raise InputError(
                "A method that learns from the test audio, as TENT does, cannot be tuned here. Use `search`."
            )
        if template.spec.kind != "evaluate":
            check_sizes(template.spec, self.sizes[template.request.id])

    def _stored(self, templates: list[Template], seed: int) -> dict[Kind, str]:
        keys: dict[Kind, str] = {template.spec.kind: template.key(seed) for template in templates}
        for kind, key in keys.items():
            if not (self.store.stage(key) / WEIGHTS).exists():
                raise InputError(
                    f"The workspace has no weights of the {kind} stage with these settings and seed {seed}. Run the "
                    "study first, or give a checkpoint of Pretrain as start."
                )
        return keys


class Planner:
    """Turns settings into the stages of one trial."""

    def __init__(self, data: Prepared, kind: Kind, origin: Origin, context: Context, given: Flat) -> None:
        self.data, self.kind, self.origin, self.context, self.given = data, kind, origin, context, given
        named = (origin.settings, given, *data.cell_settings)
        self.reader = CellReader(
            RECIPES[data.header.recipe], data.files, lambda name: [part[name] for part in named if name in part]
        )
        for name in given:
            self.reader.vocabulary.require(name, "param_space")

    def divide(self, settings: Flat) -> Division:
        *trainings, evaluation = self._chain(settings)
        places = [place for place, template in enumerate(trainings) if template.spec.kind == self.kind]
        if self.kind == "finetune" and self.origin.is_finetuned and len(places) > 1:
            return Division(trainings[: places[0] + 1], trainings[places[0] + 1 :], evaluation)
        if not places or self.origin.is_finetuned:
            needs = {
                "pretrain": "pretrains",
                "adapt": 'has the adaptation recipe and a method, such as {"adaptation": "CADA"}',
                "finetune": "has the semi-supervised recipe, and semi_supervised if the start is fine-tuned",
            }
            raise InputError(
                f"These settings leave nothing to train. The trainable needs a cell that {needs[self.kind]}."
            )
        return Division(trainings[: places[0]], trainings[places[0] : places[-1] + 1], evaluation)

    def require_effects(self, stages: Division) -> None:
        """If a search also chooses the method, another method's settings are to be expected, and only get a warning."""
        idle = [name for name in self.given if self._is_idle(name, stages)]
        chooses = any(slot.setting in self.given and slot.setting not in idle for slot in self.reader.recipe.slots)
        switches = any(str(value).casefold() == "false" for name, value in self.given.items() if name not in idle)
        if idle and not (chooses or switches):
            raise InputError(f"These settings have no effect on {self.kind.capitalize()}:", idle)
        if idle:
            warnings.warn(f"This trial's choices leave {', '.join(idle)} without effect.", stacklevel=1)

    def check_start(self, stages: Division, start: TrialCard | str) -> list[Template]:
        """Returns the stages that made the start, and refuses settings that they were not made with."""
        chain = self._chain(self.origin.settings)
        made = chain[: len(stages.before)]
        if not made:
            raise InputError("These settings have no pretraining, so the trial cannot begin with start.")

        def fixed(templates: list[Template]) -> list[object]:
            """The rounds with unlabelled clips may have another schedule than the fine-tuning before them."""
            return [
                (stage.spec.model, stage.dataset) if stage.spec.kind == "finetune" else stage.id for stage in templates
            ]

        if fixed(made) != fixed(stages.before):
            raise InputError(
                "start was trained with another network, other features or another pretraining than this config "
                f"({', '.join(self.given)}) asks for."
            )
        if isinstance(start, TrialCard) and start.dataset != made[-1].dataset:
            raise InputError("start was trained on other data than `prepare` was given.")
        return made

    def _chain(self, settings: Flat) -> list[Template]:
        """Returns the stages of a cell's last phase."""
        *_, links = self.reader.read(settings).chains(self.context).values()
        return chain_of(links, self.data.keys_of)

    def _is_idle(self, name: str, stages: Division) -> bool:
        def effect(division: Division) -> object:
            return [template.id for template in division.trial], division.evaluation.spec.treatment

        settings = self.origin.settings | self.given
        without = self.origin.settings | {other: value for other, value in self.given.items() if other != name}
        try:
            values = [self.reader.value(self.reader.read(some), name) for some in (settings, without)]
            return bool(values[0] != values[1]) and effect(self.divide(without)) == effect(stages)
        except InputError:
            return False


def _without_seed(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name != "seed"}


def prepare_study(study: Study, corpora: Corpora, workspace: Workspace, display: Display) -> Prepared:
    corpora.require(study)
    with workspace.held(f"prepare {study.name}", display.say):
        datasets = checked_datasets(study, corpora, workspace, display)
        # A trial reports validation scores, even if the study itself would hold no clips out.
        validating = (
            chain_of(links, datasets.keys_of)
            for cell in study.combinations
            for links in cell.config.chains(Context("fp32", validates=True)).values()
        )
        templates = [*every_template(study, datasets.keys_of), *itertools.chain(*validating)]
        require_disk(workspace.store.root, datasets.unextracted()[1], "The study's features")
        datasets.prepare(templates)
    graph = build_graph(study, datasets.keys_of, "fp32")
    settings = {id(combination.config): combination.settings for combination in study.combinations}
    return Prepared(
        header=study.header,
        store=workspace.store,
        design=graph.design,
        cell_settings=[settings[id(config)] for config in graph.configs],
        precision=recorded_precision(workspace.study(study.name), workspace.store),
        datasets={name: dataset.keys for name, dataset in datasets.made.items()},
        sizes={name: Sizes.of(dataset) for name, dataset in datasets.made.items()},
        files=study.user_files.known,
    )
