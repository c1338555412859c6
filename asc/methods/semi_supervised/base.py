"""What a semi-supervised method may read, and what planning may ask of it. Each goes on from a fine-tuned network."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.training import Training, shuffle_into
from asc.features.clips import Clips, LabelledClips
from asc.methods.supervised import Finetuning
from asc.models.network import Network
from asc.plugins import Plugin, Values
from asc.schedules import FinetuneSettings
from asc.settings import Precision


@dataclass(frozen=True)
class PartlyLabelled:
    """All that a semi-supervised method may read."""

    labelled: LabelledClips
    unlabelled: Clips
    validation: LabelledClips
    pseudo_labels: Tensor | None = None
    """The class that the last network gave each unlabelled clip, if the method has `Rounds`."""


class Rounds(NamedTuple):
    """How often the unlabelled clips are labelled and then trained on."""

    rounds: int
    threshold: float
    restart: bool


class SemiSupervisedMethod(Plugin):
    """The plug-in of a method that fine-tunes with unlabelled clips too."""

    section = "consistency"
    precision: ClassVar[Precision | None] = None
    """The precision that it needs, whatever the study's."""

    @abstractmethod
    def build(
        self, model: Network, clips: PartlyLabelled, finetune: FinetuneSettings, backend: Backend, seed: int
    ) -> Training:
        """Returns one seed's training."""

    def labelling(self) -> Rounds | None:
        """Returns its rounds of pseudo-labels, if it has such. Settings with those names stay out of its trainings."""
        return None

    def unlabelled_batch(self, labelled_batch: int) -> int:
        """Returns the unlabelled clips that one step takes beside its labelled ones."""
        return 0

    def shortened(self) -> Values:
        """Returns the settings to change so that a step takes few clips."""
        return {}


class TwoBatchMethod(SemiSupervisedMethod):
    """A method whose every step takes a labelled and an unlabelled batch."""

    ratio: Annotated[int, Field(ge=1, le=256)] = 7
    """The unlabelled clips of a step for each labelled one."""

    def unlabelled_batch(self, labelled_batch: int) -> int:
        return self.ratio * labelled_batch

    def shortened(self) -> Values:
        return {"ratio": 1}


class TwoBatchFinetuning(Finetuning):
    """An epoch is a pass over the labelled clips, and each step takes unlabelled clips too."""

    def __init__(
        self,
        model: Network,
        clips: PartlyLabelled,
        finetune: FinetuneSettings,
        method: TwoBatchMethod,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, clips.labelled, clips.validation, finetune, backend, seed)
        self.unlabelled, self.unlabelled_stream = clips.unlabelled, self.stream("unlabelled batches")
        self.unlabelled_order = self.buffer(method.unlabelled_batch(finetune.batch))
        self.takes_batches_of(clips.unlabelled)

    def unlabelled_batch(self) -> Tensor:
        return self.unlabelled.batch(self.current(self.unlabelled_order))

    def draw_epoch(self) -> Sequence[str]:
        shuffle_into(self.unlabelled_order, len(self.unlabelled), self.unlabelled_stream)
        return super().draw_epoch()
