"""The supervised recipe at the size of TAU 2022: the rate of extraction, and the memory of a run.

    python -m benchmarks.large_corpus [CLIPS]

The 169,300 clips of one second need 15 GB of disk, and their features 12 GB more.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

from sweeps.progress import Display

RATE, ALL_CLIPS, TEST_SHARE = 44_100, 169_300, 29_680 / 169_300
TRAINED, TESTED = "aaaaaaaaaaaaaabc", "abc"


def write_corpus(folder: Path, clips: int) -> None:
    """Writes noise in DCASE's layout, in segments of ten clips."""
    for name in ("audio", "evaluation_setup"):
        (folder / name).mkdir(parents=True)
    noise = np.random.default_rng(0).normal(0, 2_000, RATE + clips).astype(np.int16)
    lists: dict[str, list[str]] = {"train": [], "evaluate": []}
    for number in Display().track(range(clips), clips, "Writing audio"):
        segment, scene = number // 10, number // 10 % 10
        part, devices = ("evaluate", TESTED) if number < TEST_SHARE * clips // 10 * 10 else ("train", TRAINED)
        name = (
            f"audio/scene{scene}-{part}-{segment}-{segment}-{number % 10}-{devices[segment // 10 % len(devices)]}.wav"
        )
        soundfile.write(folder / name, noise[number : number + RATE], RATE)
        lists[part].append(f"{name}\tscene{scene}\n")
    for part, lines in lists.items():
        (folder / "evaluation_setup" / f"fold1_{part}.txt").write_text("".join(lines))


def watched_run(folder: Path) -> None:
    """Prints each process's peak of private memory. The mapped features are not part of that: the kernel drops them."""
    settings = ["grid.data.fraction=[0.05, 1]", "model.width=0.25", "pretrain={epochs: 1, warmup_steps: 1}"]
    arguments = ["run", "dcase-task1", "--seeds=1", f"--data={folder / 'corpus'}", f"--out={folder / 'runs'}"]
    command = [sys.executable, "-m", "sweeps", *arguments, *(f"--set={setting}" for setting in settings)]
    process, peaks, start = psutil.Popen(command, stdout=subprocess.DEVNULL), dict[str, int](), time.perf_counter()
    extracting = 0.0
    while process.poll() is None:
        before = time.perf_counter()
        with suppress(psutil.Error):
            workers = [child for child in process.children(recursive=True) if "PackTrial" in child.name()]
            for name, part in (("driver", process), *(("a worker", worker) for worker in workers)):
                memory = part.memory_info()
                peaks[name] = max(peaks.get(name, 0), memory.rss - memory.shared)
        time.sleep(0.5)
        if any(folder.glob("runs/store/drafts/*/logmel.npy")):
            extracting += time.perf_counter() - before
    if process.returncode:
        raise SystemExit("The run failed.")
    caches = [np.load(path, mmap_mode="r") for path in folder.glob("runs/store/features/*/logmel.npy")]
    print(f"{len(caches)} cache of {len(caches[0]):,} clips and {caches[0].nbytes / 1e9:.1f} GB")
    print(f"Extraction: {len(caches[0]) / extracting:.0f} clips a second. In all: {time.perf_counter() - start:.0f} s")
    print(", ".join(f"{name}: {peak / 1e9:.2f} GB" for name, peak in peaks.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_corpus(Path(scratch) / "corpus", int(sys.argv[1]) if sys.argv[1:] else ALL_CLIPS)
        watched_run(Path(scratch))
