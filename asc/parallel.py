"""Per-clip work on every core, with progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from asc.variables import environment

LARGEST_BATCH, FEWEST_BATCHES_PER_CORE = 64, 8
# A process that extracts features takes three seconds and 0.3 GB to start.
FEWEST_FOR_PROCESSES, MOST_PROCESSES, IDLE_SECONDS = 10_000, 16, 2


class Progress(Protocol):
    def __call__[Item](self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]: ...


def no_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    return iter(items)


def map_clips[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], label: str, progress: Progress, portable: bool = False
) -> list[Result]:
    """Runs in threads, since hashing, decoding and the FFT release the interpreter lock for most of their time.

    `portable` work is small when it is pickled, and changes nothing in memory. For many items it runs in processes.
    """
    from joblib import Parallel, cpu_count, delayed

    if not items:
        return []
    # For a short clip, handing out the work would take as long as doing it.
    batch = max(1, min(LARGEST_BATCH, len(items) // (FEWEST_BATCHES_PER_CORE * cpu_count())))
    if portable and len(items) >= FEWEST_FOR_PROCESSES:
        cores, batch = min(cpu_count(), MOST_PROCESSES), 4 * batch
        parallel = Parallel(
            cores, "loky", "generator", batch_size=batch, max_nbytes=None, idle_worker_timeout=IDLE_SECONDS
        )
    else:
        parallel = Parallel(-1, "threading", "generator", batch_size=batch)
    # A new process would import any module of the working folder in place of a library.
    with environment({"PYTHONSAFEPATH": "1"}):
        return list(progress(parallel(delayed(work)(item) for item in items), len(items), label))


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limits torch to one thread. On one clip's work its threads gain nothing, and on a busy machine they spin."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
