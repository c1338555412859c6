"""Per-clip work on every core, with progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

LARGEST_BATCH, FEWEST_BATCHES_PER_CORE = 64, 8


class Progress(Protocol):
    def __call__[Item](self, items: Iterable[Item], total: int, label: str) -> Iterator[Item]: ...


def no_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    return iter(items)


def map_clips[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], label: str, progress: Progress
) -> list[Result]:
    """Threads suffice: hashing, decoding and the FFT all release the interpreter lock."""
    from joblib import Parallel, cpu_count, delayed

    if not items:
        return []
    # For a short clip, handing out the work would take as long as doing it.
    batch = max(1, min(LARGEST_BATCH, len(items) // (FEWEST_BATCHES_PER_CORE * cpu_count())))
    parallel = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=batch)
    results = parallel(delayed(work)(item) for item in items)
    return list(progress(results, len(items), label))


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
