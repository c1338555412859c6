"""Downloads a public corpus. Archives that are already there, from an earlier try or by hand, are checked and used."""

from collections.abc import Callable
from pathlib import Path

import pooch
import requests

from asc.data.download.releases import ZENODO, Archive, Release
from asc.data.download.unpacking import ADVICE, unpack
from asc.disk import require_disk
from asc.errors import InputError

RETRIES = 5
TIMEOUT_SECONDS = 60
# Audio takes about this much more room unpacked than zipped. Each archive's exact need is checked in its turn.
UNPACKED_RATIO = 1.5


def fetch(release: Release, folder: Path, archives: Path, server: str, say: Callable[[str], None], bar: bool) -> None:
    say(f"{release.title}\n{ZENODO}/records/{release.record}\nLicence: {release.licence}.")
    for path in (folder, archives):
        path.mkdir(parents=True, exist_ok=True)
    # The marks let an archive be deleted once it is unpacked.
    marks = folder / ".unpacked"
    left = [archive for archive in release.archives if not (marks / archive.name).exists()]
    download = sum(archive.size for archive in left if not (archives / archive.name).exists())
    require_disk(archives, download, "The archives", ADVICE)
    one_disk = folder.stat().st_dev == archives.stat().st_dev
    require_disk(
        folder,
        int(UNPACKED_RATIO * sum(archive.size for archive in left)) + download * one_disk,
        "The corpus's files",
        ADVICE,
    )

    source = pooch.create(
        archives,
        f"{server.rstrip('/')}/records/{release.record}/files/",
        registry={archive.name: archive.md5 and f"md5:{archive.md5}" for archive in left},
        retry_if_failed=RETRIES,
    )
    pooch.get_logger().setLevel("WARNING")
    for number, archive in enumerate(left, 1):
        path = archives / archive.name
        say(f"{number}/{len(left)} {archive.name} ({archive.size / 1e6:,.0f} MB)")
        if path.exists():
            _check(path, archive)
        else:
            try:
                source.fetch(archive.name, downloader=pooch.HTTPDownloader(bar, 1 << 20, timeout=TIMEOUT_SECONDS))
            except (ValueError, requests.RequestException) as error:
                raise ConnectionError(
                    f"{archive.name} did not download: {error}\nFinished archives are kept. Fetch again, or put "
                    f"it in {archives} by hand."
                ) from None
        unpack(path, folder)
        marks.mkdir(exist_ok=True)
        (marks / archive.name).touch()


def _check(path: Path, archive: Archive) -> None:
    """Pooch would download over a file that differs, and it may be the user's only copy of something."""
    if archive.md5 and (found := pooch.file_hash(str(path), "md5")) != archive.md5:
        raise InputError(f"{path} has the md5 {found}, but the release's is {archive.md5}. Delete it and fetch again.")
