"""What is done to each device's features before a network sees them."""

from typing import Annotated, Literal

from pydantic import Field

from asc.normalization.base import Normalization
from asc.normalization.registry import NORMALIZATIONS
from asc.plugins import Choice, Values
from asc.schema import OmittedAt, Settings
from asc.settings import DeviceSetting


class MomentSettings(Settings):
    """How the devices' moments are taken."""

    deviation: Literal["average", "pooled"] = "average"
    """The deviation that the targets share is the average of theirs, or that of all their clips pooled."""
    standardize: bool = False
    """Whether every band is first standardised by the statistics of all devices together."""


class Treatment(MomentSettings):
    """A normalisation with its statistics. The methods reset whatever has no effect, so equal work has equal keys."""

    normalization: str = "none"
    setting: DeviceSetting = "independent"
    normalization_settings: Annotated[Values, OmittedAt({})] = Field(default_factory=dict)
    normalization_code: Annotated[str | None, OmittedAt(None)] = None

    @property
    def choice(self) -> Choice[Normalization]:
        return Choice(NORMALIZATIONS, self.normalization, self.normalization_settings, self.normalization_code)

    @property
    def uses_statistics(self) -> bool:
        return self.choice.plugin_class.uses_statistics

    @property
    def corrects_spectrum(self) -> bool:
        return self.choice.plugin_class.corrects_spectrum

    def of_source(self) -> "Treatment":
        """Returns the simplest treatment that does the same to source clips."""
        return self.without_matching().model_copy(update={"setting": "independent", "deviation": "average"})

    def of_all_devices(self) -> "Treatment":
        """Returns the simplest treatment that does the same to every device's clips."""
        normalization = self.choice.plugin_class
        return self.model_copy(
            update={
                "setting": self.setting if normalization.uses_statistics else "independent",
                "deviation": self.deviation if normalization.uses_deviation else "average",
            }
        )

    def without_matching(self) -> "Treatment":
        """Returns the treatment in which the targets get the normalisation that the source gets."""
        simpler = self.choice.plugin_class.on_source
        return self.with_normalization(simpler) if simpler else self.of_all_devices()

    def with_normalization(self, bundled_name: str) -> "Treatment":
        kept = self.model_dump(include={"setting", *MomentSettings.model_fields})
        return Treatment(normalization=bundled_name, **kept).of_all_devices()
