"""Log-mel spectrograms."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asc.errors import InputError
from asc.settings import FeatureSettings, Logarithm

LEAST_MAGNITUDE = 1e-10
DECIBEL_RANGE = 80
NATS_PER_UNIT: dict[Logarithm, float] = {"ln": 1.0, "log10": math.log(10), "dB": math.log(10) / 10}
Floats = NDArray[np.float32]


class LogMel:
    def __init__(self, settings: FeatureSettings) -> None:
        try:
            from torchaudio.transforms import MelSpectrogram
        except (ImportError, OSError) as error:
            raise InputError(
                f"torchaudio does not load beside torch {torch.__version__} ({error}). Install both from the same "
                "package index: PyPI's torchaudio needs PyPI's torch, not a CPU-only build."
            ) from None
        self.settings = settings
        transform = MelSpectrogram(
            sample_rate=settings.sample_rate,
            n_fft=settings.fft,
            win_length=settings.window_length or settings.fft,
            hop_length=settings.hop,
            window_fn={"hamming": torch.hamming_window, "hann": torch.hann_window}[settings.window],
            center=True,
            pad_mode=settings.padding,
            power=settings.power,
            n_mels=settings.bands,
            f_min=settings.lowest_frequency,
            f_max=settings.sample_rate / 2,
            mel_scale=settings.mel_scale,
            norm=None if settings.mel_norm == "none" else "slaney",
        )
        self.spectrogram, self._mel_bank = transform.spectrogram, transform.mel_scale

    def __call__(self, audio: Floats, log_gain: NDArray[np.float64] | None = None) -> Floats:
        """Returns bands × frames. `log_gain` corrects the magnitude of each STFT bin."""
        return np.ascontiguousarray(self.of_spectrum(self.spectrogram(torch.from_numpy(audio)), log_gain).numpy())

    def of_spectrum(self, spectrum: Tensor, log_gain: NDArray[np.float64] | None) -> Tensor:
        """Takes what `spectrogram` gives for one clip, or for a batch."""
        settings = self.settings
        if log_gain is not None:
            spectrum = spectrum * torch.from_numpy(np.exp(settings.power * log_gain)).float().unsqueeze(1)
        mel = self._mel_bank(spectrum)
        if settings.log == "ln":
            logged = torch.log(mel + settings.floor)
        elif settings.log == "log10":
            logged = torch.log10(mel + settings.floor)
        else:
            logged = 10 * torch.log10(mel.clamp_min(settings.floor))
            logged = torch.maximum(logged, logged.amax((-2, -1), keepdim=True) - DECIBEL_RANGE)
        return logged[..., : settings.frames]

    def log_spectrum(self, audio: Floats) -> NDArray[np.float64]:
        """The mean over time of ln|X| in each STFT bin."""
        logged = self.spectrogram(torch.from_numpy(audio)).log() / self.settings.power
        mean: NDArray[np.float64] = logged.clamp_min(math.log(LEAST_MAGNITUDE)).mean(1).double().numpy()
        return mean
