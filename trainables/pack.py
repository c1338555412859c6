"""The Tune trainable. A Tuner takes only one, so it runs packs of every kind of stage."""

import errno
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ray import tune

from asc.usercode import describe_error
from trainables.crashes import crash_log
from trainables.failures import failure_text
from trainables.node import UnfitNode, node_problems
from trainables.originals import receive_originals
from trainables.work import Pack, Work
from trainables.worker import tune_process

REPORT_SECONDS = 2.0


class Report(BaseModel):
    epochs: dict[str, int] = {}
    """The epochs that each stage has behind it, by its key."""
    notices: set[str] = set()
    latest: dict[str, Mapping[str, float]] = {}
    error: str | None = None
    """The pack failed, and would fail again as it is."""
    unfit: list[str] = []
    """This node cannot be used."""
    disk_full: bool = False


class PackTrial(tune.Trainable):
    """Config and results travel as JSON text, which Tune neither flattens nor copies key by key.

    Only what a new process could cure is raised, since Tune answers that by trying again in one.
    """

    _work: Work | None = None

    def setup(self, config: dict[str, Any]) -> None:
        self.cleanup()
        self._pack = Pack.model_validate_json(config["pack"])
        self._trial = config["trial"]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        """Closing unfinished work checkpoints it."""
        work, self._work = self._work, None
        if work:
            work.close()

    def start(self, pack: Pack) -> Work:
        tune_process()
        receive_originals(Path(pack.marker))
        # Imported here so that the driver, which only ships this class, does not load the models.
        from trainables.stages.dispatch import work_on

        return work_on(pack)

    def step(self) -> dict[str, Any]:
        report = Report()
        try:
            done = self._advance(report)
        except UnfitNode as unfit:
            report.unfit, done = unfit.problems, True
        except (Exception, SystemExit) as error:
            # On SIGTERM, Ray's handler raises SystemExit in whatever code is running.
            if any(frame.name == "sigterm_handler" for frame in traceback.extract_tb(error.__traceback__)):
                raise
            # After a device-side fault, this process's GPU context is lost for good.
            if type(error).__name__ == "AcceleratorError":
                raise
            report.disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            report.error, done = failure_text(describe_error(error), traceback.format_exc()), True
        return {"report": report.model_dump_json(), "done": done}

    def _advance(self, report: Report) -> bool:
        # A node may have joined since the check before launch.
        if self._work is None and (problems := node_problems(self._pack.marker, self._pack.versions)):
            raise UnfitNode(problems)
        with crash_log(Path(self._pack.marker), self._trial):
            self._work = self._work or self.start(self._pack)
            deadline = time.monotonic() + REPORT_SECONDS
            for headway in self._work:
                report.epochs |= headway.epochs
                report.notices |= headway.notices
                report.latest |= headway.latest
                if time.monotonic() > deadline:
                    return False
        return True
