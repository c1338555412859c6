"""What a study compares, and what its cells are called. Light to import: planning and tracking use it too."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

NORMALIZATIONS = ("none", "MN", "MVN", "MM", "MVM", "MNVM", "SC", "SC-mean", "ResNorm", "RFN")
WITHOUT_STATISTICS = ("none", "ResNorm", "RFN")
ADAPTATIONS = ("none", "ADA", "CADA")
SETTINGS = ("independent", "dependent")
METHOD_VALUES = {
    "normalization": NORMALIZATIONS,
    "adaptation": ADAPTATIONS,
    "setting": SETTINGS,
    "applied": ("throughout", "inference"),
}
# The transform that source clips get, where it differs from the target's.
MATCHED_TO = {"MM": "none", "MVM": "none", "MNVM": "MN", "SC": "none"}
PHASE, PHASES = "phase", ("finetuned", "pseudo_labelled")
# The second phase's control: as many more epochs, on the labelled clips alone.
LABELLED_ONLY = "labelled_only"
EVERY_PHASE = (PHASES[0], LABELLED_ONLY, PHASES[1])
TEST_AUDIO, ORACLE, PARALLEL, LEAKING = "test audio", "oracle", "parallel clips", "leaking split"
BEYOND_LIMITS = "beyond the limits"
LEGEND = {
    TEST_AUDIO: "it learns from the audio that it is tested on",
    ORACLE: "chosen or trained with target labels, which a user would not have",
    PARALLEL: "it uses sounds that several devices recorded at once",
    LEAKING: "clips of one recording or location lie in both training and test, which inflates the score",
    BEYOND_LIMITS: "its network costs more than the study's limits allow",
}
POOLS = ("all", "real", "seen", "unseen")
"""The groups of devices that the supervised recipe scores."""
UPPER_BOUND = "upper-bound"
TEST_SET = "test_set"
FIELD_UNITS = ("frames", "bands", "seconds")
PARALLEL_KEPT = "Training keeps source clips that are parallel to target clips."
# The axes that cannot have changed a stage of this kind, by the start of their names.
LATER_AXES = {
    "pretrain": (
        "adapt.",
        "selection",
        "finetune.",
        "semi_supervised",
        "control",
        "pseudo_label.",
        "consistency.",
        "weights",
    ),
    "adapt": ("selection",),
}


def _if_not(default: object) -> Any:
    """Leaves a field out while it has its default, so that a stored design keeps its identity."""
    return Field(exclude_if=lambda given: given == default)


def stored_as(name: str) -> Any:
    """Annotates a field of a `Stored` model that has another name in a study's records."""
    return Field(validation_alias=name, serialization_alias=name)


class Stored(BaseModel):
    """A model that is part of a study's records."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def has_field(derived_columns: dict[str, str]) -> bool:
    """Says whether these derived columns describe CP-ResNet's receptive field."""
    return derived_columns.keys() >= {"model.rho", *(f"receptive_field.{unit}" for unit in FIELD_UNITS)}


def describe_field(derived_columns: dict[str, str]) -> str:
    frames, bands, seconds = (derived_columns[f"receptive_field.{unit}"] for unit in FIELD_UNITS)
    return f"{frames} frames ({seconds} s) × {bands} bands"


