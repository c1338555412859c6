"""A study's corpora, and the datasets that its stages ask of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from asc.data import health
from asc.data.corpus import Corpus, Role
from asc.data.sources import Source
from asc.data.splits.protocol import Split
from asc.data.splits.shares import official_list
from asc.digest import digest
from asc.disk import require_disk
from asc.errors import InputError
from asc.settings import AnyDataSettings, ColumnSettings
from sweeps.config.study import Study
from sweeps.config.user_files import refuse_changed
from sweeps.data.audit import data_warnings
from sweeps.data.dataset import Dataset
from sweeps.data.hashes import hash_clips, remember_health, remember_lengths
from sweeps.graph import DataKeys, Template
from sweeps.progress import Display, describe_passed_over
from sweeps.recipes.base import DataRequest
from sweeps.workspace import Workspace


@dataclass(frozen=True)
class Corpora:
    data: Path | None
    pretraining: Path | None = None
    generated: str | None = None
    """Its key in the store, if the audio is synthetic."""

    @staticmethod
    def of(study: Study, data: Path | None, pretraining: Path | None, workspace: Workspace) -> "Corpora":
        from asc.data.synthetic import SCENE_LIST, VERSION

        recipe, settings = study.recipe, study.header.synthetic
        if pretraining and not recipe.has_pretraining_corpus:
            raise InputError(f"The {study.header.recipe} recipe takes no --pretrain-data: it pretrains on --data.")
        named = [combination.config.data.corpus for combination in study.combinations]
        if data and all(named):
            raise InputError("Every cell names its data.corpus, so --data would have no effect. Leave it out.")
        if data or pretraining or any(named) or not settings:
            return Corpora(data, pretraining)
        if not recipe.has_pretraining_corpus:
            key = digest(VERSION, settings.hashed())
            return Corpora(workspace.store.corpus(key), None, key)
        key = digest(VERSION, settings.hashed(), study.header.recipe)
        return Corpora(workspace.store.corpus(key) / SCENE_LIST, workspace.store.corpus(key), key)

    def names_every_corpus(self, study: Study) -> bool:
        return self.data is not None or all(combination.config.data.corpus for combination in study.combinations)

    def require(self, study: Study) -> None:
        if not self.names_every_corpus(study):
            raise InputError(f"{study.name} needs a corpus. Name its folder or manifest with --data.")

    def generate(self, study: Study, workspace: Workspace, display: Display) -> None:
        from asc.data.synthetic import generate_corpus, generate_scenes, least_bytes

        if (
            self.generated
            and study.header.synthetic
            and not (folder := workspace.store.corpus(self.generated)).exists()
        ):
            size = least_bytes(study.header.synthetic, with_scenes=bool(self.pretraining))
            require_disk(workspace.store.root, size, "The generated clips")
            display.say("Generating synthetic audio.")
            with workspace.store.building(folder) as draft:
                generate_corpus(draft, study.header.synthetic)
                if self.pretraining:
                    generate_scenes(draft, study.header.synthetic)


class Datasets:
    """A study's datasets. Each is worked out when a stage first asks for it."""

    def __init__(self, study: Study, corpora: Corpora, workspace: Workspace, display: Display) -> None:
        self.study, self.corpora, self.workspace, self.display = study, corpora, workspace, display
        self.made: dict[str, Dataset] = {}
        self._source, self._hashes, self._split = cache(self._open), cache(self._hash), cache(self._make_split)
        self._prepared: set[object] = set()
        self.warnings: list[str] = []
        """What `data check` would say of the datasets that have been prepared."""

    def get(self, request: DataRequest) -> Dataset:
        if request.id not in self.made:
            corpus, split = self._split(request.role, request.data, request.features.seconds)
            responses = (
                list(self.study.user_files.responses(request.responses[0]).files.values()) if request.responses else []
            )
            source = self._source(request.role, request.data.corpus, request.data.columns)
            self.made[request.id] = Dataset(request, source, corpus, split, self._hashes(source), responses)
        return self.made[request.id]

    def keys_of(self, request: DataRequest) -> DataKeys:
        return self.get(request).keys

    @property
    def places(self) -> dict[str, str]:
        """The folder or the manifest of each dataset so far, by the dataset's key."""
        return {dataset.keys.dataset: str(dataset.source.path) for dataset in self.made.values()}

    def prepare(self, templates: Iterable[Template]) -> None:
        for dataset in dict.fromkeys(self.get(template.request) for template in templates):
            described = describe_split(dataset.split, dataset.request.role)
            if listing := official_list(dataset.source.root, dataset.request.data.fraction):
                described += f" The training clips are those of {listing.name}."
            if dataset.source.folds > 1:
                described += f" {dataset.source.describe(dataset.request.data, dataset.request.features.seconds)}"
            if described not in self._prepared:
                self.display.say(described)
            if dataset not in self._prepared:
                self._audit(dataset)
                dataset.prepare(self.workspace.store, self.display, partial(self._require_unchanged, dataset))
            self._prepared |= {described, dataset}

    def unextracted(self, templates: Iterable[Template] | None = None) -> tuple[int, int]:
        """Counts the clips and bytes of the feature caches that the store lacks, for these stages or for all."""
        datasets = self.made.values() if templates is None else {self.get(template.request) for template in templates}
        absent = {
            one.features_key: one for one in datasets if not self.workspace.store.features(one.features_key).exists()
        }
        return sum(one.row_count for one in absent.values()), sum(one.cache_bytes for one in absent.values())

    def _require_unchanged(self, dataset: Dataset) -> None:
        """Features are stored under the content that their files had when the run began."""
        now, root = self._hash(dataset.source), dataset.source.root
        refuse_changed([root / name for name, content in dataset.hashes.items() if now[name] != content])
        if dataset.request.responses:
            self.study.user_files.responses(dataset.request.responses[0]).require_unchanged()

    def _audit(self, dataset: Dataset) -> None:
        for warning in self._warnings_of(dataset):
            if warning not in self.warnings:
                self.warnings.append(warning)
                self.display.warn(warning)

    def _warnings_of(self, dataset: Dataset) -> Iterator[str]:
        request, source = dataset.request, dataset.source
        if request.responses and (others := self.study.user_files.responses(request.responses[0]).passed_over):
            yield f"augment.impulse_responses: {describe_passed_over(others)}"
        if self.corpora.generated:
            return
        found = remember_health(source, dataset.hashes, self.workspace, partial(self._require_unchanged, dataset))
        audio = health.as_heard(source.root, found, request.features.channel)
        for warning in data_warnings(dataset.split, request.role, audio, request.features.seconds, source.passed_over):
            yield f"--pretrain-data: {warning}" if request.role == "pretraining" else warning

    def _open(self, role: Role, named: str | None, columns: ColumnSettings) -> Source:
        given = self.corpora.pretraining if role == "pretraining" else self.corpora.data
        path = self.study.user_files.corpus(named) if named else given
        if path is None:
            raise InputError(
                f"{self.study.name} pretrains on a corpus of its own. Name it with --pretrain-data, or set "
                "finetune.checkpoint or finetune.from_scratch."
            )
        return Source(path, self.display.track, role, columns)

    def _hash(self, source: Source) -> dict[str, str]:
        try:
            return hash_clips(source, self.workspace, self.display.track)
        except OSError:
            source.decoded()
            raise

    def _make_split(self, role: Role, settings: AnyDataSettings, seconds: float) -> tuple[Corpus, Split]:
        source = self._source(role, settings.corpus, settings.columns)
        if source.is_cut(settings) and not source.lengths:
            remember_lengths(source, self._hashes(source), self.workspace)
        corpus = source.corpus(settings, seconds)
        return corpus, source.split(corpus, settings)


def describe_split(split: Split, role: Role) -> str:
    sizes = split.sizes()
    parts = [f"{name} {sum(own.values()):,}" for name, own in sizes.items()]
    if role == "pretraining":
        return f"Pretraining corpus: {len(split.classes)} classes, {sum(sizes['train'].values()):,} clips."
    if role == "scenes":
        parts[:1] = [f"{name} {clips:,}" for name, clips in sizes["train"].items()]
    others = {
        "to predict": len(split.listed),
        "dropped as parallel": split.dropped,
        "unlabelled and unused": split.unused,
    }
    parts += [f"{reason} {clips:,}" for reason, clips in others.items() if clips]
    lead = f"Source device {split.source}, " if role == "devices" else ""
    return f"{lead}{len(split.classes)} classes. Clips: {', '.join(parts)}."
