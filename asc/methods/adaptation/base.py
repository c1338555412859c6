"""What an adaptation method may read, what planning may ask of it, and what most of their trainings share."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.training import Training, Weights, shuffle_into, snapshot
from asc.evaluation.inference import infer, validate
from asc.features.clips import Clips, LabelledClips
from asc.models.network import Network
from asc.plugins import Plugin, Values
from asc.schema import Count, Positive, UsualRange
from asc.settings import Epochs, Precision, Schedule

# Validation only draws a curve here, so it need not cost every epoch.
VALIDATION_POINTS = 30


@dataclass(frozen=True)
class Domains:
    """All that an adaptation may read."""

    source: LabelledClips
    target: Clips
    """It is empty for a method that reads no target clips."""
    target_device_ids: Tensor
    """The device of each target clip, counted from 1 in the corpus's order. The source is device 0."""
    validation: LabelledClips
    separate: Mapping[str, Clips] = field(default_factory=dict)
    """Each domain's clips, for a method that fits each domain apart."""
    watched: Mapping[str, Sequence[Clips]] = field(default_factory=dict)
    """The sets of clips, each by device, whose predictions are kept after every epoch."""
    target_labels: Tensor | None = None
    """The class of each target clip. Only a method that is marked as an oracle gets them."""

    @property
    def devices(self) -> int:
        return 1 + len(self.target_device_ids.unique())


class AdaptationMethod(Plugin):
    """The plug-in of a method that adapts a pretrained network."""

    section = "adapt"
    control: ClassVar[str | None] = None
    """The method that trains as this one does, but aligns nothing. The report tests this one against it."""
    reads_target: ClassVar[bool] = True
    reads_target_labels: ClassVar[bool] = False
    """Whether it learns from the labels of the target's training clips. Its result is then marked as an oracle's."""
    reads_test_audio: ClassVar[bool] = False
    """Whether it learns from the test clips. Its result is then its predictions, and is marked."""
    per_domain: ClassVar[bool] = False
    """Whether it fits the network to each of `Domains.separate`, so that `setting` matters."""
    precision: ClassVar[Precision | None] = None
    """The precision that it needs, whatever the study's."""

    @abstractmethod
    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> Training:
        """Returns one seed's training of a pretrained network."""

    def schedule(self) -> Schedule | None:
        """Returns its batch and its epochs, or None if it makes just one pass."""
        return None

    def shortened(self, schedule: Schedule) -> Values:
        """Returns the settings to change so that it trains in earnest within this short schedule."""
        return {}

    def clips_problem(self, source_clips: int) -> str | None:
        """Returns why it cannot train on this many source clips, if it cannot."""
        return None

    def network_problem(self, model: Network) -> str | None:
        """Returns what it needs of a network, if this one lacks that."""
        return None

    def extra_parameters(self, embedding_size: int, classes: int) -> int:
        """Returns about how many parameters it trains beside the network's."""
        return 0


class EpochMethod(AdaptationMethod):
    """A method that trains for epochs, each of which is a pass over the source clips."""

    batch: Count = 16
    """The clips of each domain in one step."""
    epochs: Epochs = 300
    """The passes over the source clips."""

    def schedule(self) -> Schedule:
        return Schedule(self.batch, self.epochs)

    def shortened(self, schedule: Schedule) -> Values:
        return schedule._asdict()


class DescentMethod(EpochMethod):
    """A method that trains for epochs at one learning rate."""

    lr: Annotated[Positive, UsualRange(1e-5, 1e-3)] = 5e-5
    """The learning rate."""


class Adaptation(Training):
    """Takes a source and a target batch at each iteration, and ends with the last weights."""

    def __init__(self, model: Network, domains: Domains, settings: EpochMethod, backend: Backend, seed: int) -> None:
        super().__init__(backend, seed, len(domains.source) // settings.batch, settings.epochs)
        self.model, self.domains, self.source, self.target = model, domains, domains.source, domains.target
        self.kept = model
        """The network that is validated, and whose weights are the result."""
        self.source_stream = self.stream("adapt source batches")
        self.target_stream = self.stream("adapt target batches")
        self.source_order = self.buffer(settings.batch)
        self.target_order = self.buffer(settings.batch if len(self.target) else 0)
        self.takes_batches_of(self.source, self.target)

    def shuffle(self) -> None:
        shuffle_into(self.source_order, len(self.source), self.source_stream)
        if len(self.target):
            shuffle_into(self.target_order, len(self.target), self.target_stream)

    def batches(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the source clips' numbers, the source batch and the target batch."""
        index = self.current(self.source_order)
        return index, self.source.clips.batch(index), self.target.batch(self.current(self.target_order))

    def review_epoch(self) -> dict[str, float]:
        due = (self.epochs - self.epoch) % math.ceil(self.epochs / VALIDATION_POINTS) == 0
        return validate(self.kept, self.domains.validation) if due else {}

    def weights(self) -> Weights | None:
        return None if self.diverged else snapshot(self.kept)

    def predictions(self) -> Weights:
        return {
            name: torch.cat([infer(self.kept, clips) for clips in by_device]).softmax(1)
            for name, by_device in self.domains.watched.items()
        }
