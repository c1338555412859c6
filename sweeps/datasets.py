"""From a corpus to what stages read: checked splits, their fingerprints, and the features in the store."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from asc.data import health
from asc.data.corpus import Clip
from asc.data.protocol import Split, split_corpus
from asc.data.sources import Source
from asc.digest import digest
from asc.errors import InputError
from asc.settings import is_reference
from sweeps.display import Display, describe_oddity
from sweeps.graph import DataKeys
from sweeps.hashes import hash_clips
from sweeps.study import Config, Study
from sweeps.workspace import Workspace
from trainables.dataset import EvaluationIndex, TrainingIndex

# Raise it with any change that alters the numbers of the features.
FEATURES_VERSION = 1


def data_id(config: Config) -> str:
    """Equal for the cells that work on one dataset."""
    return digest(config.data.model_dump(mode="json"), config.features.model_dump(mode="json"))


def synthetic_folder(study: Study, workspace: Workspace) -> Path | None:
    from asc.data.synthetic import VERSION

    settings = study.header.synthetic
    return workspace.store.corpus(digest(VERSION, settings.model_dump())) if settings else None


def generate_synthetic(study: Study, workspace: Workspace, display: Display) -> Path:
    from asc.data.synthetic import generate_corpus

    folder = synthetic_folder(study, workspace)
    assert folder and study.header.synthetic
    if not folder.exists():
        display.say("Generating synthetic audio.")
        with workspace.store.building(folder) as draft:
            generate_corpus(draft, study.header.synthetic)
    return folder


class Datasets:
    """Every dataset that a study makes of one corpus. Bad data is refused on construction."""

    def __init__(self, study: Study, path: Path, workspace: Workspace, display: Display) -> None:
        self.store, self.display = workspace.store, display
        self.source = Source(path, display.track)
        self.configs = {data_id(combination.config): combination.config for combination in study.combinations}
        self.corpora = {name: self.source.corpus(one.data, one.features.seconds) for name, one in self.configs.items()}
        self.splits = {name: split_corpus(self.corpora[name], config.data) for name, config in self.configs.items()}
        for combination in study.combinations:
            _check_sizes(combination.config, self.split_of(combination.config))
        try:
            self.hashes = hash_clips(self.source, workspace, display.track)
        except OSError:
            self.source.decoded()
            raise
        # Rows follow content, so a renamed or reordered corpus keeps its features.
        self.rows = {
            name: {self._content(clip): clip for clip in sorted(corpus.clips, key=self._content)}
            for name, corpus in self.corpora.items()
        }
        self.keys = {name: self._fingerprints(name) for name in self.configs}

    def keys_of(self, config: Config) -> DataKeys:
        return self.keys[data_id(config)]

    def split_of(self, config: Config) -> Split:
        return self.splits[data_id(config)]

    def prepare(self) -> None:
        """Put the features and indices that the store lacks into it."""
        for name, split in self.splits.items():
            self.display.say(describe_split(split))
            features, dataset = (
                self.store.features(self._features_key(name)),
                self.store.dataset(self.keys[name].dataset),
            )
            self._drop_if_damaged(features, _load_arrays)
            self._drop_if_damaged(dataset, _load_indices)
            if not dataset.exists():
                health.refuse_leaks(self.corpora[name], self.hashes)
            if not features.exists():
                self._extract(name, features)
            if not dataset.exists():
                with self.store.building(dataset) as draft:
                    for index in self._indices(name):
                        index.save(draft)

    def _drop_if_damaged(self, folder: Path, load: Callable[[Path], object]) -> None:
        if folder.exists():
            try:
                load(folder)
            except (FileNotFoundError, EOFError, ValueError):
                self.display.warn(f"{folder} was damaged, and is made again.")
                self.store.remove(folder)

    def _content(self, clip: Clip) -> str:
        return f"{self.hashes[clip.path]}#{clip.cut}" if clip.cut else self.hashes[clip.path]

    def _extract(self, name: str, folder: Path) -> None:
        from asc.features.cache import extract

        settings = self.configs[name].features
        if problem := health.length_problem(self.source.headers, settings.seconds):
            raise InputError(problem)
        for oddity, names in health.oddities(self.source.headers, settings.seconds).items():
            self.display.warn(describe_oddity(oddity, names))
        with self.store.building(folder) as draft:
            extract(self.source.root, list(self.rows[name].values()), settings, draft, self.display.track)

    def _features_key(self, name: str) -> str:
        return digest(FEATURES_VERSION, self.configs[name].features.model_dump(mode="json"), list(self.rows[name]))

    def _fingerprints(self, name: str) -> DataKeys:
        split = self.splits[name]

        def content(clips: list[Clip]) -> list[tuple[str, str | None]]:
            return [(self._content(clip), clip.label) for clip in clips]

        source = digest(
            FEATURES_VERSION, split.classes, content(split.train[split.source]), content(split.validation[split.source])
        )
        target = digest([(device, content(split.train[device])) for device in split.seen_targets])
        test = digest([(device, content(clips)) for device, clips in split.test.items()])
        named = [(clip.name, clip.group) for clips in split.test.values() for clip in clips]
        dataset = digest(self._features_key(name), source, target, test, named)
        return DataKeys(dataset=dataset, source=source, target=target, test=test)

    def _indices(self, name: str) -> tuple[TrainingIndex, EvaluationIndex]:
        split = self.splits[name]
        row_of = {content: row for row, content in enumerate(self.rows[name])}

        def rows(clips: list[Clip]) -> list[int]:
            return [row_of[self._content(clip)] for clip in clips]

        def labels(clips: list[Clip]) -> list[int]:
            return [split.classes.index(clip.label) for clip in clips]

        tested = [clip for clips in split.test.values() for clip in clips]
        training = TrainingIndex(
            features=self._features_key(name),
            classes=list(split.classes),
            source=split.source,
            rows={device: rows(clips) for device, clips in split.train.items()},
            source_labels=labels(split.train[split.source]),
            validation_rows=rows(split.validation[split.source]),
            validation_labels=labels(split.validation[split.source]),
            parallel_kept=split.parallel_kept,
        )
        return training, EvaluationIndex(
            rows={device: rows(clips) for device, clips in split.test.items()},
            labels=labels(tested),
            names=[clip.name for clip in tested],
            groups=[clip.group for clip in tested],
        )


def _load_arrays(folder: Path) -> object:
    return [np.load(folder / name, mmap_mode="r") for name in ("logmel.npy", "moments.npy")]


def _load_indices(folder: Path) -> object:
    return TrainingIndex.load(folder), EvaluationIndex.load(folder)


def describe_split(split: Split) -> str:
    parts = [f"{name} {sum(sizes.values()):,}" for name, sizes in split.sizes().items()]
    left_out = {"dropped as parallel": split.dropped, "unlabelled and unused": split.unused}
    parts += [f"{reason} {clips:,}" for reason, clips in left_out.items() if clips]
    return f"Source device {split.source}, {len(split.classes)} classes. Clips: {', '.join(parts)}."


def _check_sizes(config: Config, split: Split) -> None:
    source = len(split.train[split.source])
    target = sum(len(split.train[device]) for device in split.seen_targets)
    if not target and (config.normalization != "none" or config.adaptation != "none"):
        raise InputError(
            f"No target device ({', '.join(split.unseen)}) has training clips, which normalization and adaptation need."
        )
    batches = [("pretrain.batch", config.pretrain.batch, source, "source")]
    if config.adaptation != "none":
        batches += [
            ("adapt.batch", config.adapt.batch, source, "source"),
            ("adapt.batch", config.adapt.batch, target, "target"),
        ]
    for name, batch, clips, domain in batches:
        if batch > clips:
            raise InputError(f"{name} is {batch}, but there are only {clips} {domain} training clips.")
    if config.pretrain.needs_validation and not split.validation[split.source]:
        raise InputError(f"data.holdout ({config.data.holdout:g}) leaves no source clip to validate on. Raise it.")
    iterations = source // config.adapt.batch * config.adapt.epochs
    if (
        config.adaptation != "none"
        and not is_reference(config.adaptation)
        and iterations <= config.adapt.warmup + config.adapt.critic_steps
    ):
        raise InputError(
            f"adapt.epochs gives {iterations} iterations, which end before the extractor's first update "
            f"(adapt.warmup is {config.adapt.warmup}), so nothing would be adapted. Lower adapt.warmup or raise "
            "adapt.epochs."
        )
