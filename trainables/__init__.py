"""Ray Tune trainables. `Pretrain`, `Adapt` and `Finetune` are for a user's Tuner. The rest runs a study's stages."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainables.standalone.trainable import Adapt, Finetune, Pretrain

__all__ = ["Adapt", "Finetune", "Pretrain"]


def __getattr__(name: str) -> Any:
    # These load Ray, which most commands do without.
    if name not in __all__:
        raise AttributeError(name)
    from trainables.standalone import trainable

    return getattr(trainable, name)
