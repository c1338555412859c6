"""What leads from a study's runs in MLflow to their cells and their models."""

import shlex
from pathlib import Path

from analysis.results.design import METHOD_VALUES, PHASE, TEST_AUDIO
from sweeps.config.validation import flat_settings
from sweeps.records.study import StudyRecord
from trainables.specs import LAST_EPOCH


class StudyLinks:
    def __init__(self, record: StudyRecord, folder: Path) -> None:
        self.record, self.folder = record, folder
        self.params = [self._params(cell) for cell in range(len(record.cells))]
        """Each cell's axes, without those that it has no use for."""
        self._users: dict[str, list[tuple[int, int]]] = {}
        self._exported: dict[str, tuple[int, int]] = {}
        """These two give a cell and a seed, by a stage's key."""
        for cell in range(len(record.cells)):
            for seed, keys in record.chain_keys(cell):
                for key in keys:
                    self._users.setdefault(key, []).append((cell, seed))
                if self._has_weights(cell):
                    self._exported.setdefault(keys[-2], (cell, seed))

    def axes(self, key: str) -> dict[str, str]:
        """Returns the axis values that all cells which use this stage have."""
        cells = [self.params[cell].items() for cell, _ in self._users.get(key, ())]
        return dict(set(cells[0]).intersection(*cells)) if cells else {}

    def export_command(self, key: str) -> str | None:
        """Returns the command that exports this training's weights, if they are some cell's model."""
        return self.export_of(*self._exported[key]) if key in self._exported else None

    def export_of(self, cell: int, seed: int | None = None) -> str | None:
        if not self._has_weights(cell):
            return None
        words = ["scenesweep", "export", str(self.folder), f"--cell={self.record.design.cells[cell].plain_label}"]
        return shlex.join([*words, *([] if seed is None else [f"--seed={seed}"])])

    def _has_weights(self, cell: int) -> bool:
        selects = self.record.cells[cell].config.get("selection", LAST_EPOCH) != LAST_EPOCH
        adapts = len(self.record.cells[cell].chain) > 2
        return not (selects and adapts) and TEST_AUDIO not in self.record.design.cells[cell].caveats

    def _params(self, cell: int) -> dict[str, str]:
        described, settings = self.record.design.cells[cell], flat_settings(self.record.cells[cell].config)
        method = described.method.model_dump(include=set(METHOD_VALUES)) if described.method else {}
        axes = {axis: value for axis, value in described.axes.items() if axis in (*settings, PHASE) or "." not in axis}
        chosen = described.tuned.chosen | {"search.budget": str(described.tuned.budget)} if described.tuned else {}
        return method | described.derived_columns | axes | chosen
