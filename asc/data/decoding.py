"""Decodes an audio file of any usual format with FFmpeg, without trusting the length in its header."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from asc.data.wav import TAGS, Header, read_header

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Samples = NDArray[np.float32]
"""Channels × frames, with full scale at 1."""
OPTIONS = {
    # FFmpeg also opens playlists, which can name other files and hosts.
    "format_whitelist": "wav,s16le,w64,flac,ogg,mp3,aac,mov,matroska,aiff,caf,au,amr,asf,wv,nistsphere,voc,ircam",
    "protocol_whitelist": "file",
    "probesize": "32",
}
# In FFmpeg's usual small packets, a WAV file would take several times as long.
WAV_OPTIONS = OPTIONS | {"max_size": str(1 << 18)}


class UnreadableAudio(Exception):
    """The message says what is wrong with the file, without naming it."""


class AudioFile:
    """An open file, which is read from its start to its end."""

    def __init__(self, container: "InputContainer", frames: int | None = None) -> None:
        """If `frames` is given, whatever follows that many is not audio."""
        self._end = frames
        self._container, self._stream = container, container.streams.audio[0]
        stream, codec = self._stream, self._stream.codec_context
        codec.thread_count = 1
        self._frames, self._rest = self._decoded(), list[Samples]()
        self.position, self.sample_rate, self.channels = 0, codec.sample_rate, codec.channels
        """`position` is the number of frames that have been read."""
        is_exact = container.format.name in ("wav", "flac") and codec.name.startswith(("pcm", "flac"))
        stated = round((stream.duration or 0) * (stream.time_base or 0) * self.sample_rate) * is_exact
        self.stated_frames = frames or stated
        """The length that the header gives. It is 0 if there is none, or if that of this format may be a guess."""
        if not self.stated_frames:
            if (first := next(self._frames, None)) is None:
                raise UnreadableAudio("holds no samples")
            self.sample_rate, self.channels = first.sample_rate, first.layout.nb_channels
            self._rest.append(self._samples(first))

    def read(self, seconds: float) -> Samples:
        """Returns the next `seconds`. At the end of the file they are fewer, or none."""
        wanted, parts = max(1, round(seconds * self.sample_rate)), self._rest
        wanted = wanted if self._end is None else min(wanted, self._end - self.position)
        found = sum(part.shape[1] for part in parts)
        while found < wanted and (frame := next(self._frames, None)) is not None:
            parts.append(self._samples(frame))
            found += frame.samples
        if not parts:
            raise UnreadableAudio("holds no samples")
        joined = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        self._rest, self.position = [joined[:, wanted:]], self.position + min(found, wanted)
        stated = self.stated_frames
        if stated and (self.position > stated or (found < wanted and self.position < stated)):
            raise UnreadableAudio(f"undecodable (it does not last the {stated / self.sample_rate:g} s of its header)")
        return joined[:, :wanted]

    def _decoded(self) -> Iterator["AudioFrame"]:
        import av

        for packet in self._container.demux(self._stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                # MP3 files that were joined have tags between their frames.
                if not bytes(packet).startswith(TAGS):
                    raise

    def _samples(self, frame: "AudioFrame") -> Samples:
        if (frame.sample_rate, frame.layout.nb_channels) != (self.sample_rate, self.channels):
            raise UnreadableAudio("its sample rate or its channels change midway, so it is several files in one")
        raw = frame.to_ndarray()
        raw = raw if frame.format.is_planar else raw.reshape(-1, self.channels).T
        if raw.dtype.kind == "f":
            if not np.isfinite(samples := raw.astype(np.float32)).all():
                raise UnreadableAudio("undecodable (its samples are not finite numbers)")
            return samples
        scaled = np.multiply(raw, np.float32(2.0 ** (1 - 8 * raw.itemsize)), dtype=np.float32, order="C")
        return cast("Samples", scaled - 1 if raw.dtype.kind == "u" else scaled)


@contextmanager
def open_audio(path: Path) -> Iterator[AudioFile]:
    import av

    if not path.is_file():
        raise UnreadableAudio("missing")
    try:
        kind, options, frames = _reader_for(read_header(path))
        container = av.open(f"file:{path}", "r", kind, container_options=options)
    except (av.FFmpegError, OSError) as error:
        raise UnreadableAudio(f"undecodable ({error.strerror})") from None
    with container:
        if not container.streams.audio:
            raise UnreadableAudio("holds no audio")
        try:
            yield AudioFile(container, frames)
        except av.FFmpegError as error:
            raise UnreadableAudio(f"undecodable ({error.strerror})") from None


def _reader_for(header: Header | None) -> tuple[str | None, dict[str, str], int | None]:
    """Returns FFmpeg's name for a file's format, its options, and the number of frames if FFmpeg will not know it."""
    if header is None:
        return None, OPTIONS, None
    if header.covers < 1:
        raise UnreadableAudio(
            f"its header covers only {header.covers:.0%} of it. Repair it with "
            "`ffmpeg -ignore_length 1 -i OLD.wav -c copy NEW.wav`"
        )
    if not header.is_16_bit_pcm:
        return "wav", WAV_OPTIONS, None
    if not (frames := header.length // (2 * header.channels)):
        raise UnreadableAudio("holds no samples")
    # As WAV, FFmpeg would search the samples for compressed formats, which takes ten times as long.
    layout = {"sample_rate": header.rate, "ch_layout": f"{header.channels}C", "skip_initial_bytes": header.start}
    return "s16le", OPTIONS | {name: str(value) for name, value in layout.items()}, frames
