"""The values of `recipe`."""

from sweeps.recipes.adaptation import AdaptationConfig
from sweeps.recipes.base import Config
from sweeps.recipes.semi_supervised import SemiSupervisedConfig
from sweeps.recipes.supervised import SupervisedConfig

RECIPES: dict[str, type[Config]] = {
    "adaptation": AdaptationConfig,
    "semi-supervised": SemiSupervisedConfig,
    "supervised": SupervisedConfig,
}
