"""Downloads a public corpus. Archives that are already there, from an earlier try or by hand, are checked and used."""

from collections.abc import Callable
from pathlib import Path

from asc.data.download.releases import ZENODO, Archive, Release
from asc.data.download.transfer import download, mismatch
from asc.data.download.unpacking import ADVICE, unpack
from asc.data.formats.folders import AUDIO_SUFFIXES
from asc.disk import require_disk
from asc.errors import InputError

# Audio takes about this much more room unpacked than zipped. Each archive's exact need is checked in its turn.
UNPACKED_RATIO = 1.5


def fetch(
    release: Release, folder: Path, archives: Path, mirror: str | None, say: Callable[[str], None], bar: bool
) -> None:
    say(f"{release.title}\n{ZENODO}/records/{release.record}\nLicence: {release.licence}.")
    for path in (folder, archives):
        path.mkdir(parents=True, exist_ok=True)
    # An archive's mark lists its files, so that the archive can be deleted once it is unpacked.
    marks = folder / ".unpacked"
    has_audio = any(path.suffix in AUDIO_SUFFIXES for path in folder.rglob("*"))
    left = [one for one in release.archives if not (has_audio and _is_unpacked(marks / one.name, folder))]
    to_download = sum(archive.size for archive in left if not (archives / archive.name).exists())
    require_disk(archives, to_download, "The archives", ADVICE)
    one_disk = folder.stat().st_dev == archives.stat().st_dev
    require_disk(
        folder,
        int(UNPACKED_RATIO * sum(archive.size for archive in left)) + to_download * one_disk,
        "The corpus's files",
        ADVICE,
    )

    for number, archive in enumerate(left, 1):
        say(f"{number}/{len(left)} {archive.name} ({archive.size / 1e6:,.1f} MB)")
        path = (folder if archive.github else archives) / archive.name
        _provide(path, archive, release.address(archive, mirror), bar)
        names = [archive.name] if archive.github else unpack(path, folder)
        marks.mkdir(exist_ok=True)
        (marks / archive.name).write_text("\n".join(names), encoding="utf-8")


def _is_unpacked(mark: Path, folder: Path) -> bool:
    return mark.exists() and all((folder / name).exists() for name in mark.read_text(encoding="utf-8").splitlines())


def _provide(path: Path, archive: Archive, address: str, bar: bool) -> None:
    """A file that differs is never replaced, since it may be the user's only copy of something."""
    if path.exists():
        if problem := mismatch(path, archive):
            raise InputError(f"{path} {problem}. Move it away and fetch again.")
        return
    try:
        download(address, path, archive, bar)
    except ConnectionError as error:
        raise ConnectionError(
            f"{archive.name} did not download: {error}\nFetch again to go on, or put it in {path.parent} by hand."
        ) from None
