"""Finds out why a worker died. Python writes the stack of a fatal signal into a file that the driver can read."""

import faulthandler
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asc.usercode import is_users_file
from trainables.failures import failure_text


@contextmanager
def crash_log(folder: Path, trial: str) -> Iterator[None]:
    path = _path(folder, trial)
    with path.open("w") as file:
        faulthandler.enable(file, all_threads=False)
        try:
            yield
        finally:
            faulthandler.enable(all_threads=False)
            path.unlink(missing_ok=True)


def describe_loss(folder: Path, trial: str, times: int, error: object) -> str:
    """Returns the failure of a pack whose worker was lost, with the stack of any fatal signal."""
    path = _path(folder, trial)
    log = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    if not (signal := re.search(r"Fatal Python error: (.+)", log)):
        return failure_text(
            f"Its worker was lost {times} times, with no Python error. It was killed, as happens when memory runs out, "
            "or its node went down, or code called os._exit().",
            str(error or ""),
        )
    frames = re.findall(r'File "(.+)", line (\d+)', log)
    users = [frame for frame in frames if is_users_file(frame[0])]
    place = "".join(f" in {file}, line {line}" for file, line in (users or frames)[:1])
    return failure_text(f"Its worker crashed {times} times: {signal[1]}{place}.", log)


def _path(folder: Path, trial: str) -> Path:
    return folder / f"{trial}.crash"
