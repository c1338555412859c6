"""Unpacks a zip archive without leaving its folder or replacing a file."""

import shutil
import uuid
import zipfile
import zlib
from pathlib import Path

from asc.disk import require_disk
from asc.errors import InputError

CHUNK = 1 << 20
ADVICE = "Free some space, or name another folder with --to."


def unpack(archive: Path, folder: Path) -> list[str]:
    """Returns the names of its files. Each arrives by rename, so unpacking again finishes an interrupted run."""
    try:
        with zipfile.ZipFile(archive) as opened:
            missing = _missing_members(opened, archive, folder.resolve())
            require_disk(folder, sum(member.file_size for member in missing.values()), "The unpacked files", ADVICE)
            for path, member in missing.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
                try:
                    with opened.open(member) as source, partial.open("wb") as destination:
                        shutil.copyfileobj(source, destination, CHUNK)
                    partial.rename(path)
                finally:
                    partial.unlink(missing_ok=True)
            return [member.filename for member in opened.infolist() if not member.is_dir()]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is broken ({error}). Delete it and fetch again.") from None


def _missing_members(opened: zipfile.ZipFile, archive: Path, folder: Path) -> dict[Path, zipfile.ZipInfo]:
    members = {(folder / member.filename).resolve(): member for member in opened.infolist() if not member.is_dir()}
    if outside := [member.filename for path, member in members.items() if not path.is_relative_to(folder)]:
        raise InputError(f"{archive} is refused, since these paths leave {folder}:", outside)
    if changed := [str(path) for path, member in members.items() if path.exists() and _checksum(path) != member.CRC]:
        raise InputError(f"These files differ from those in {archive.name}. Move them away, and fetch again:", changed)
    return {path: member for path, member in members.items() if not path.exists()}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