class Method(BaseModel):
    """A cell's place in Table 1 of Olvera, Vincent and Gasso (ICASSP 2022)."""

    normalization: str = "none"
    adaptation: str = "none"
    setting: str = "independent"
    applied: str = "throughout"
    per_domain: Annotated[bool, _if_not(False)] = False
    """Whether the adaptation itself takes statistics of the target, shared or by device."""
    uses_statistics: Annotated[bool | None, _if_not(None)] = None
    on_source: Annotated[str | None, _if_not(None)] = None
    """These two describe a normalisation whose name does not tell them, as the names of the paper's table do."""

    def with_normalization(self, uses_statistics: bool, on_source: str | None) -> "Method":
        if self.normalization in NORMALIZATIONS:
            return self
        return self.model_copy(update={"uses_statistics": uses_statistics, "on_source": on_source})

    @property
    def has_setting(self) -> bool:
        by_name = self.normalization not in WITHOUT_STATISTICS
        return self.per_domain or (by_name if self.uses_statistics is None else self.uses_statistics)

    @property
    def pretrain(self) -> str:
        return self.on_source or MATCHED_TO.get(self.normalization, self.normalization)

    @property
    def late(self) -> bool:
        """Whether an adapted model meets moment matching only at inference."""
        return self.applied == "inference" and self.adaptation != "none" and self.pretrain != self.normalization

    @property
    def adapt(self) -> str:
        during = self.pretrain if self.late else self.normalization
        return self.adaptation if "none" in (during, self.adaptation) else f"{during}-{self.adaptation}"

    @property
    def column(self) -> str:
        """With no statistics in use the settings coincide, and the paper prints the cell as independent."""
        return self.setting if self.has_setting else SETTINGS[0]

    @property
    def strategy(self) -> str:
        if self.adaptation == "none":
            return "No treatment" if self.normalization == "none" else self.normalization
        return f"{self.adapt} + {self.normalization}" if self.late else self.adapt

    @property
    def row_order(self) -> tuple[int, ...]:
        normalization = [*NORMALIZATIONS, self.normalization].index(self.normalization)
        adaptation = [*ADAPTATIONS, self.adaptation].index(self.adaptation)
        # The paper lists both of MNVM's late rows first, but interleaves those of MM and MVM.
        if self.normalization == "MNVM":
            return normalization, adaptation > 0, not self.late, adaptation
        return normalization, adaptation, not self.late


class Tuned(BaseModel):
    """What a search did for a cell."""

    budget: int
    chosen: dict[str, str]


