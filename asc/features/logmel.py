"""Log-mel spectrograms."""

import numpy as np
import torch
from numpy.typing import NDArray

from asc.errors import InputError
from asc.settings import FeatureSettings

LOG_FLOOR = 2.0**-52


class LogMel:
    def __init__(self, settings: FeatureSettings) -> None:
        try:
            from torchaudio.transforms import MelSpectrogram
        except (ImportError, OSError) as error:
            raise InputError(
                f"torchaudio does not load beside torch {torch.__version__} ({error}). Install both from the same "
                "package index: PyPI's torchaudio needs PyPI's torch, not a CPU-only build."
            ) from None
        self._mel = MelSpectrogram(
            sample_rate=settings.sample_rate,
            n_fft=settings.fft,
            win_length=settings.fft,
            hop_length=settings.hop,
            window_fn={"hamming": torch.hamming_window, "hann": torch.hann_window}[settings.window],
            center=True,
            pad_mode=settings.padding,
            power=settings.power,
            n_mels=settings.bands,
            f_min=0.0,
            f_max=settings.sample_rate / 2,
            mel_scale=settings.mel_scale,
            norm="slaney",
        )

    def __call__(self, audio: NDArray[np.float32]) -> NDArray[np.float32]:
        """Bands × frames."""
        return np.ascontiguousarray(torch.log(self._mel(torch.from_numpy(audio)) + LOG_FLOOR).numpy())
