"""The whole stage graph as one `Tuner.fit()`: a searcher hands Tune each pack once its parents are in the store."""

import json
import logging
import time
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sweeps.backlog import Backlog
from sweeps.cluster.workers import Workers
from sweeps.display import ShowStages
from sweeps.graph import Stage
from sweeps.isolation import environment
from trainables.stages import Member, Pack
from trainables.trial import PackTrial

RECOUNT_SECONDS = 5.0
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


class Dispatcher:
    """Forms a pack only when a worker is free, so that it holds every seed that is ready by then."""

    def __init__(self, backlog: Backlog, workers: Workers, show: ShowStages) -> None:
        self.backlog, self.workers, self.show = backlog, workers, show
        self.packs: dict[str, list[Stage]] = {}
        self._capacity, self._counted = workers.count(), time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher and callbacks for `Tuner.restore`, which is never used here.
        return object, ()

    def next_config(self, trial: str) -> dict[str, str] | None:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._capacity, self._counted = max(1, self.workers.count()), time.monotonic()
        if len(self.packs) >= self._capacity or not (
            stages := self.backlog.take(self.workers.pack_limits, self._capacity)
        ):
            return None
        self.packs[trial] = stages
        pack = Pack(
            store=str(self.backlog.store.root),
            dataset=stages[0].template.dataset,
            spec=stages[0].template.spec,
            members=[Member(key=stage.key, seed=stage.seed, parent=stage.parent) for stage in stages],
            threads=self.workers.cpus,
            gpu=bool(self.workers.gpus),
        )
        return {"pack": pack.model_dump_json()}

    def refresh(self) -> None:
        self.show(self.backlog.tallies(), self.backlog.seconds_left(self._capacity))


class GraphSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self.dispatcher.backlog.exhausted else self.dispatcher.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """`TrialEvents` handles this, since only a callback gets to see the error."""

    def save(self, checkpoint_path: str) -> None:
        """The store holds all state."""


class TrialEvents(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        pack = self.dispatcher.packs[trial.trial_id]
        self.dispatcher.backlog.advance(pack, json.loads(result["epochs"]), result["time_this_iter_s"])

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.dispatcher.backlog.fail(self.dispatcher.packs.pop(trial.trial_id), "The trial ended without a result.")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.dispatcher.backlog.fail(self.dispatcher.packs.pop(trial.trial_id), str(trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.dispatcher.refresh()


def run_backlog(backlog: Backlog, workers: Workers, show: ShowStages) -> None:
    dispatcher = Dispatcher(backlog, workers, show)
    # Failures are reported from the store, once each.
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with environment(TUNE_ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(PackTrial, {"cpu": workers.cpus, "gpu": workers.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=GraphSearcher(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="trials",
                # Every node must see it, and as a draft it goes when the run ends.
                storage_path=str(backlog.store.open_draft("tune")),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[TrialEvents(dispatcher)],
                verbose=0,
            ),
        ).fit()