class Cell(Stored):
    """One result of a study: a distinct combination of settings, which is run with every seed."""

    aliases: list[dict[str, str]]
    """Every combination of axis values that gives this cell. The first names it."""
    method: Method | None = None
    name: Annotated[str | None, _if_not(None)] = None
    """It leads the label, in place of the method."""
    hidden: Annotated[list[str], _if_not([])] = []
    """The axes that its label leaves out."""
    caveats: Annotated[list[str], _if_not([]), stored_as("marks")] = []
    """Caveats from `LEGEND`. They are part of its label, and so go wherever its results do."""
    derived_columns: Annotated[dict[str, str], _if_not({}), stored_as("facts")] = {}
    """What follows from its settings, such as a receptive field."""
    control: Annotated[int | None, _if_not(None)] = None
    """The place of the cell that trains as this one does but aligns nothing, if the study has that."""
    tuned: Annotated[Tuned | None, _if_not(None)] = None
    test_set: Annotated[str, _if_not("")] = ""
    """It names the cell's test clips, if other cells have others. Only cells of one test set are compared."""
    test_ratio: Annotated[float | None, _if_not(None)] = None
    """In that case, this is the number of its test clips for each training clip."""

    def changed(self, **changes: Any) -> "Cell":
        """Returns a copy, whose labels are worked out anew."""
        return Cell(**{name: getattr(self, name) for name in Cell.model_fields} | changes)

    @property
    def axes(self) -> dict[str, str]:
        return self.aliases[0]

    @cached_property
    def idle_axes(self) -> list[str]:
        """The axes on which another value gives the same cell."""
        return [axis for axis, value in self.axes.items() if any(alias[axis] != value for alias in self.aliases)]

    @cached_property
    def extras(self) -> dict[str, str]:
        """The axes that matter to this cell and that `method` does not describe."""
        described = [
            *(Method.model_fields if self.method and not self.name else ()),
            *self.hidden,
            *([PHASE] if self.name else ()),
        ]
        return {axis: value for axis, value in self.axes.items() if axis not in (*described, *self.idle_axes)}

    @cached_property
    def row_label(self) -> str:
        if lead := self.name or (self.method and self.method.strategy):
            return ", ".join([lead, *self._extra_labels])
        return ", ".join(self.axes.values()) or "all"

    @cached_property
    def plain_label(self) -> str:
        if self.name:
            return ", ".join([self.row_label, *([self.axes[PHASE]] if PHASE in self.axes else [])])
        return f"{self.row_label}, {self.method.setting}" if self.method and self.method.has_setting else self.row_label

    @cached_property
    def label(self) -> str:
        return self.plain_label + "".join(f" [{mark}]" for mark in self.caveats)

    def training_label(self, kind: str) -> str:
        """A training that cells share is named after the first."""
        if kind == "evaluate":
            return self.label
        extras = [text for text in self._extra_labels if not text.startswith(LATER_AXES.get(kind, ()))]
        if self.name or not self.method:
            again = {PHASES[1]: " again", LABELLED_ONLY: " longer"}.get(self.axes.get(PHASE, ""), "")
            return ", ".join([f"{kind}{again if kind == 'finetune' else ''} {self.name}", *extras])
        if kind == "pretrain":
            return ", ".join([f"pretrain {'raw' if self.method.pretrain == 'none' else self.method.pretrain}", *extras])
        method = self.method
        during = Method(normalization=method.pretrain, per_domain=method.per_domain) if method.late else method
        return ", ".join([f"adapt {method.adapt}", *extras, *([method.setting] if during.has_setting else [])])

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
    metric: Annotated[str, _if_not("accuracy")] = "accuracy"
    listed: Annotated[bool, _if_not(False)] = False
    """Whether its cells were listed one by one, and so need not fit the paper's layout."""
    phased: Annotated[bool, _if_not(False)] = False
    """Whether each system has a cell before it uses unlabelled clips, and one after."""
    notes: Annotated[list[str], _if_not([])] = []
    averaged: Annotated[list[str], _if_not([])] = []
    """The axes over which the report averages."""

    @property
    def legend(self) -> list[str]:
        caveats = dict.fromkeys(mark for cell in self.cells for mark in cell.caveats)
        return [f"[{mark}]: {LEGEND[mark]}." for mark in caveats if mark in LEGEND]

    @property
    def axes(self) -> list[str]:
        return list(self.cells[0].axes)

    def find(self, label: str) -> int | None:
        """Finds a cell by its label, in any letter case and spacing, with or without its marks."""
        labels = ["".join(own.casefold().split()) for cell in self.cells for own in (cell.label, cell.plain_label)]
        wanted = "".join(label.casefold().split())
        return labels.index(wanted) // 2 if wanted in labels else None

    @property
    def test_sets(self) -> dict[str, list[int]]:
        """The cells of each test set. If all have the same, its name is empty."""
        grouped: dict[str, list[int]] = {}
        for place, cell in enumerate(self.cells):
            grouped.setdefault(cell.test_set, []).append(place)
        return grouped

    @property
    def test_set_axes(self) -> list[str]:
        return telling_axes(self.cells, [cell.test_set for cell in self.cells])

    @property
    def baselines(self) -> dict[str, int]:
        """Each test set's baseline: the declared cell if there is one, else a grid's untreated cell, else the first."""
        telling, found = self.test_set_axes, {}
        declared = {axis: value for axis, value in self.baseline.items() if axis not in telling}
        for name, places in self.test_sets.items():
            cells = {place: self.cells[place] for place in places}
            matching = [
                at for at, cell in cells.items() if any(declared.items() <= one.items() for one in cell.aliases)
            ]
            untreated = [at for at in matching if (method := cells[at].method) and method.strategy == "No treatment"]
            if matching:
                found[name] = (matching if self.listed else untreated or matching)[0]
        return found


def telling_axes(cells: Sequence[Cell], test_sets: Sequence[Hashable]) -> list[str]:
    """Returns the axes that choose the test clips: each has one value within a test set, and several across them."""
    candidates = (axis for axis in cells[0].axes if axis.startswith(("data.", "features.seconds", TEST_SET)))
    values = {axis: [cell.axes[axis] for cell in cells] for axis in candidates}
    return [
        axis
        for axis, of_cells in values.items()
        if len(set(of_cells)) > 1 and len(set(zip(test_sets, of_cells, strict=True))) == len(set(test_sets))
    ]


def with_test_sets(cells: Sequence[Cell], keys: Sequence[Hashable]) -> list[Cell]:
    """Returns the cells with their test sets named. Those with equal keys have the same test clips."""
    axes = telling_axes(cells, keys)
    names = {
        key: ", ".join(f"{axis}={cell.axes[axis]}" for axis in axes) for key, cell in zip(keys, cells, strict=True)
    }
    if len(set(names.values())) < len(names):
        names = {key: f"test set {number}" for number, key in enumerate(names, 1)}
    return [cell.changed(test_set=names[key]) for key, cell in zip(keys, cells, strict=True)]
