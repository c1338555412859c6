"""The product as the benchmarks call it: through its command."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from asc.variables import environment
from sweeps.records.study import StudyRecord
from trainables.store.folders import StageRecord, Store

# Generated clips are short, so a small hop gives the papers' 64 bands × this many frames.
PAPER_SHAPE = {
    431: "features={sample_rate: 16000, seconds: 1.48, fft: 512, hop: 55}",
    500: "features={sample_rate: 16000, seconds: 1.498, fft: 512, hop: 48}",
}


# Torch sets this itself once its compiler is loaded.
USERS_COMPILE_CACHE = os.environ.get("TORCHINDUCTOR_CACHE_DIR")


def compiled_into(folder: Path) -> AbstractContextManager[None]:
    """Makes torch keep what it compiles in this folder, unless the user has chosen one."""
    return environment({"TORCHINDUCTOR_CACHE_DIR": USERS_COMPILE_CACHE or str(folder)})


def command(name: str, study: str | Path, out: Path, seeds: int, settings: Sequence[str], *options: object) -> str:
    arguments = [name, study, "--out", out, "--seeds", seeds, *(f"--set={setting}" for setting in settings), *options]
    process = subprocess.run([sys.executable, "-m", "sweeps", *map(str, arguments)], capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return process.stdout


def run(study: str, out: Path, seeds: int, settings: Sequence[str]) -> float:
    """Its seconds."""
    clock = time.perf_counter()
    command("run", study, out, seeds, settings)
    return time.perf_counter() - clock


def stages_of(out: Path, study: str) -> list[StageRecord]:
    record = StudyRecord.load(out / study)
    assert record
    return [Store(out / "store").record(key) for key in record.keys]
