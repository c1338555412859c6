"""The whole stage graph as one `Tuner.fit()`: a searcher hands Tune each pack once its parents are in the store."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from asc.variables import environment
from sweeps.environment import log_levels
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.idle_workers import IdleWorkers, idle_workers_kept
from sweeps.execution.workers import bundle_of
from trainables.crashes import describe_loss
from trainables.pack import PackTrial, Report

# How often Tune starts a pack again, from its checkpoints, after losing its worker.
RETRIES = 3
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TUNE_ENVIRONMENT = {
    # A custom searcher otherwise gets one pending trial. The dispatcher sets the real limit.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # The store is the only record, so Tune's logs and snapshots would be wasted work.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # The newer output prints a banner even at verbosity 0.
    "RAY_AIR_NEW_OUTPUT": "0",
}


class GraphSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        if not self.dispatcher.has_more():
            return Searcher.FINISHED
        pack = self.dispatcher.next_pack(trial_id)
        return {"pack": pack.model_dump_json(), "trial": trial_id} if pack else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """`TrialEvents` handles this, since only a callback gets to see the error."""

    def save(self, checkpoint_path: str) -> None:
        """The store holds all state."""


class TrialEvents(tune.Callback):
    def __init__(self, dispatcher: Dispatcher, idle: IdleWorkers) -> None:
        self.dispatcher, self.idle = dispatcher, idle

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its callbacks for `Tuner.restore`, which is never used here.
        return object, ()

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.idle.distrust()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self.dispatcher.note(trial.trial_id, Report.model_validate_json(result["report"]), result["time_this_iter_s"])

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.dispatcher.close(trial.trial_id, "The trial ended without a result.")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = describe_loss(self.dispatcher.workers.marker, trial.trial_id, RETRIES + 1, trial.get_error())
        self.dispatcher.close(trial.trial_id, cause)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.dispatcher.refresh()


class StopWhenAsked(tune.Stopper):
    """Tune then cleans up each trial, which checkpoints it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.dispatcher.stopped_by is not None


def run_on_tune(dispatcher: Dispatcher, trainable: type[PackTrial] = PackTrial) -> None:
    workers = dispatcher.workers
    request = tune.PlacementGroupFactory(
        [bundle_of(workers.cpus, workers.gpus)], bundle_label_selector=[workers.label_selector]
    )
    # Failures are reported from the store, once each.
    with (
        log_levels({"ray.tune": logging.CRITICAL}),
        environment(TUNE_ENVIRONMENT),
        _stop_on_signal(dispatcher),
        _disk_errors_unwrapped(),
        idle_workers_kept() as idle,
    ):
        tune.Tuner(
            tune.with_resources(trainable, request),
            tune_config=tune.TuneConfig(
                search_alg=GraphSearcher(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="trials",
                # Every node must see it, and as a draft it goes when the run ends.
                storage_path=str(workers.marker),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                stop=StopWhenAsked(dispatcher),
                callbacks=[TrialEvents(dispatcher, idle)],
                verbose=0,
                # In a notebook, Tune's own choice would leave an empty output behind.
                progress_reporter=tune.CLIReporter(),
            ),
        ).fit()
    if dispatcher.stopped_by:
        raise dispatcher.stopped_by


@contextmanager
def _disk_errors_unwrapped() -> Iterator[None]:
    """Tune writes a little into the workspace too, and hides a full disk inside an error of its own."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__cause__ or cause.__context__
        raise cause or error from None


@contextmanager
def _stop_on_signal(dispatcher: Dispatcher) -> Iterator[None]:
    """The first signal waits for checkpoints. A second one does not."""

    def stop(number: int, frame: object) -> None:
        if dispatcher.stopped_by:
            raise KeyboardInterrupt
        dispatcher.stopped_by = KeyboardInterrupt()

    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, stop) for number in STOP_SIGNALS if in_main_thread}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
