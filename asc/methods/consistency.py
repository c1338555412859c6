"""What FixMatch and Mean Teacher share: fine-tuning with a batch of unlabelled clips beside each labelled one."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from asc.augment.chain import Augmentation, Chain
from asc.augment.mixstyle import FreqMixStyle
from asc.augment.shift import TimeShift
from asc.augment.specaugment import SpecAugment
from asc.engine.backend import Backend
from asc.engine.training import shuffle_into
from asc.features.clips import Clips, LabelledClips
from asc.methods.finetuning import Finetuning
from asc.models.network import Network
from asc.settings import AugmentSettings, ConsistencySettings, FinetuneSettings

USUAL = AugmentSettings()


class Consistency(Finetuning):
    """An epoch is a pass over the labelled clips. There are two views, each with its own draws and dropout."""

    usual_weight: float
    views_labelled_clips: bool

    def __init__(
        self,
        model: Network,
        labelled: LabelledClips,
        unlabelled: Clips,
        validation: LabelledClips,
        settings: FinetuneSettings,
        consistency: ConsistencySettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, labelled, validation, settings, backend, seed)
        self.unlabelled, self.consistency = unlabelled, consistency
        self.weight = self.usual_weight if consistency.weight is None else consistency.weight
        self.takes_batches_of(unlabelled)
        batch = consistency.ratio * settings.batch
        self.unlabelled_order, self.unlabelled_stream = self.buffer(batch), self.stream("unlabelled batches")
        self.viewed = self.buffer(batch + settings.batch * self.views_labelled_clips)
        self.view_keep = self.buffer(2, self.viewed.shape[1], *model.mask_shape, dtype=torch.bool)

        bands, frames = unlabelled.features.shape[1:]
        masks = SpecAugment(USUAL.specaugment_masks, USUAL.specaugment_width, (bands, frames))
        views = self.choose_views(
            TimeShift(frames), masks, FreqMixStyle(USUAL.mixstyle_probability, USUAL.mixstyle_alpha)
        )
        self.views = [Chain(self, f"view {at}", view, self.viewed.shape[1]) for at, view in enumerate(views)]
        self.set_up()

    @abstractmethod
    def choose_views(
        self, shift: Augmentation, masks: Augmentation, mixstyle: Augmentation
    ) -> tuple[list[Augmentation], list[Augmentation]]: ...

    @abstractmethod
    def set_up(self) -> None:
        """Prepares the method's own state."""

    def unlabelled_batch(self) -> Tensor:
        return self.unlabelled.batch(self.current(self.unlabelled_order))

    def draw_epoch(self) -> Sequence[str]:
        shuffle_into(self.unlabelled_order, len(self.unlabelled), self.unlabelled_stream)
        self.view_keep.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        for view in self.views:
            view.draw_epoch(self.viewed)
        return super().draw_epoch()
