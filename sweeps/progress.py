"""Progress on standard error: live in a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress import track
from rich.progress_bar import ProgressBar
from rich.table import Table

from asc.parallel import Item
from trainables.specs import Kind

LINE_SECONDS = 10.0
EXAMPLES = 3


@dataclass(frozen=True)
class Tally:
    done: int = 0
    running: int = 0
    waiting: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.done + self.running + self.waiting + self.failed


ShowStages = Callable[[Mapping[Kind, Tally], float | None], None]


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self.quiet = quiet
        self._last_line = time.monotonic()

    def say(self, message: str) -> None:
        self._last_line = time.monotonic()
        if not self.quiet:
            self.console.print(message)

    def warn(self, message: str) -> None:
        self.console.print(f"Warning: {message}", style="yellow")

    def track(self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
        if self._live:
            yield from track(items, label, total, console=self.console, transient=True)
        else:
            for done, item in enumerate(items):
                self._now_and_then(f"{label}: {done:,} of {total:,} clips")
                yield item
        self.say(f"{label}: {total:,} clips done")

    @contextmanager
    def stages(self, in_rounds: bool = False) -> Iterator[ShowStages]:
        def left(seconds: float | None) -> str:
            if seconds is None:
                return "time left not known yet"
            return f"about {timedelta(seconds=round(seconds))} left" + " in this round" * in_rounds

        if not self._live:
            yield lambda tallies, seconds: self._now_and_then(f"{summarise(tallies)}; {left(seconds)}")
            return
        with Live(console=self.console, transient=True, refresh_per_second=2) as live:
            yield lambda tallies, seconds: live.update(Group(_table(tallies), left(seconds)))

    @property
    def _live(self) -> bool:
        return self.console.is_terminal and not self.quiet

    def _now_and_then(self, message: str) -> None:
        if time.monotonic() - self._last_line >= LINE_SECONDS:
            self.say(message)


def describe_oddity(oddity: str, names: list[str]) -> str:
    more = f" and {len(names) - EXAMPLES} more" if len(names) > EXAMPLES else ""
    return f"{oddity}: {', '.join(names[:EXAMPLES])}{more}"


def summarise(tallies: Mapping[Kind, Tally]) -> str:
    done = ", ".join(f"{kind} {tally.done}/{tally.total}" for kind, tally in tallies.items())
    running, failed = sum(t.running for t in tallies.values()), sum(t.failed for t in tallies.values())
    return f"Done: {done}; {running} running, {failed} failed"


def _table(tallies: Mapping[Kind, Tally]) -> Table:
    table = Table("Stage", "", "Done", "Running", "Failed", box=None)
    for kind, tally in tallies.items():
        bar = ProgressBar(tally.total, tally.done, width=30)
        table.add_row(kind, bar, f"{tally.done}/{tally.total}", str(tally.running), str(tally.failed))
    return table
