"""What FixMatch and Mean Teacher share: fine-tuning with a batch of unlabelled clips beside each labelled one."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from asc.augment.chain import Augmentation, Chain
from asc.augment.shift import TimeShift
from asc.augment.specaugment import SpecAugment
from asc.engine.backend import Backend
from asc.engine.training import shuffle_into
from asc.features.clips import Clips, LabelledClips
from asc.methods.finetuning import Finetuning
from asc.models.network import Network
from asc.settings import ConsistencySettings, FinetuneSettings


class Consistency(Finetuning):
    """An epoch is a pass over the labelled clips. There are two views, each with its own draws and dropout."""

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
        consistency = consistency.in_use(type(self).__name__)
        assert consistency.weight is not None and consistency.masks and consistency.mask_share is not None
        self.unlabelled, self.consistency, self.weight = unlabelled, consistency, consistency.weight
        self.takes_batches_of(unlabelled)
        batch = consistency.ratio * settings.batch
        self.unlabelled_order, self.unlabelled_stream = self.buffer(batch), self.stream("unlabelled batches")
        self.viewed = self.buffer(batch + settings.batch * self.views_labelled_clips)
        self.view_dropout_mask = self.buffer(2, self.viewed.shape[1], *model.mask_shape, dtype=torch.bool)

        bands, frames = unlabelled.features.shape[1:]
        widths = (math.ceil(consistency.mask_share * bands), math.ceil(consistency.mask_share * frames))
        views = self.choose_views(TimeShift(frames), SpecAugment(consistency.masks, widths, (bands, frames)))
        self.views = [Chain(self, f"view {at}", view, self.viewed.shape[1]) for at, view in enumerate(views)]
        self.set_up()

    @abstractmethod
    def choose_views(
        self, shift: Augmentation, masks: Augmentation
    ) -> tuple[list[Augmentation], list[Augmentation]]: ...

    @abstractmethod
    def set_up(self) -> None:
        """Prepares the method's own state."""

    def unlabelled_batch(self) -> Tensor:
        return self.unlabelled.batch(self.current(self.unlabelled_order))

    def draw_epoch(self) -> Sequence[str]:
        shuffle_into(self.unlabelled_order, len(self.unlabelled), self.unlabelled_stream)
        self.view_dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        for view in self.views:
            view.draw_epoch(self.viewed)
        return super().draw_epoch()
