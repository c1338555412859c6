"""What the header of a WAV file says of its samples, and whether more of them follow."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

TAGS = (b"ID3", b"TAG", b"APETAGEX")
PCM, EXTENSIBLE = 1, 0xFFFE
FORMAT = struct.Struct("<HHI6xH8xH")
"""It holds the encoding, the channels, the rate, the bits, and the encoding of an extensible format."""
TAIL_BYTES = 1 << 20


class Header(NamedTuple):
    start: int
    length: int
    """These two give the samples' place in bytes."""
    channels: int
    rate: int
    is_16_bit_pcm: bool
    covers: float
    """The share of the samples that the header counts. A recorder that loses power leaves it under 1."""


def read_header(path: Path) -> Header | None:
    """Returns None if the file is not WAV."""
    with path.open("rb") as file:
        if not ((head := file.read(12)).startswith(b"RIFF") and head.endswith(b"WAVE")):
            return None
        described = b""
        while len(head := file.read(8)) == 8 and head[:4] != b"data":
            length = int.from_bytes(head[4:], "little")
            described = file.read(min(length, FORMAT.size)) if head[:4] == b"fmt " else described
            file.seek(length + length % 2 - len(described) * (head[:4] == b"fmt "), os.SEEK_CUR)
        start, size = file.tell(), os.fstat(file.fileno()).st_size
        # A length of 0 means that the recorder never wrote it.
        length = max(0, min(int.from_bytes(head[4:], "little") or size, size - start))
        rest = size - file.seek(length, os.SEEK_CUR)
        tail = file.read(min(rest, TAIL_BYTES)).lstrip(b"\0") if rest > 0 else b""
    encoding, channels, rate, bits, extended = FORMAT.unpack(described.ljust(FORMAT.size, b"\0"))
    is_pcm = channels > 0 and (extended if encoding == EXTENSIBLE else encoding) == PCM
    covers = 1.0 if _is_metadata(tail, rest) else length / (length + rest)
    return Header(start, length, channels, rate, is_pcm and bits == 16, covers)


def _is_metadata(tail: bytes, size: int) -> bool:
    is_named = tail[:4].replace(b" ", b"").replace(b"_", b"").isalnum() and tail[:4] != b"RIFF"
    return len(tail) < 8 or tail.startswith(TAGS) or (is_named and int.from_bytes(tail[4:8], "little") <= size)
