"""Which stages can start, how they are packed, and how far the work has come. Knows nothing of Ray."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sweeps.graph import Stage
from trainables.stages import Kind
from trainables.store import Store

# Pretrainings unlock everything else. Evaluations are short, and give a partial study its results.
PRIORITY: tuple[Kind, ...] = ("pretrain", "evaluate", "adapt")
PARENT_FAILED = "A stage that it builds on failed."


@dataclass(frozen=True)
class Tally:
    done: int = 0
    running: int = 0
    waiting: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.done + self.running + self.waiting + self.failed


class Backlog:
    def __init__(self, stages: Iterable[Stage], store: Store) -> None:
        self.store = store
        self.errors: dict[str, str] = {}
        self._total: Counter[Kind] = Counter()
        self._done: Counter[Kind] = Counter()
        self._failed: Counter[Kind] = Counter()
        self._running: dict[str, Stage] = {}
        self._ready: dict[Kind, dict[str, list[Stage]]] = {kind: {} for kind in PRIORITY}
        self._children: dict[str, list[Stage]] = defaultdict(list)
        self._pack_ceiling: dict[str, int] = {}
        self._epochs_left: Counter[Kind] = Counter()
        self._epochs_seen: Counter[str] = Counter()
        self._epochs_timed: Counter[Kind] = Counter()
        self._seconds_timed: dict[Kind, float] = defaultdict(float)

        finished = store.finished()
        for stage in stages:
            spec = stage.template.spec
            self._total[spec.kind] += 1
            if stage.key in finished:
                self._done[spec.kind] += 1
                continue
            store.forget_failure(stage.key)
            self._epochs_left[spec.kind] += spec.epochs
            if stage.parent is None or stage.parent in finished:
                self._release(stage)
            else:
                self._children[stage.parent].append(stage)

    @property
    def exhausted(self) -> bool:
        return not self._running and not any(self._ready.values())

    def take(self, limits: Mapping[Kind, int], workers: int) -> list[Stage]:
        """The next pack: seeds of one template, but no more than a fair share, so that no worker idles."""
        for kind in PRIORITY:
            if ready := self._ready[kind]:
                name = next(iter(ready))
                live = sum(map(len, ready.values())) + self.tallies()[kind].running
                size = min(limits[kind], self._pack_ceiling.get(name, limits[kind]), math.ceil(live / workers))
                pack, ready[name] = ready[name][:size], ready[name][size:]
                if not ready[name]:
                    del ready[name]
                self._running |= {stage.key: stage for stage in pack}
                return pack
        return []

    def advance(self, pack: list[Stage], epochs: Mapping[str, int], seconds: float) -> None:
        """Note a running pack's progress, and release the children of the seeds that it has published."""
        kind = pack[0].template.spec.kind
        self._seconds_timed[kind] += seconds
        for stage in pack:
            if stage.key in self._running:
                gained = max(0, epochs.get(stage.key, 0) - self._epochs_seen[stage.key])
                self._epochs_seen[stage.key] += gained
                self._epochs_timed[kind] += gained
                self._epochs_left[kind] -= gained
                if self.store.stage(stage.key).exists():
                    self._close(stage, self._done)
                    for child in self._children.pop(stage.key, ()):
                        self._release(child)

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
                    self._epochs_left[stage.template.spec.kind] += self._epochs_seen.pop(stage.key, 0)
                    self._pack_ceiling[stage.template.id] = len(pack) // 2
                    self._release(stage)

    def tallies(self) -> dict[Kind, Tally]:
        running = Counter(stage.template.spec.kind for stage in self._running.values())
        return {
            kind: Tally(
                self._done[kind],
                running[kind],
                total - self._done[kind] - running[kind] - self._failed[kind],
                self._failed[kind],
            )
            for kind, total in self._total.items()
        }

    def seconds_left(self, workers: int) -> float | None:
        """At this run's pace so far. A kind of stage that has not run yet is taken to cost the mean epoch."""
        if not (timed := self._epochs_timed.total()):
            return None
        usual = sum(self._seconds_timed.values()) / timed
        pace = {kind: self._seconds_timed[kind] / epochs for kind, epochs in self._epochs_timed.items() if epochs}
        return sum(left * pace.get(kind, usual) for kind, left in self._epochs_left.items()) / workers

    def _release(self, stage: Stage) -> None:
        self._ready[stage.template.spec.kind].setdefault(stage.template.id, []).append(stage)

    def _close(self, stage: Stage, outcome: Counter[Kind]) -> None:
        spec = stage.template.spec
        self._running.pop(stage.key, None)
        self._epochs_left[spec.kind] -= spec.epochs - self._epochs_seen.pop(stage.key, 0)
        outcome[spec.kind] += 1

    def _give_up(self, stage: Stage, error: str) -> None:
        self.store.record_failure(stage.key, error)
        self.errors[stage.key] = error
        self._close(stage, self._failed)
        for child in self._children.pop(stage.key, ()):
            self._give_up(child, PARENT_FAILED)


def error_counts(errors: Mapping[str, str]) -> dict[str, int]:
    """How many stages failed with each cause, which is the last exception that a traceback names."""
    causes = (
        next(
            (line for line in reversed(error.splitlines()) if re.match(r"[\w.]+(Error|Exception)\b", line)),
            error.strip().partition("\n")[0],
        )
        for error in errors.values()
        if error != PARENT_FAILED
    )
    return dict(Counter(causes))
