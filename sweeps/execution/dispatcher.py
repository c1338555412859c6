"""Between the backlog and Tune's trials: which pack each trial has, and what its reports mean."""

import errno
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from asc.errors import InputError
from sweeps.execution.autoscaling import Demand
from sweeps.execution.backlog import Backlog
from sweeps.execution.workers import Workers
from sweeps.graph import Stage
from sweeps.progress import ShowStages
from trainables.node import UNFIT
from trainables.specs import TRAININGS
from trainables.work import Pack

if TYPE_CHECKING:
    from trainables.pack import Report

RECOUNT_SECONDS = 3.0
REFRESH_SECONDS = 0.25


class Dispatcher:
    """Forms a pack only when a worker is free, so that it holds every seed that is ready by then."""

    def __init__(
        self,
        backlog: Backlog,
        workers: Workers,
        show: ShowStages,
        warn: Callable[[str], None],
        rounds: Iterator[bool] | None = None,
        demand: Demand | None = None,
    ) -> None:
        """Each step of `rounds` may add to the backlog. One is taken whenever further stages have ended."""
        self.backlog, self.workers, self.show, self._rounds = backlog, workers, show, rounds or iter(())
        self._warn, self._said, self._demand = warn, set[str](), demand
        self._ended = backlog.ended
        self.stopped_by: BaseException | None = None
        self._packs: dict[str, list[Stage]] = {}
        self._errors: dict[str, str] = {}
        self._heard: dict[str, float] = {}
        """When each trial last reported, unless it has been called stalled since."""
        self._capacity, self._counted, self._shown = self._count_workers(), time.monotonic(), 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher and callbacks for `Tuner.restore`, which is never used here.
        return object, ()

    def has_more(self) -> bool:
        if self.stopped_by is None and self._ended != self.backlog.ended:
            try:
                next(self._rounds, None)
            except Exception as error:
                # Raised here, it would come out of Tune as an error of Tune's own.
                self.stopped_by = error
            self._ended = self.backlog.ended
        return self.stopped_by is None and (bool(self._packs) or not self.backlog.exhausted)

    def next_pack(self, trial: str) -> Pack | None:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._recount()
        if len(self._packs) >= self._capacity or not (
            stages := self.backlog.take(self.workers.pack_limits, self._capacity)
        ):
            return None
        self._packs[trial], self._heard[trial] = stages, time.monotonic()
        return self.workers.pack(self.backlog.store, stages[0].template, stages)

    def note(self, trial: str, report: "Report", seconds: float) -> None:
        self.backlog.advance(self._packs[trial], report.epochs, seconds)
        self.backlog.note_metrics(report.latest)
        self._heard[trial] = time.monotonic()
        for notice in sorted(report.notices - self._said):
            self._warn(notice)
        self._said |= report.notices
        # Neither is the stage's fault, and going on would fail every stage in turn.
        if report.unfit:
            self.stopped_by = InputError(UNFIT, report.unfit)
        elif report.disk_full:
            self.stopped_by = OSError(errno.ENOSPC, "No space left on device", str(self.backlog.store.root))
        elif report.error:
            self._errors[trial] = report.error

    def close(self, trial: str, default_error: str) -> None:
        """Whatever the trial has not published has failed."""
        pack = self._packs.pop(trial, None)
        self._heard.pop(trial, None)
        if pack and not self.stopped_by:
            self.backlog.fail(pack, self._errors.pop(trial, default_error))

    def refresh(self) -> None:
        if time.monotonic() - self._shown > REFRESH_SECONDS:
            self._shown = time.monotonic()
            self.show(self.backlog.snapshot(self._capacity))
            self._report_stalls()

    def _count_workers(self) -> int:
        # With every node gone, one pack waits for the next to join.
        return max(1, self.workers.count())

    def _recount(self) -> None:
        capacity, self._counted = self._count_workers(), time.monotonic()
        # A request still holds the new node. If a trial waited for it now, the autoscaler would start one more.
        if self._demand and capacity > self._capacity and self._demand.withdraw():
            return
        self._capacity = capacity
        if self._demand:
            self._demand.set(self._lacking_workers() if len(self._packs) >= capacity else 0)

    def _lacking_workers(self) -> int:
        # A worker that is not training will be free before a new node could start.
        soon_free = sum(pack[0].template.spec.kind not in TRAININGS for pack in self._packs.values())
        return max(0, self.backlog.ready_packs(self.workers.pack_limits) - soon_free)

    def _report_stalls(self) -> None:
        """A worker reports every few seconds, unless one step, or its start, does not end."""
        minutes = self.workers.stall_minutes
        for trial in [trial for trial, heard in self._heard.items() if time.monotonic() - heard > 60 * minutes]:
            del self._heard[trial]
            stages = self._packs[trial]
            self._warn(
                f"The {stages[0].template.spec.kind} stage {stages[0].key} (seeds: "
                f"{', '.join(str(stage.seed) for stage in stages)}) is stalled: it has made no progress for "
                f"{minutes:g} minutes. The run waits for it. To stop, press Ctrl-C twice."
            )
