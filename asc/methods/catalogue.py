"""The methods by name, and what planning must know of each without loading it. A new method is a file and a line."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any

SCHEDULE = ("lr", "batch", "epochs")
CRITIC = (*SCHEDULE, "warmup", "critic_steps", "critic_hidden", "clip", "source_weight")
JOINT = (*SCHEDULE, "optimizer", "weight")


@dataclass(frozen=True)
class Entry:
    reference: str
    settings: tuple[str, ...]
    """Those of its section that it uses. The others stay out of its keys."""
    is_loss: bool = False
    """A module that `JointAdaptation` minimises, as users' methods are, and not a `Training` of its own."""
    smallest_batch: int = 1
    per_domain: bool = False
    """It fits batch norm to each domain in one pass, in fp32, and so has no epochs to choose from."""
    reads_test_audio: bool = False
    usual: dict[str, float] = field(default_factory=dict)
    """Further settings that it uses, with the values that it takes if they are not set."""

    def load(self) -> Any:
        return pkgutil.resolve_name(f"asc.methods.{self.reference}")


ADAPTATIONS = {
    "ADA": Entry("adaptation.adversarial:ADA", CRITIC),
    "CADA": Entry("adaptation.adversarial:CADA", CRITIC),
    "DANN": Entry("adaptation.dann:DANN", (*JOINT, "critic_hidden"), is_loss=True),
    "CORAL": Entry("adaptation.coral:CORAL", JOINT, is_loss=True, smallest_batch=2),
    "MMD": Entry("adaptation.mmd:MMD", JOINT, is_loss=True),
    "control": Entry("adaptation.control:Control", (*SCHEDULE, "optimizer"), is_loss=True),
    "AdaBN": Entry("adaptation.adabn:AdaBN", ("batch",), smallest_batch=2, per_domain=True),
    "TENT": Entry("adaptation.tent:TENT", ("tent_lr", "tent_batch"), per_domain=True, reads_test_audio=True),
}
USERS_ADAPTATION = Entry("", (*SCHEDULE, "options"), is_loss=True)
CONSISTENCY = {
    "FixMatch": Entry(
        "semi_supervised.fixmatch:FixMatch",
        ("ratio", "threshold"),
        usual={"weight": 1.0, "masks": 2, "mask_share": 0.2, "mixstyle_probability": 0.8, "mixstyle_alpha": 0.4},
    ),
    "MeanTeacher": Entry(
        "semi_supervised.mean_teacher:MeanTeacher",
        ("ratio", "teacher_decay"),
        usual={"weight": 100.0, "masks": 2, "mask_share": 0.05},
    ),
}


def adaptation_entry(name: str) -> Entry:
    return ADAPTATIONS.get(name, USERS_ADAPTATION)
