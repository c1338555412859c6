"""The values of `model.name`."""

from typing import TYPE_CHECKING

from asc.plugins import Registry

if TYPE_CHECKING:
    from asc.models.network import NetworkSettings

NETWORKS: "Registry[NetworkSettings]" = Registry(
    "asc.models",
    base="network:NetworkSettings",
    wrapper="user_network:UserNetworkSettings",
    bundled={
        "kaggle": "kaggle:KaggleSettings",
        "cp-resnet": "cp_resnet:CPResNetSettings",
        "cp-mobile": "cp_mobile:CPMobileSettings",
        "se-trans": "se_trans:SETransSettings",
    },
)
