"""Loads what a pack works on."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load, load_file

from asc.engine.backend import Backend
from asc.engine.training import Training, Weights
from asc.evaluation.inference import infer
from asc.features.clips import Clips, LabelledClips
from asc.features.moments import Statistics, summarise
from asc.models.network import Network
from asc.models.weights import in_format, load_for_device
from asc.normalization.base import Affine, Array
from asc.normalization.treatment import Treatment
from asc.settings import Precision
from trainables.specs import ScoringSpec
from trainables.stages.features import features_for
from trainables.store.folders import PREDICTIONS, WEIGHTS, Store
from trainables.store.indices import TrainingIndex
from trainables.work import Member, Pack

Rows = Mapping[str, Sequence[int]]
"""The rows of the feature cache, by device."""


class Start(NamedTuple):
    """What one seed's training takes from the stages before it."""

    weights: Weights
    """It is empty for a start from scratch."""
    pseudo_labels: torch.Tensor | None = None


Make = Callable[[Start, int, Backend], Training]
"""Makes the training of a seed."""


class Inputs:
    def __init__(self, pack: Pack, precision: Precision) -> None:
        self.pack, self.store = pack, Store(Path(pack.store))
        # A pack that is tried again may have published some of its seeds.
        self.members = [member for member in pack.members if not self.store.stage(member.key).exists()]
        self.backend = Backend.on(torch.device("cuda" if pack.gpus else "cpu"), precision)
        self.index = TrainingIndex.load(self.store.dataset(pack.dataset))
        folder = self.store.features(self.index.features)
        self.store.provide_for(pack.spec)
        self.notices: set[str] = set()
        self.features, fed_from_host = features_for(folder, pack.gpus)
        if fed_from_host:
            self.notices.add(
                f"The features ({self.features.nbytes / 1e9:.1f} GB) would take over half of the GPU's free memory, "
                "so it reads them from the host's, which is slower."
            )
        self.moments = np.load(folder / "moments.npy", mmap_mode="r")

    def affine(self, treatment: Treatment, device: str) -> Array:
        """Returns a device's centre, scale and offset, as 3 × bands."""
        if treatment.uses_statistics or treatment.standardize:
            return self._statistics.affine(treatment, device)
        return np.repeat(np.array([Affine()]).T, self.pack.spec.features.bands, axis=1)

    @cached_property
    def _statistics(self) -> Statistics:
        trained_on = {device: summarise(self.moments[rows]) for device, rows in self.index.rows.items()}
        return Statistics(trained_on, self.pack.spec.features.frames, self.index.source)

    def clips(self, rows: Rows, treatment: Treatment | None = None) -> Clips:
        return Clips.select(self.features, rows, partial(self.affine, treatment or self.pack.spec.treatment))

    def source(self) -> LabelledClips:
        return self._labelled(self.index.rows[self.index.source], self.index.source_labels)

    def validation(self) -> LabelledClips:
        return self._labelled(self.index.validation_rows, self.index.validation_labels)

    def target(self) -> Clips:
        return self.clips(self.index.target_rows)

    def fresh_model(self, seed: int) -> Network:
        spec = self.pack.spec
        return self.backend.build(partial(spec.blueprint.build, spec.features, len(self.index.classes)), seed, "model")

    @cached_property
    def users_weights(self) -> Weights:
        """The tensors of the checkpoint that the stage starts from. It is empty if there is none."""
        checkpoint = self.pack.spec.checkpoint
        return load_file(self.store.checked_weights(checkpoint)) if checkpoint else {}

    def stored(self, key: str | None, name: str = WEIGHTS) -> Weights | None:
        """Returns the tensors in a stage's file, or None if the stage diverged and left no such file."""
        assert key is not None
        if self.store.record(key).diverged and not (self.store.stage(key) / name).exists():
            return None
        return load(self.store.read(key, name))

    @cached_property
    def teacher_logits(self) -> torch.Tensor | None:
        """The mean over the teachers that have not diverged. It is None if there is no such teacher."""
        stored = [self.stored(key, PREDICTIONS) for key in self.pack.teachers]
        logits = [tensors["logits"] for tensors in stored if tensors]
        return torch.stack(logits).mean(0) if logits else None

    def start_of(self, member: Member) -> Start | None:
        """Reads a seed's start from the store. It returns None if what the seed builds on diverged."""
        if self.pack.teachers and self.teacher_logits is None:
            return None
        kind = self.pack.spec.starts_from
        origin = self.store.ancestor(member.parent, kind) if kind else None
        if (weights := self.stored(origin) if origin else self.users_weights) is None:
            return None
        if not member.parent or self.store.record(member.parent).kind != "pseudolabel":
            return Start(weights)
        guessed = self.stored(member.parent, PREDICTIONS)
        return None if guessed is None else Start(weights, guessed["labels"])

    def predict(self, member: Member, rows: Rows) -> torch.Tensor | None:
        """Returns class probabilities by the parent's weights, or None if there are none or they overflow."""
        if (weights := self.stored(member.parent)) is None:
            return None
        if isinstance(self.pack.spec, ScoringSpec):
            weights = in_format(weights, self.pack.spec.weights)
        probabilities = self.run(self.fresh_model(member.seed), weights, rows).softmax(1)
        return probabilities.cpu() if probabilities.isfinite().all() else None

    def run(
        self,
        model: Network,
        weights: Weights,
        rows: Rows,
        function: Callable[[torch.Tensor], torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """Returns the logits of these clips, or what `function` gives in place of the model's `forward`."""
        outputs = []
        # No batch mixes devices, so a device's results never depend on how another is treated.
        for device, device_rows in rows.items():
            load_for_device(model, weights, device, self.index.source)
            outputs.append(infer(model, self.clips({device: device_rows}), function))
        return torch.cat(outputs)

    def _labelled(self, rows: list[int], labels: list[int]) -> LabelledClips:
        clips = self.clips({self.index.source: rows})
        return LabelledClips(clips, torch.tensor(labels, dtype=torch.long, device=self.backend.device))
