"""Loads what a pack works on."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load

from asc.engine.backend import Backend
from asc.features.cache import load_features
from asc.features.clips import Clips, LabelledClips
from asc.features.moments import Statistics, summarise
from asc.models.building import build_network
from asc.models.network import Network
from asc.settings import Precision
from trainables.dataset import TrainingIndex
from trainables.stages import Member, Pack
from trainables.store import WEIGHTS, Store

# A reused worker keeps one copy of the features, whatever the transform.
_shared_features = lru_cache(maxsize=1)(load_features)


class Inputs:
    def __init__(self, pack: Pack, precision: Precision) -> None:
        self.pack, self.store = pack, Store(Path(pack.store))
        # A pack that is tried again may have published some of its seeds.
        self.members = [member for member in pack.members if not self.store.stage(member.key).exists()]
        self.backend = Backend.on(torch.device("cuda" if pack.gpu else "cpu"), precision)
        self.index = TrainingIndex.load(self.store.dataset(pack.dataset))
        folder = self.store.features(self.index.features)
        self.features = _shared_features(folder, self.backend.device)
        self.moments = np.load(folder / "moments.npy", mmap_mode="r")
        trained_on = {device: summarise(self.moments[rows]) for device, rows in self.index.rows.items()}
        self.statistics = Statistics(trained_on, pack.spec.features.frames, self.index.source)

    def clips(self, rows: dict[str, list[int]]) -> Clips:
        return Clips.select(self.features, rows, self.statistics, self.pack.spec.treatment)

    def source(self) -> LabelledClips:
        return self._labelled(self.index.rows[self.index.source], self.index.source_labels)

    def validation(self) -> LabelledClips:
        return self._labelled(self.index.validation_rows, self.index.validation_labels)

    def target(self) -> Clips:
        return self.clips({device: rows for device, rows in self.index.rows.items() if device != self.index.source})

    def new_model(self) -> Network:
        spec = self.pack.spec
        return build_network(
            spec.model,
            spec.features,
            len(self.index.classes),
            self.store.code(spec.model_code) if spec.model_code else None,
        )

    def model(self, member: Member) -> Network | None:
        """Fresh for a first stage, else its parent's. None if the parent diverged and left no weights."""
        model = self.backend.build(self.new_model, member.seed, "model")
        if member.parent is not None:
            if self.store.record(member.parent).diverged and not (self.store.stage(member.parent) / WEIGHTS).exists():
                return None
            model.load_state_dict(load(self.store.read(member.parent, WEIGHTS)))
        return model

    def _labelled(self, rows: list[int], labels: list[int]) -> LabelledClips:
        clips = self.clips({self.index.source: rows})
        return LabelledClips(clips, torch.tensor(labels, dtype=torch.long, device=self.backend.device))
