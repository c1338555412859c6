"""Hours and disk, predicted from the timings that `plan --measure` keeps in the workspace."""

import heapq
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from asc.digest import digest
from asc.settings import Precision
from sweeps.config.validation import flat_settings
from sweeps.graph import KeysOf, Stage, Template, templates_of
from sweeps.workspace import Workspace
from trainables.specs import Kind
from trainables.store.folders import write_atomically
from trainables.timing.costs import Cost

# The last names of the settings that leave the cost of an epoch as it is.
COSTLESS = {
    *(
        "normalization",
        "setting",
        "deviation",
        "lr",
        "tent_lr",
        "epochs",
        "patience",
        "warmup",
        "decay",
        "decay_epochs",
    ),
    *("damping", "dropout", "relaxation", "weight", "source_weight", "clip", "threshold", "teacher_decay"),
}
# Tune's own time for each trial.
TRIAL_SECONDS = 0.06
# Ending Ray, reporting and tracking are Python-bound, as starting up is, and take about this share of that.
CLOSING_SHARE = 1.0


def shape_of(template: Template, keys_of: KeysOf) -> str:
    """Equal for the stages whose epochs cost the same."""
    settings, data = flat_settings(template.spec.model_dump(mode="json")), keys_of(template.request)
    costly = {name: value for name, value in settings.items() if name.rpartition(".")[2] not in COSTLESS}
    return digest(costly, data.source, data.target, data.test, template.parent and shape_of(template.parent, keys_of))


class Forecast(BaseModel):
    hardware: str
    precision: Precision
    workers: int
    pack_limits: dict[Kind, int]
    start_up: float
    """Seconds until the workers can train."""
    seconds_per_clip: float
    """Of extracting features."""
    costs: dict[str, Cost]
    """By shape."""

    @staticmethod
    def load(workspace: Workspace, study: str) -> "Forecast | None":
        try:
            return Forecast.model_validate_json(_path(workspace, study).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save(self, workspace: Workspace, study: str) -> None:
        write_atomically(_path(workspace, study), self.model_dump_json())

    def epoch_seconds(self, template: Template, keys_of: KeysOf) -> float | None:
        cost = self.costs.get(shape_of(template, keys_of))
        return cost.epoch + cost.setup / template.spec.epochs if cost else None

    def predict(self, rounds: Sequence[Sequence[Stage]], keys_of: KeysOf, clips: int) -> tuple[float, int] | None:
        """Seconds and bytes of these stages, if each runs all its epochs. None if one of their shapes was not timed."""
        shapes = {
            template.id: shape_of(template, keys_of)
            for template in templates_of(stage for own in rounds for stage in own)
        }
        if not set(shapes.values()) <= self.costs.keys():
            return None
        seconds, size = clips * self.seconds_per_clip, 0
        if shapes:
            seconds += self.start_up * (1 + CLOSING_SHARE) + sum(
                self.costs[shape].first for shape in set(shapes.values())
            )
        for stages in rounds:
            free, ends = [0.0] * self.workers, dict[str | None, float]()
            for stage in sorted(stages, key=lambda stage: _depth(stage.template)):
                spec, cost = stage.template.spec, self.costs[shapes[stage.template.id]]
                own = cost.setup + spec.epochs * cost.epoch + TRIAL_SECONDS / self.pack_limits[spec.kind]
                ends[stage.key] = max(free[0], ends.get(stage.parent, 0)) + own
                heapq.heapreplace(free, ends[stage.key])
                size += cost.bytes + spec.epochs * cost.epoch_bytes
            seconds += max(free)
        return seconds, size


def _depth(template: Template) -> int:
    return 1 + _depth(template.parent) if template.parent else 0


def _path(workspace: Workspace, study: str) -> Path:
    return workspace.store.root / "forecasts" / f"{digest(study)}.json"
