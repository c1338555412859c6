"""Time and peak memory of each command, as users call it. Name some of them to run only those."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

RATE = 44_100


def measure(title: str, *arguments: object) -> None:
    """Memory is the proportional set size of the whole process tree, so that shared pages count once."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(own.memory_full_info().pss for own in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.2 if time.perf_counter() < start + 10 else 2):
                raise SystemExit(f"{title} failed.")
            break
    print(f"{title}: {time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB", flush=True)


def scenesweep(title: str, *arguments: object) -> None:
    measure(title, "-m", "sweeps", *arguments)


def noise(seconds: float, seed: int = 0) -> np.typing.NDArray[np.float64]:
    return np.random.default_rng(seed).normal(0, 0.05, int(RATE * seconds))


def start_up(folder: Path) -> None:
    scenesweep("--help", "--help")
    scenesweep("plan table1", "plan", "table1", "--out", folder)


def demo(folder: Path) -> None:
    scenesweep("run demo", "run", "demo", "--out", folder)
    scenesweep("run demo again", "run", "demo", "--out", folder)
    scenesweep("status", "status", "--out", folder)
    scenesweep("plan demo", "plan", "demo", "--out", folder)


def other_demos(folder: Path) -> None:
    for name in ("demo-semi-supervised", "demo-damping"):
        for again in ("", " again"):
            scenesweep(f"run {name}{again}", "run", name, "--out", folder / name)


def report(folder: Path) -> None:
    from benchmarks.made_up import made_up_study

    for seeds in (20, 200):
        scenesweep(
            f"report, 45 cells × {seeds} seeds × 2,878 clips",
            "report",
            made_up_study(folder / str(seeds), seeds, epochs=300),
        )


def corpus(folder: Path) -> None:
    """The clips are links to a few files, so the disk plays no part."""
    for at in range(50):
        soundfile.write(folder / f"{at}.wav", noise(10, at), RATE, "PCM_24")
    extraction = (
        "import sys, time; from pathlib import Path; from asc.data.corpus import Clip; from asc.features.cache "
        "import extract;"
        "from asc.parallel import no_progress; from asc.settings import FeatureSettings; folder = Path(sys.argv[1]);"
        "clips = [Clip(f'{at}-x.wav', 'a', None, '', '', '') for at in range(int(sys.argv[2]))];"
        "extract(folder, clips, FeatureSettings(), folder, no_progress)"
    )
    rows = ["path,label,device"]
    for at in range(23_035):
        (folder / f"{at}-x.wav").hardlink_to(folder / f"{at % 50}.wav")
        rows.append(f"{at}-x.wav,scene{at % 10},{'abc'[at % 3]}")
    (folder / "clips.csv").write_text("\n".join(rows))
    for clips in (2_000, 20_000):
        measure(f"log-mels of {clips:,} clips of 10 s, start-up included", "-c", extraction, folder, clips)
    scenesweep("data check --quick, 23,035 clips", "data", "check", "--quick", folder / "clips.csv")


def long_list(folder: Path) -> None:
    """Reads and splits a manifest that has no split. It opens no audio."""
    splitting = (
        "import sys; from pathlib import Path; from asc.data.sources import Source; from asc.parallel import "
        "no_progress; from asc.settings import DataSettings; settings = DataSettings(long_files='crop');"
        "source = Source(Path(sys.argv[1]), no_progress); source.split(source.corpus(settings, 10), settings)"
    )
    for count in (250_000, 2_500_000):
        rows = (f"audio/{at}.wav,scene{at % 10},{'abc'[at % 3]}\n" for at in range(count))
        (folder / "clips.csv").write_text("path,label,device\n" + "".join(rows))
        measure(f"a manifest of {count:,} rows", "-c", splitting, folder / "clips.csv")


def predict(folder: Path) -> None:
    for at in range(60):
        (path := folder / "tree" / "ab"[at % 2] / f"scene{at % 3}" / f"{at}.wav").parent.mkdir(
            parents=True, exist_ok=True
        )
        soundfile.write(path, noise(10, at), RATE)
    settings = ["--seeds=1", "--set=grid={normalization: [MVN]}", "--set=pretrain.epochs=1", f"--out={folder / 'runs'}"]
    scenesweep("run, one full-size network for one epoch", "run", "table1", "--data", folder / "tree", *settings)
    scenesweep("export", "export", folder / "runs" / "table1", "--to", folder / "model")
    scenesweep("predict, one clip", "predict", folder / "model", path, "--device=b")
    with soundfile.SoundFile(folder / "hour.flac", "w", RATE, 2) as hour:
        for minute in range(60):
            hour.write(noise(120, minute).reshape(-1, 2))
    scenesweep("predict, an hour of stereo FLAC", "predict", folder / "model", folder / "hour.flac", "--device=b")


if __name__ == "__main__":
    benchmarks: list[Callable[[Path], None]] = [start_up, demo, other_demos, report, corpus, long_list, predict]
    for benchmark in benchmarks:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                benchmark(Path(name))
