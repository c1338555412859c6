"""The values of `adaptation`."""

from typing import TYPE_CHECKING

from asc.plugins import Registry

if TYPE_CHECKING:
    from asc.methods.adaptation.base import AdaptationMethod

ADAPTATIONS: "Registry[AdaptationMethod]" = Registry(
    "asc.methods.adaptation",
    base="base:AdaptationMethod",
    wrapper="user_method:UserMethodSettings",
    bundled={
        "ADA": "adversarial:ADASettings",
        "CADA": "adversarial:CADASettings",
        "DANN": "dann:DANNSettings",
        "CORAL": "coral:CORALSettings",
        "MMD": "mmd:MMDSettings",
        "MCC": "mcc:MCCSettings",
        "control": "control:ControlSettings",
        "upper-bound": "upper_bound:UpperBoundSettings",
        "AdaBN": "adabn:AdaBNSettings",
        "TENT": "tent:TENTSettings",
    },
)
