"""Generated corpora: scenes of pulsing noise bands, heard through simulated devices."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from asc.digest import stream_seed
from asc.settings import SyntheticSettings

VERSION = 1
RATE, SECONDS = 16_000, 1.5
SAMPLES = int(RATE * SECONDS)
CLIPS_PER_LOCATION = 2
CLIPS_PER_RECORDING = 3
SCENE_LIST = "scenes.csv"
# Gain, tilt and ripple of each device's response, in decibels.
DEVICES = {"a": (0.0, 0.0, 0.0), "b": (-20.0, -14.0, 5.0), "c": (4.0, 20.0, -6.0)}
# Each FFT bin's place on a mel-like axis from 0 to 1.
PITCH = np.log1p(np.fft.rfftfreq(SAMPLES, 1 / RATE) / 700) / np.log1p(RATE / 2 / 700)


def least_bytes(settings: SyntheticSettings, with_scenes: bool) -> int:
    clips = settings.source_clips + len(DEVICES) * (settings.target_clips + settings.test_clips)
    return settings.classes * (clips + with_scenes * settings.scene_clips) * SAMPLES * 3


def generate_corpus(folder: Path, settings: SyntheticSettings) -> None:
    """In the DCASE 2018 layout."""
    (folder / "audio").mkdir()
    (folder / "evaluation_setup").mkdir()
    parts = [
        ("train", "a", settings.source_clips),
        ("train", "abc", settings.target_clips),
        ("evaluate", "abc", settings.test_clips),
    ]
    lists: dict[str, list[str]] = {"train": [], "evaluate": []}
    for town, (part, devices, count) in enumerate(parts):
        for scene in range(settings.classes):
            for take in range(count):
                label, location = f"scene{scene:02d}", scene * count + take - take % CLIPS_PER_LOCATION
                moment = f"{label}-town{town}-{location}-{take}"
                random = np.random.default_rng(stream_seed(VERSION, moment))
                sound = _scene((scene + 0.5) / settings.classes, random)
                for device in devices:
                    name = f"audio/{moment}-{device}.wav"
                    soundfile.write(folder / name, _record(sound, device, random), RATE, "PCM_24")
                    lists[part].append(f"{name}\t{label}\n")
    for part, lines in lists.items():
        (folder / "evaluation_setup" / f"fold1_{part}.txt").write_text("".join(lines))


def generate_scenes(folder: Path, settings: SyntheticSettings) -> None:
    """Other scenes on another device, listed as CAS 2023 is. One clip of each recording is labelled."""
    (folder / "scenes").mkdir()
    rows = ["filename,scene_label,group\n"]
    for scene in range(settings.classes):
        for take in range(settings.scene_clips):
            name, label = f"place{scene:02d}_{take}", f"place{scene:02d}"
            random = np.random.default_rng(stream_seed(VERSION, name))
            sound = _record(_scene((scene + 0.75) / (settings.classes + 0.5), random), "c", random)
            soundfile.write(folder / "scenes" / f"{name}.wav", sound, RATE, "PCM_24")
            recording, within = divmod(take, CLIPS_PER_RECORDING)
            rows.append(f"{name},{'' if within else label},{scene}-{recording}\n")
    (folder / SCENE_LIST).write_text("".join(rows))


def _filtered(sound: NDArray[np.float64], gain: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.fft.irfft(np.fft.rfft(sound) * gain, SAMPLES)


def _scene(character: float, random: np.random.Generator) -> NDArray[np.float64]:
    """A scene shows in the pitch and pulse rate of one band. A second band, and the level, are distractions."""
    time = np.arange(SAMPLES) / RATE
    sound = random.standard_normal(SAMPLES)
    own = (0.1 + 0.8 * character + random.normal(0, 0.03), (3 + 6 * character) * random.lognormal(0, 0.15), 4.0)
    for centre, pulses, level in (own, (random.uniform(), random.uniform(3, 9), 1.5)):
        band = _filtered(random.standard_normal(SAMPLES), np.exp(-0.5 * ((PITCH - centre) / 0.06) ** 2))
        sound += level * random.lognormal(0, 0.3) * band * (1 + np.sin(2 * np.pi * (pulses * time + random.uniform())))
    return 0.004 * random.lognormal(0, 0.15) * sound


def _record(sound: NDArray[np.float64], device: str, random: np.random.Generator) -> NDArray[np.float64]:
    gain, tilt, ripple = DEVICES[device]
    decibels = gain + tilt * (PITCH - 0.5) + ripple * np.sin(5 * np.pi * PITCH)
    return np.tanh(_filtered(sound, 10 ** (decibels / 20)) + 1e-4 * random.standard_normal(SAMPLES))
