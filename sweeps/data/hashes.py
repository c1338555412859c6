"""Content hashes, lengths and health of audio files, remembered so that an unchanged corpus is not read again."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from asc.data.health import Health
from asc.data.sources import Source
from asc.digest import digest, file_digest
from asc.parallel import Progress, map_clips
from sweeps.workspace import Workspace
from trainables.store.folders import write_atomically

# Raise it with any change that alters the length or the health that is found for a file.
VERSION = 2


def hash_clips(source: Source, workspace: Workspace | None, progress: Progress) -> dict[str, str]:
    """Raises `OSError` if a clip cannot be opened."""
    memory = workspace.store.root / "hashes" / f"{digest(str(source.root))}.json" if workspace else None
    known: dict[str, list[str]] = json.loads(memory.read_bytes()) if memory and memory.exists() else {}
    stamps = {name: _stamp(source.root / name) for name in source.paths}
    stale = [name for name, stamp in stamps.items() if known.get(name, [None])[0] != stamp]
    fresh = map_clips(lambda name: file_digest(source.root / name)[:32], stale, "Fingerprinting audio", progress)
    known |= {name: [stamps[name], content] for name, content in zip(stale, fresh, strict=True)}
    if stale and memory and workspace and workspace.exists():
        write_atomically(memory, json.dumps(known))
    return {name: known[name][1] for name in source.paths}


def remember_lengths(source: Source, hashes: dict[str, str], workspace: Workspace) -> None:
    memory = workspace.store.root / "hashes" / f"{digest(str(source.root), source.role, VERSION)}.lengths.json"
    known: dict[str, float] = json.loads(memory.read_bytes()) if memory.exists() else {}
    if all(content in known for content in hashes.values()):
        source.lengths = {name: known[content] for name, content in hashes.items()}
    elif workspace.exists():
        write_atomically(memory, json.dumps({hashes[name]: own for name, own in source.read_lengths().items()}))


def remember_health(
    source: Source, hashes: Mapping[str, str], workspace: Workspace, require_unchanged: Callable[[], None]
) -> dict[str, Health]:
    memory = workspace.store.root / "hashes" / f"{digest(str(source.root), source.role, VERSION)}.health.json"
    known: dict[str, Sequence[Any]] = json.loads(memory.read_bytes()) if memory.exists() else {}
    if not all(content in known for content in hashes.values()):
        known |= {hashes[name]: astuple(one) for name, one in source.decoded().items()}
        require_unchanged()
        write_atomically(memory, json.dumps(known))
    return source.recall({name: Health(*known[content]) for name, content in hashes.items()})


def _stamp(path: Path) -> str:
    # Copying tools put the modification time back. They cannot put back the change time.
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
