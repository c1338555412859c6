"""One dataset as stages read it: a split's fingerprints, and its features and indices in the store."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asc.data import health
from asc.data.corpus import Clip, Corpus, parallel_pairs
from asc.data.sources import Source
from asc.data.splits import protocol
from asc.data.splits.protocol import Split, clips_of
from asc.digest import digest, stream_seed
from asc.errors import InputError
from sweeps.data.audit import leaked_clips
from sweeps.graph import DataKeys
from sweeps.progress import Display
from sweeps.recipes.base import DataRequest
from trainables.store.folders import Store
from trainables.store.indices import EvaluationIndex, TrainingIndex
from trainables.store.scratch import write_indices

if TYPE_CHECKING:
    from asc.features.correction import Correction

# Raise it with any change that alters the numbers of the features.
FEATURES_VERSION = 1


class Dataset:
    def __init__(
        self,
        request: DataRequest,
        source: Source,
        corpus: Corpus,
        split: Split,
        hashes: Mapping[str, str],
        responses: Sequence[Path],
    ) -> None:
        self.request, self.source, self.corpus, self.split = request, source, corpus, split
        self.hashes, self.responses = hashes, responses
        self.labelled = split.train[split.source]
        self.main_device = split.main_device or split.source

    @cached_property
    def rows(self) -> dict[str, Clip]:
        """The clip of each row. The rows follow content, so a renamed or reordered corpus keeps its features."""
        return {self._row_name(clip): clip for clip in sorted(self.corpus.clips, key=self._row_name)}

    @cached_property
    def pairs(self) -> dict[str, list[tuple[int, int]]]:
        """For each set of training clips, the places of a main device's labelled clip and of one parallel to it."""
        if self.request.role == "scenes":
            return {}
        found = {
            name: parallel_pairs(self.labelled, clips, self.main_device) for name, clips in self.split.train.items()
        }
        return {name: pairs for name, pairs in found.items() if pairs}

    @cached_property
    def other_devices(self) -> list[int]:
        pooled = self.request.role in ("pretraining", "supervised")
        return [at for at, clip in enumerate(self.labelled) if pooled and clip.device != self.main_device]

    @cached_property
    def device_places(self) -> dict[str, list[int]]:
        """Each device's places among the labelled clips, if a stage may treat the devices of that pool apart."""
        places = defaultdict(list)
        for place, clip in enumerate(self.labelled if self.split.pools else ()):
            places[clip.device].append(place)
        return dict(sorted(places.items()))

    @cached_property
    def target_labels(self) -> list[str | None]:
        """The label of each target training clip. It is empty unless the request is an upper bound's."""
        split = self.split
        devices = split.seen_targets if self.request.with_target_labels else []
        return [split.target_labels.get(clip.name) for device in devices for clip in split.train[device]]

    @cached_property
    def scored_files(self) -> tuple[frozenset[str], ...]:
        """Returns the files of the validation clips, and those of the test clips."""
        parts = (self.split.validation, self.split.test)
        return tuple(frozenset(clip.path for clip in clips_of(part)) for part in parts)

    @property
    def row_count(self) -> int:
        return len(self.rows) + self._copies_per_clip * (len(self.labelled) - len(self.other_devices))

    @property
    def cache_bytes(self) -> int:
        """Each band has a float32 per frame, and two float64 moments."""
        return self.row_count * self.request.features.bands * (4 * self.request.features.frames + 16)

    @cached_property
    def keys(self) -> DataKeys:
        split = self.split
        held_out = clips_of(split.held_out)
        named = [(clip.name, clip.group) for clip in clips_of(split.test)]
        pools = [split.pools] if split.pools else []
        parts = self._trained_parts | {
            "test": digest(self._contents(split.test | ({"": split.listed} if split.listed else {})), *pools),
            "held_out": digest(self._contents(split.held_out)),
            "oracle": digest([split.oracle.get(clip.name) for clip in held_out]),
        }
        if self.request.with_target_labels:
            parts["target_labels"] = digest(self.target_labels)
        if split.pools:
            parts["devices"] = digest(self.device_places, [clip.device for clip in split.validation[split.source]])
        others = [clip.listed_as or clip.name for clip in (*split.listed, *self._unlabelled)]
        return DataKeys(
            dataset=digest(self.features_key, parts, named, others),
            leaks=bool(leaked_clips(split)),
            classes=len(split.classes),
            **parts,
        )

    @cached_property
    def features_key(self) -> str:
        request = self.request
        variant = [self._trained_parts, request.correction and request.correction.hashed(), request.responses]
        given = variant if request.correction or request.responses else []
        return digest(FEATURES_VERSION, request.features.hashed(), list(self.rows), *given)

    def prepare(self, store: Store, display: Display, require_unchanged: Callable[[], None]) -> None:
        """Puts the features and indices into the store, if it lacks them."""
        features, dataset = store.features(self.features_key), store.dataset(self.keys.dataset)
        _drop_if_damaged(features, _load_arrays, store, display)
        _drop_if_damaged(dataset, _load_indices, store, display)
        if not dataset.exists():
            health.refuse_leaks(self.source.sides(self.corpus, self.split), self.hashes)
        if not features.exists():
            with store.building(features) as draft:
                self._extract(draft, display)
                require_unchanged()
        if not dataset.exists():
            write_indices(store, self.keys.dataset, self.indices())

    def indices(self) -> tuple[TrainingIndex, EvaluationIndex]:
        split, row_of = self.split, {name: row for row, name in enumerate(self.rows)}

        def rows(clips: Sequence[Clip]) -> list[int]:
            return [row_of[self._row_name(clip)] for clip in clips]

        def by_device(part: Mapping[str, list[Clip]]) -> dict[str, list[int]]:
            return {device: rows(clips) for device, clips in part.items()}

        def labels(names: Sequence[str | None]) -> list[int]:
            return [split.classes.index(name) if name in split.classes else -1 for name in names]

        copy_rows = np.repeat(rows(self.labelled), self._copies_per_clip).reshape(len(self.labelled), -1)
        copied = ~np.isin(np.arange(len(self.labelled)), self.other_devices)
        copy_rows[copied] = np.arange(len(self.rows), self.row_count).reshape(copy_rows[copied].shape)
        tested, validated = clips_of(split.test), split.validation[split.source]
        training = TrainingIndex(
            features=self.features_key,
            classes=list(split.classes),
            source=split.source,
            rows=by_device(split.train),
            source_labels=labels([clip.label for clip in self.labelled]),
            validation_rows=rows(validated),
            validation_labels=labels([clip.label for clip in validated]),
            parallel_kept=split.parallel_kept,
            held_out_rows=by_device(split.held_out),
            test_rows=by_device(split.test),
            copy_rows=copy_rows.ravel().tolist(),
            other_devices=self.other_devices,
            pairs=self.pairs.get(split.source, []),
            unlabelled_names=[clip.listed_as or clip.name for clip in self._unlabelled],
            device_places=self.device_places,
            validation_by_device=by_device(protocol.by_device(validated)) if split.pools else {},
            target_labels=labels(self.target_labels),
        )
        return training, EvaluationIndex(
            rows=by_device(split.test),
            labels=labels([clip.label for clip in tested]),
            names=[clip.name for clip in tested],
            groups=[clip.group for clip in tested],
            held_out_labels=labels([split.oracle.get(clip.name) for clip in clips_of(split.held_out)]),
            listed_rows=rows(split.listed),
            listed_names=[clip.listed_as or clip.name for clip in split.listed],
            pools=split.pools,
        )

    @property
    def _unlabelled(self) -> list[Clip]:
        """The clips that can get pseudo-labels."""
        return [
            clip for name in self.split.seen_targets for clip in self.split.train[name] if self.request.role == "scenes"
        ]

    @property
    def _copies_per_clip(self) -> int:
        return min(self.request.responses[1], len(self.responses)) if self.request.responses else 0

    @cached_property
    def _trained_parts(self) -> dict[str, str]:
        split = self.split
        source = [own for _, own in self._contents({"": self.labelled, " ": split.validation[split.source]})]
        return {
            "source": digest(FEATURES_VERSION, split.classes, *source),
            "target": digest(self._contents({device: split.train[device] for device in split.seen_targets})),
            "pairs": digest(self.pairs, self.other_devices) if self.pairs or self.other_devices else "",
        }

    def _content(self, clip: Clip) -> str:
        return f"{self.hashes[clip.path]}#{clip.cut}" if clip.cut else self.hashes[clip.path]

    def _contents(self, part: Mapping[str, list[Clip]]) -> list[tuple[str, list[tuple[str, str | None]]]]:
        return [(name, [(self._content(clip), clip.label) for clip in clips]) for name, clips in part.items()]

    def _row_name(self, clip: Clip) -> str:
        # Equal audio on two devices is corrected in two ways.
        return f"{self._content(clip)}@{clip.device}" if self.request.correction else self._content(clip)

    def _extract(self, folder: Path, display: Display) -> None:
        from asc.data.responses import read_responses
        from asc.features.cache import extract

        settings, clips = self.request.features, list(self.rows.values())
        if problem := health.length_problem(self.source.headers, settings.seconds):
            raise InputError(problem if self.request.role != "pretraining" else f"--pretrain-data: {problem}")
        pool, responses = read_responses(self.responses, settings), {}
        for clip in (clip for clip in self.labelled if pool and clip.device == self.main_device):
            random = np.random.default_rng(stream_seed(0, self._content(clip)))
            for chosen in random.choice(len(pool), self._copies_per_clip, replace=False):
                responses[len(clips)] = pool[chosen]
                clips.append(clip)
        if correction := self._correction(display):
            correction.save(folder)
        extract(self.source.root, clips, settings, folder, display.track, correction, responses)

    def _correction(self, display: Display) -> "Correction | None":
        from asc.features.cache import log_spectra
        from asc.features.correction import Correction

        if not self.request.correction:
            return None
        spectra = {
            device: log_spectra(self.source.root, clips, self.request.features, display.track)
            for device, clips in self.split.train.items()
        }
        return Correction.fit(spectra, self.pairs, self.split.source, self.request.correction)


def _drop_if_damaged(folder: Path, load: Callable[[Path], object], store: Store, display: Display) -> None:
    if folder.exists():
        try:
            load(folder)
        except (FileNotFoundError, EOFError, ValueError):
            display.warn(f"{folder} was damaged, and is made again.")
            store.remove(folder)


def _load_arrays(folder: Path) -> object:
    return [np.load(folder / name, mmap_mode="r") for name in ("logmel.npy", "moments.npy")]


def _load_indices(folder: Path) -> object:
    return TrainingIndex.load(folder), EvaluationIndex.load(folder)
