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
        self._sparse_bank = None
        # Other last bits would change the stages of the features that have an area normalisation.
        if settings.mel_norm == "none" and settings.power == 2:
            from scipy.sparse import csr_array

            self._sparse_bank = csr_array(transform.mel_scale.fb.T.numpy())

    def __call__(self, audio: Floats, log_gain: NDArray[np.float64] | None = None) -> Floats:
        """Returns bands × frames. `log_gain` corrects the magnitude of each STFT bin."""
        if self._sparse_bank is None or log_gain is not None:
            logged = self.of_spectrum(self.spectrogram(torch.from_numpy(audio)), log_gain)
        else:
            logged = self._logged(torch.from_numpy(self._sparse_bank @ self._power(audio)))
        return np.ascontiguousarray(logged.numpy())

    def _power(self, audio: Floats) -> Floats:
        """Gives what `spectrogram` does for a power of 2, in half the time: SciPy plans its FFT only once."""
        from scipy.fft import rfft

        settings, window = self.settings, self.spectrogram.window.numpy()
        padded = np.pad(audio, settings.fft // 2, settings.padding)[(settings.fft - len(window)) // 2 :]
        frames = np.lib.stride_tricks.sliding_window_view(padded, len(window))[:: settings.hop][: settings.frames]
        squares = np.square(rfft(frames * window, settings.fft).view(np.float32))
        power: Floats = np.add(squares[:, ::2].T, squares[:, 1::2].T, order="C")
        return power

    def of_spectrum(self, spectrum: Tensor, log_gain: NDArray[np.float64] | None) -> Tensor:
        """Takes what `spectrogram` gives for one clip, or for a batch."""
        settings = self.settings
        if log_gain is not None:
            spectrum = spectrum * torch.from_numpy(np.exp(settings.power * log_gain)).float().unsqueeze(1)
        return self._logged(self._mel_bank(spectrum))

    def _logged(self, mel: Tensor) -> Tensor:
        settings = self.settings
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
