"""Which stages can start, how they are packed, and how far the work has come. Knows nothing of Ray."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sweeps.graph import Stage, Template, templates_of
from sweeps.progress import Snapshot, Tally, running_training
from trainables.failures import PARENT_FAILED
from trainables.specs import TRAININGS, Kind
from trainables.store.folders import Store

# Teachers and pretrainings unlock everything else. The next three are short, and give a partial study its results.
PRIORITY: tuple[Kind, ...] = (
    "teach",
    "pretrain",
    "pseudolabel",
    "validate",
    "evaluate",
    "finetune",
    "specialize",
    "adapt",
)
# Over fewer, start-up would be most of a pace.
TRUSTED_EPOCHS = 50


@dataclass
class Pace:
    """Of one template, in epochs of single seeds."""

    kind: Kind
    measured: float | None
    left: int = 0
    timed: int = 0
    seconds: float = 0.0


class Backlog:
    def __init__(
        self, stages: Iterable[Stage], store: Store, measured: Callable[[Template], float | None] = lambda _: None
    ) -> None:
        """`measured` gives the seconds of one seed's epoch, where they were timed before the run."""
        self.store, self._measured = store, measured
        self._known: set[str] = set()
        self._open: set[str] = set()
        self.errors: dict[str, str] = {}
        self._total: Counter[Kind] = Counter()
        self._done: Counter[Kind] = Counter()
        self._failed: Counter[Kind] = Counter()
        self._running: dict[str, Stage] = {}
        self._ready: dict[Kind, dict[str, list[Stage]]] = {kind: {} for kind in PRIORITY}
        self._children: dict[str, list[Stage]] = defaultdict(list)
        self._awaited: dict[str, set[str]] = {}
        """The unfinished stages that each waiting stage needs."""
        self._pack_ceiling: dict[str, int] = {}
        self._paces: dict[str, Pace] = {}
        self._epochs_seen: Counter[str] = Counter()
        self._latest: dict[str, Mapping[str, float]] = {}
        self.labels: dict[str, str] = {}
        """What the display calls each template, by its id."""
        self.add(stages)

    def add(self, stages: Iterable[Stage]) -> None:
        finished = self.store.finished()
        for stage in (stage for stage in stages if stage.key not in self._known):
            template, spec = stage.template, stage.template.spec
            self._known.add(stage.key)
            self._total[spec.kind] += 1
            if stage.key in finished:
                self._done[spec.kind] += 1
                continue
            self.store.forget_failure(stage.key)
            if template.id not in self._paces:
                self._paces[template.id] = Pace(spec.kind, self._measured(template))
            self._paces[template.id].left += spec.epochs
            self._open.add(stage.key)
            if not self.errors.keys().isdisjoint(stage.needs):
                self._give_up(stage, PARENT_FAILED)
            elif awaited := set(stage.needs) - finished:
                self._awaited[stage.key] = awaited
                for key in awaited:
                    self._children[key].append(stage)
            else:
                self._release(stage)

    @property
    def exhausted(self) -> bool:
        return not self._running and not any(self._ready.values())

    @property
    def ended(self) -> int:
        """The number of stages that are done or have failed."""
        return len(self._known) - len(self._open)

    def has_ended(self, key: str) -> bool:
        return key not in self._open

    def take(self, limits: Mapping[Kind, int], workers: int) -> list[Stage]:
        """The next pack: seeds of one template, but no more than a fair share, so that no worker idles."""
        for kind in PRIORITY:
            if ready := self._ready[kind]:
                name = next(iter(ready))
                live = sum(map(len, ready.values())) + sum(
                    stage.template.spec.kind == kind for stage in self._running.values()
                )
                size = min(limits[kind], self._pack_ceiling.get(name, limits[kind]), math.ceil(live / workers))
                pack, ready[name] = ready[name][:size], ready[name][size:]
                if not ready[name]:
                    del ready[name]
                self._running |= {stage.key: stage for stage in pack}
                return pack
        return []

    def ready_packs(self, limits: Mapping[Kind, int]) -> int:
        """Returns how many full packs the trainings that could start now would make."""
        return sum(math.ceil(sum(map(len, self._ready[kind].values())) / limits[kind]) for kind in TRAININGS)

    def advance(self, pack: list[Stage], epochs: Mapping[str, int], seconds: float) -> None:
        """Note a running pack's progress, and release the children of the seeds that it has published."""
        pace = self._paces[pack[0].template.id]
        pace.seconds += seconds
        for stage in pack:
            if stage.key in self._running:
                gained = max(
                    0, min(epochs.get(stage.key, 0), stage.template.spec.epochs) - self._epochs_seen[stage.key]
                )
                self._epochs_seen[stage.key] += gained
                pace.timed += gained
                pace.left -= gained
                if self.store.stage(stage.key).exists():
                    self._close(stage, self._done)
                    for child in self._children.pop(stage.key, ()):
                        self._awaited[child.key].remove(stage.key)
                        if not self._awaited[child.key]:
                            self._release(child)

    def note_metrics(self, latest: Mapping[str, Mapping[str, float]]) -> None:
        self._latest |= {key: metrics for key, metrics in latest.items() if key in self._running}

    def fail(self, pack: list[Stage], error: str) -> None:
        """A pack that failed is halved until the seed at fault is alone, so it costs the others no result."""
        self.advance(pack, {}, 0)
        for stage in pack:
            if stage.key in self._running:
                self.store.discard_drafts(stage.key)
                if len(pack) == 1:
                    self._give_up(stage, error)
                else:
                    del self._running[stage.key]
                    self._paces[stage.template.id].left += self._epochs_seen.pop(stage.key, 0)
                    self._pack_ceiling[stage.template.id] = len(pack) // 2
                    self._release(stage)

    def tallies(self) -> dict[Kind, Tally]:
        running, partly_done = Counter[Kind](), defaultdict[Kind, float](float)
        for stage in self._running.values():
            spec = stage.template.spec
            running[spec.kind] += 1
            partly_done[spec.kind] += self._epochs_seen[stage.key] / spec.epochs
        return {
            kind: Tally(
                done=self._done[kind],
                running=running[kind],
                waiting=total - self._done[kind] - running[kind] - self._failed[kind],
                failed=self._failed[kind],
                partly_done=partly_done[kind],
            )
            for kind, total in self._total.items()
        }

    def snapshot(self, workers: int) -> Snapshot:
        seeds = defaultdict(list)
        for stage in self._running.values():
            seeds[stage.template.id].append(self._latest.get(stage.key, {}))
        trainings = [
            running_training(self.labels.get(template.id, template.spec.kind), template.spec.epochs, seeds[template.id])
            for template in templates_of(self._running.values())
            if template.spec.schedule
        ]
        return Snapshot(self.tallies(), trainings, self.seconds_left(workers))

    def seconds_left(self, workers: int) -> float | None:
        """At each stage's pace in this run, else as measured before it, else at that of its kind or of all kinds."""
        seconds, epochs = defaultdict[Kind | None, float](float), Counter[Kind | None]()
        for pace in self._paces.values():
            for group in (pace.kind, None):
                seconds[group] += pace.seconds
                epochs[group] += pace.timed
        total = 0.0
        for pace in (pace for pace in self._paces.values() if pace.left):
            group = pace.kind if epochs[pace.kind] else None
            if pace.timed >= TRUSTED_EPOCHS or (pace.timed and pace.measured is None):
                total += pace.left * pace.seconds / pace.timed
            elif pace.measured is not None:
                total += pace.left * pace.measured
            elif epochs[group]:
                total += pace.left * seconds[group] / epochs[group]
            else:
                return None
        return total / workers

    def _release(self, stage: Stage) -> None:
        self._ready[stage.template.spec.kind].setdefault(stage.template.id, []).append(stage)

    def _close(self, stage: Stage, outcome: Counter[Kind]) -> None:
        spec = stage.template.spec
        self._open.discard(stage.key)
        self._running.pop(stage.key, None)
        self._latest.pop(stage.key, None)
        self._paces[stage.template.id].left -= spec.epochs - self._epochs_seen.pop(stage.key, 0)
        outcome[spec.kind] += 1

    def _give_up(self, stage: Stage, error: str) -> None:
        self.store.record_failure(stage.key, error)
        self.errors[stage.key] = error
        self._close(stage, self._failed)
        for child in self._children.pop(stage.key, ()):
            if child.key not in self.errors:
                self._give_up(child, PARENT_FAILED)
