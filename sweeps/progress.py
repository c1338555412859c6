"""Progress on standard error: live in a terminal, and elsewhere a line whenever there is news."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import TypedDict

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import track
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from trainables.specs import Kind

LINE_SECONDS = 10.0
NEWS_STEPS = 20
"""In a log, a piece of work is news each time that it has come another of this many steps."""
EXAMPLES = 3
LIVE_TRAININGS = 8
VALIDATION_SCORES = ("validation_macro_accuracy", "validation_accuracy")
TRAINING_HEADER = ["Training", "Seeds", "Epoch", "Loss", "Validation"]


@dataclass(frozen=True)
class Tally:
    """The stages of one kind, by their state."""

    done: int = 0
    running: int = 0
    waiting: int = 0
    failed: int = 0
    partly_done: float = 0.0
    """The sum of the shares of their epochs that the running stages have behind them."""

    @property
    def total(self) -> int:
        return self.done + self.running + self.waiting + self.failed


class RunningTraining(TypedDict):
    """The seeds of one training that are running. Each figure is their mean."""

    training: str
    seeds: int
    epoch: int
    epochs: int | None
    """The most epochs that it will run, if that is known."""
    losses: dict[str, float]
    validation: float | None
    """The accuracy, in percent, by which the training chooses its epoch."""


def running_training(label: str, epochs: int | None, seeds: Sequence[Mapping[str, float]]) -> RunningTraining:
    """Summarises a training from the latest metrics of each of its running seeds."""
    values = defaultdict(list)
    for latest in seeds:
        for name, value in latest.items():
            values[name].append(value)
    return RunningTraining(
        training=label,
        seeds=len(seeds),
        epoch=round(sum(values["epoch"]) / len(seeds)),
        epochs=epochs,
        losses={name: fmean(found) for name, found in values.items() if _is_training_loss(name)},
        validation=next((fmean(values[name]) for name in VALIDATION_SCORES if values.get(name)), None),
    )


def _is_training_loss(name: str) -> bool:
    return name.endswith("_loss") and name != "validation_loss"


def training_row(running: RunningTraining) -> list[str]:
    """Returns the cells under `TRAINING_HEADER`."""
    losses, validation = running["losses"], running["validation"]
    named = [f"{name.removesuffix('_loss')} {value:.3g}".removeprefix("train ") for name, value in losses.items()]
    return [
        running["training"],
        str(running["seeds"]),
        f"{running['epoch']}/{running['epochs'] or '?'}",
        ", ".join(named),
        "" if validation is None else f"{validation:.1f}%",
    ]


def describe_training(running: RunningTraining) -> str:
    label, _, epoch, loss, validation = training_row(running)
    parts = {"epoch": epoch, "loss": loss, "validation": validation}
    return f"{label}: " + ", ".join(f"{name} {text}" for name, text in parts.items() if text)


@dataclass(frozen=True)
class Snapshot:
    """How far a run has come."""

    tallies: Mapping[Kind, Tally]
    trainings: Sequence[RunningTraining]
    seconds_left: float | None


ShowStages = Callable[[Snapshot], None]


class Display:
    def __init__(self, quiet: bool = False) -> None:
        # In a notebook, rich would make each line an output of its own.
        self.console = Console(
            stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False, force_jupyter=False
        )
        self.quiet = quiet
        self._last_line = time.monotonic()
        self._last_news: object = None

    def say(self, message: str) -> None:
        self._last_line = time.monotonic()
        if not self.quiet:
            self.console.print(message)

    def warn(self, message: str) -> None:
        self.console.print(f"Warning: {message}", style="yellow")

    def track[Item](self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
        if self._live:
            yield from track(items, label, total, console=self.console, transient=True)
        else:
            for done, item in enumerate(items):
                self._say_if_new(f"{label}: {done:,} of {total:,} clips", (label, NEWS_STEPS * done // total))
                yield item
        self.say(f"{label}: {total:,} clips done")

    @contextmanager
    def stages(self, in_rounds: bool = False) -> Iterator[ShowStages]:
        def left(snapshot: Snapshot) -> str:
            if snapshot.seconds_left is None:
                return "time left not known yet"
            scope = " in this round" if in_rounds else ""
            return f"about {timedelta(seconds=round(snapshot.seconds_left))} left{scope}"

        def log(snapshot: Snapshot) -> None:
            trainings = map(describe_training, snapshot.trainings[:EXAMPLES])
            self._say_if_new("; ".join([summarise(snapshot.tallies), left(snapshot), *trainings]), _news(snapshot))

        if not self._live:
            yield log
            return
        with Live(console=self.console, transient=True, refresh_per_second=2) as live:
            yield lambda snapshot: live.update(Group(*_tables(snapshot), left(snapshot)))

    @property
    def _live(self) -> bool:
        return self.console.is_terminal and not self.quiet

    def _say_if_new(self, message: str, news: object) -> None:
        if news != self._last_news and time.monotonic() - self._last_line >= LINE_SECONDS:
            self._last_news = news
            self.say(message)


def describe_oddity(oddity: str, names: list[str]) -> str:
    more = f" and {len(names) - EXAMPLES} more" if len(names) > EXAMPLES else ""
    return f"{oddity}: {', '.join(names[:EXAMPLES])}{more}"


def describe_passed_over(names: Sequence[str]) -> str:
    return describe_oddity(f"files that are not named as audio, and were passed over ({len(names):,})", list(names))


def summarise(tallies: Mapping[Kind, Tally]) -> str:
    done = ", ".join(f"{kind} {tally.done}/{tally.total}" for kind, tally in tallies.items())
    running, failed = sum(t.running for t in tallies.values()), sum(t.failed for t in tallies.values())
    return f"Done: {done}; {running} running, {failed} failed"


def _news(snapshot: Snapshot) -> object:
    """Returns a value that changes when a stage ends, or when the running ones have come a step further."""
    return [
        (tally.done, tally.failed, int(NEWS_STEPS * tally.partly_done / max(1, tally.running)))
        for tally in snapshot.tallies.values()
    ]


def _tables(snapshot: Snapshot) -> Iterator[RenderableType]:
    stages = Table("Stage", "", "Done", "Running", "Failed", box=None)
    for kind, tally in snapshot.tallies.items():
        bar = ProgressBar(tally.total, tally.done + tally.partly_done, width=30)
        stages.add_row(kind, bar, f"{tally.done}/{tally.total}", str(tally.running), str(tally.failed))
    yield stages
    if snapshot.trainings:
        label, *figures = TRAINING_HEADER
        trainings = Table(label, *(Column(name, justify="right", no_wrap=True) for name in figures), box=None)
        for running in snapshot.trainings[:LIVE_TRAININGS]:
            trainings.add_row(*map(Text, training_row(running)))
        if (more := len(snapshot.trainings) - LIVE_TRAININGS) > 0:
            trainings.add_row(f"and {more} more")
        yield from ("", trainings)
