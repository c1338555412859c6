"""The values of `semi_supervised`."""

from typing import TYPE_CHECKING

from asc.plugins import Registry

if TYPE_CHECKING:
    from asc.methods.semi_supervised.base import SemiSupervisedMethod

SEMI_SUPERVISED: "Registry[SemiSupervisedMethod]" = Registry(
    "asc.methods.semi_supervised",
    base="base:SemiSupervisedMethod",
    wrapper="user_method:UserMethodSettings",
    bundled={
        "pseudo-label": "pseudo_labels:PseudoLabelSettings",
        "FixMatch": "fixmatch:FixMatchSettings",
        "MeanTeacher": "mean_teacher:MeanTeacherSettings",
    },
)
