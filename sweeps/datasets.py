"""From a corpus to what stages read: checked splits, their fingerprints, and the features in the store."""

from pathlib import Path

from asc.data import health
from asc.data.corpus import Clip
from asc.data.dcase import read_dcase
from asc.data.protocol import Split, split_corpus
from asc.digest import digest
from asc.errors import InputError
from asc.settings import FeatureSettings
from sweeps.display import Display
from sweeps.graph import DataKeys
from sweeps.hashes import hash_clips
from sweeps.study import Config, Study
from sweeps.workspace import Workspace
from trainables.dataset import EvaluationIndex, TrainingIndex

# Raise it with any change that alters the numbers of the features.
FEATURES_VERSION = 1
EXAMPLES = 3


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

    def __init__(self, study: Study, folder: Path, workspace: Workspace, display: Display) -> None:
        self.store, self.display = workspace.store, display
        self.corpus = read_dcase(folder)
        self.configs = {data_id(combination.config): combination.config for combination in study.combinations}
        self.splits = {name: split_corpus(self.corpus, config.data) for name, config in self.configs.items()}
        for combination in study.combinations:
            _check_sizes(combination.config, self.splits[data_id(combination.config)])
        try:
            self.hashes = hash_clips(self.corpus, workspace, display.track)
        except OSError:
            self._refuse_unreadable()
            raise
        # Rows follow content, so a renamed or reordered corpus keeps its features.
        self.contents = dict(sorted((content, name) for name, content in self.hashes.items()))
        self.keys = {name: self._fingerprints(self.splits[name], config) for name, config in self.configs.items()}

    def keys_of(self, config: Config) -> DataKeys:
        return self.keys[data_id(config)]

    def prepare(self) -> None:
        """Put the features and indices that the store lacks into it."""
        for name, config in self.configs.items():
            features, dataset = self._features_key(config.features), self.store.dataset(self.keys[name].dataset)
            if not self.store.features(features).exists():
                self._extract(config.features, self.store.features(features))
            if not dataset.exists():
                if leaks := health.leaked_clips(self.corpus, self.hashes):
                    raise InputError(
                        "These test clips have the same audio as a training clip. Remove one of each pair:", leaks
                    )
                with self.store.building(dataset) as draft:
                    for index in self._indices(self.splits[name], features):
                        index.save(draft)

    def _refuse_unreadable(self) -> None:
        """Decodes everything, so that one message lists every bad clip."""
        seconds = max(config.features.seconds for config in self.configs.values())
        health.refuse_unreadable(self.corpus, health.examine(self.corpus, self.display.track, seconds))

    def _extract(self, settings: FeatureSettings, folder: Path) -> None:
        from asc.features.cache import extract

        found = health.examine(self.corpus, self.display.track)
        if any(clip.fault for clip in found.values()):
            self._refuse_unreadable()
        if problem := health.length_problem(found, settings.seconds):
            raise InputError(problem)
        for oddity, names in health.oddities(found, settings.seconds).items():
            self.display.warn(describe_oddity(oddity, names))
        with self.store.building(folder) as draft:
            extract(self.corpus, list(self.contents.values()), settings, draft, self.display.track)

    def _features_key(self, settings: FeatureSettings) -> str:
        return digest(FEATURES_VERSION, settings.model_dump(mode="json"), list(self.contents))

    def _fingerprints(self, split: Split, config: Config) -> DataKeys:
        def content(clips: list[Clip]) -> list[tuple[str, str | None]]:
            return [(self.hashes[clip.name], clip.label) for clip in clips]

        source = digest(
            FEATURES_VERSION, split.classes, content(split.train[split.source]), content(split.validation[split.source])
        )
        target = digest([(device, content(split.train[device])) for device in split.seen_targets])
        test = digest([(device, content(clips)) for device, clips in split.test.items()])
        named = [(clip.name, clip.group) for clips in split.test.values() for clip in clips]
        dataset = digest(self._features_key(config.features), source, target, test, named)
        return DataKeys(dataset=dataset, source=source, target=target, test=test)

    def _indices(self, split: Split, features: str) -> tuple[TrainingIndex, EvaluationIndex]:
        row_of = {content: row for row, content in enumerate(self.contents)}

        def rows(clips: list[Clip]) -> list[int]:
            return [row_of[self.hashes[clip.name]] for clip in clips]

        def labels(clips: list[Clip]) -> list[int]:
            return [split.classes.index(clip.label) for clip in clips]

        tested = [clip for clips in split.test.values() for clip in clips]
        training = TrainingIndex(
            features=features,
            classes=list(split.classes),
            source=split.source,
            rows={device: rows(clips) for device, clips in split.train.items()},
            source_labels=labels(split.train[split.source]),
            validation_rows=rows(split.validation[split.source]),
            validation_labels=labels(split.validation[split.source]),
        )
        return training, EvaluationIndex(
            rows={device: rows(clips) for device, clips in split.test.items()},
            labels=labels(tested),
            names=[clip.name for clip in tested],
            groups=[clip.group for clip in tested],
        )


def describe_oddity(oddity: str, names: list[str]) -> str:
    more = f" and {len(names) - EXAMPLES} more" if len(names) > EXAMPLES else ""
    return f"{oddity}: {', '.join(names[:EXAMPLES])}{more}"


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
    if config.adaptation != "none" and iterations <= config.adapt.warmup + config.adapt.critic_steps:
        raise InputError(
            f"adapt.epochs gives {iterations} iterations, which end before the extractor's first update "
            f"(adapt.warmup is {config.adapt.warmup}), so nothing would be adapted. Lower adapt.warmup or raise "
            "adapt.epochs."
        )
