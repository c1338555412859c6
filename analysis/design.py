"""What a study compares, and what its cells are called. Light to import: planning and tracking use it too."""

from functools import cached_property

from pydantic import BaseModel

NORMALIZATIONS = ("none", "MN", "MVN", "MM", "MVM", "MNVM")
ADAPTATIONS = ("none", "ADA", "CADA")
SETTINGS = ("independent", "dependent")
# The transform that source clips get, where it differs from the target's.
MATCHED_TO = {"MM": "none", "MVM": "none", "MNVM": "MN"}


class Method(BaseModel):
    """A cell's place in Table 1 of Olvera, Vincent and Gasso (ICASSP 2022)."""

    normalization: str = "none"
    adaptation: str = "none"
    setting: str = "independent"
    applied: str = "throughout"

    @property
    def pretrain(self) -> str:
        return MATCHED_TO.get(self.normalization, self.normalization)

    @property
    def late(self) -> bool:
        """Whether an adapted model meets moment matching only at inference."""
        return self.applied == "inference" and self.adaptation != "none" and self.normalization in MATCHED_TO

    @property
    def adapt(self) -> str:
        during = self.pretrain if self.late else self.normalization
        return self.adaptation if "none" in (during, self.adaptation) else f"{during}-{self.adaptation}"

    @property
    def column(self) -> str:
        """With no statistics in use the settings coincide, and the paper prints the cell as independent."""
        return SETTINGS[0] if self.normalization == "none" else self.setting

    @property
    def strategy(self) -> str:
        if self.adaptation == "none":
            return "No treatment" if self.normalization == "none" else self.normalization
        return f"{self.adapt} + {self.normalization}" if self.late else self.adapt

    @property
    def row_order(self) -> tuple[int, ...]:
        normalization = NORMALIZATIONS.index(self.normalization)
        adaptation = [*ADAPTATIONS, self.adaptation].index(self.adaptation)
        # The paper lists both of MNVM's late rows first, but interleaves those of MM and MVM.
        if self.normalization == "MNVM":
            return normalization, adaptation > 0, not self.late, adaptation
        return normalization, adaptation, not self.late


class Cell(BaseModel):
    aliases: list[dict[str, str]]
    """Every combination of axis values that gives this cell. The first names it."""
    method: Method | None = None

    @property
    def axes(self) -> dict[str, str]:
        return self.aliases[0]

    @cached_property
    def extras(self) -> dict[str, str]:
        """The axes that matter to this cell and that `method` does not describe."""
        described = Method.model_fields if self.method else ()
        return {
            axis: value
            for axis, value in self.axes.items()
            if axis not in described and all(alias[axis] == value for alias in self.aliases)
        }

    @cached_property
    def row_label(self) -> str:
        if self.method is None:
            return ", ".join(self.axes.values()) or "all"
        return ", ".join([self.method.strategy, *self._extra_labels])

    @cached_property
    def label(self) -> str:
        if self.method is None or self.method.normalization == "none":
            return self.row_label
        return f"{self.row_label}, {self.method.setting}"

    def training_label(self, kind: str) -> str:
        if self.method is None or kind == "evaluate":
            return self.label
        if kind == "pretrain":
            name = "raw" if self.method.pretrain == "none" else self.method.pretrain
            return ", ".join(
                [f"pretrain {name}", *(text for text in self._extra_labels if not text.startswith("adapt."))]
            )
        setting = [self.method.setting] if self.method.adapt != self.method.adaptation else []
        return ", ".join([f"adapt {self.method.adapt}", *self._extra_labels, *setting])

    @property
    def _extra_labels(self) -> list[str]:
        return [f"{axis}={value}" for axis, value in self.extras.items()]


class Comparison(BaseModel):
    """Each cell with the values of `cells`, against the one that differs from it by having those of `against`."""

    name: str
    cells: dict[str, str]
    against: dict[str, str]
    margin: float | None = None
    """Also test whether the two are equivalent within this many points."""


class Design(BaseModel):
    name: str
    seeds: list[int]
    cells: list[Cell]
    baseline: dict[str, str] = {}
    comparisons: list[Comparison] = []

    @property
    def axes(self) -> list[str]:
        return list(self.cells[0].axes)

    def find(self, label: str) -> int | None:
        """A cell by its label, in any letter case and spacing."""
        labels = ["".join(cell.label.casefold().split()) for cell in self.cells]
        wanted = "".join(label.casefold().split())
        return labels.index(wanted) if wanted in labels else None

    @property
    def baseline_cell(self) -> int:
        """The declared cell, else the untreated one, else the first."""
        matching = [
            at
            for at, cell in enumerate(self.cells)
            if any(self.baseline.items() <= alias.items() for alias in cell.aliases)
        ]
        untreated = [at for at in matching if (method := self.cells[at].method) and method.strategy == "No treatment"]
        return (untreated or matching)[0]
