"""The Tune trainable. A Tuner takes only one, so it runs packs of every kind of stage."""

import json
import time
from collections.abc import Iterator
from typing import Any

from ray import tune

from trainables.stages import Pack

REPORT_SECONDS = 2.0


class PackTrial(tune.Trainable):
    """Config and results travel as JSON text, which Tune neither flattens nor copies key by key."""

    def setup(self, config: dict[str, Any]) -> None:
        self._pack = Pack.model_validate_json(config["pack"])
        self._work: Iterator[dict[str, int]] | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        # Imported here so that the driver, which only ships this class, does not load the models.
        from trainables.work import work_on

        self._work = self._work or work_on(self._pack)
        epochs: dict[str, int] = {}
        deadline = time.monotonic() + REPORT_SECONDS
        for progress in self._work:
            epochs |= progress
            if time.monotonic() > deadline:
                return {"epochs": json.dumps(epochs), "done": False}
        return {"epochs": json.dumps(epochs), "done": True}
