"""Content hashes of audio files, remembered so that an unchanged corpus is not read again."""

import hashlib
import json
from pathlib import Path

from asc.data.sources import Source
from asc.digest import digest
from asc.parallel import Progress, map_clips
from sweeps.workspace import Workspace
from trainables.store import write_atomically


def hash_clips(source: Source, workspace: Workspace | None, progress: Progress) -> dict[str, str]:
    """Raises `OSError` if a clip cannot be opened."""
    memory = workspace.store.root / "hashes" / f"{digest(str(source.root))}.json" if workspace else None
    known: dict[str, list[str]] = json.loads(memory.read_bytes()) if memory and memory.exists() else {}
    stamps = {name: _stamp(source.root / name) for name in source.paths}
    stale = [name for name, stamp in stamps.items() if known.get(name, [None])[0] != stamp]
    fresh = map_clips(lambda name: _hash(source.root / name), stale, "Fingerprinting audio", progress)
    known |= {name: [stamps[name], content] for name, content in zip(stale, fresh, strict=True)}
    if stale and memory and workspace and workspace.exists():
        write_atomically(memory, json.dumps(known))
    return {name: known[name][1] for name in source.paths}


def _stamp(path: Path) -> str:
    # Copying tools put the modification time back. They cannot put back the change time.
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
