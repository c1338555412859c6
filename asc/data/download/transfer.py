"""Downloads one file. It resumes a broken transfer, and waits as long as the server asks."""

import hashlib
import time
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from asc import __version__
from asc.data.download.releases import Archive

RETRIES = 8
FIRST_PAUSE_SECONDS = 2.0
TIMEOUT_SECONDS = 60
CHUNK = 1 << 16
# Zenodo throttles the default agent of each library.
HEADERS = {"User-Agent": f"scenesweep/{__version__}", "Accept-Encoding": "identity"}
BROKEN_TRANSFER = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)


def download(address: str, path: Path, archive: Archive, bar: bool) -> None:
    """Raises `ConnectionError` if it fails. What has arrived then stays, for the next call."""
    partial = path.with_name(f".{path.name}.part")
    partial.touch()
    retry = Retry(RETRIES, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=FIRST_PAUSE_SECONDS)
    with requests.Session() as session:
        session.mount(address, HTTPAdapter(max_retries=retry))
        try:
            _append_until_whole(session, address, partial, archive, bar)
        except requests.RequestException as error:
            raise ConnectionError(error) from None
    if problem := mismatch(partial, archive):
        partial.unlink()
        raise ConnectionError(f"it {problem}")
    partial.rename(path)


def mismatch(path: Path, archive: Archive) -> str | None:
    """Says how a file differs from the release's: by its md5, or by its size if no md5 is known."""
    if not archive.md5:
        size = path.stat().st_size
        return None if size == archive.size else f"has {size:,} bytes, but the release's has {archive.size:,}"
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "md5").hexdigest()
    return None if found == archive.md5 else f"has the md5 {found}, but the release's is {archive.md5}"


def _append_until_whole(session: requests.Session, address: str, partial: Path, archive: Archive, bar: bool) -> None:
    """Only a try that brings nothing new counts against the limit."""
    furthest, in_vain = 0, 0
    while True:
        start = partial.stat().st_size
        headers = HEADERS | ({"Range": f"bytes={start}-"} if start else {})
        with session.get(address, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
            if reply.status_code == requests.codes.range_not_satisfiable:
                return
            reply.raise_for_status()
            # A server may ignore the range, and send the whole file.
            resumes = reply.status_code == requests.codes.partial_content
            progress = tqdm(total=archive.size, initial=start * resumes, unit="B", unit_scale=True, disable=not bar)
            try:
                with progress, partial.open("ab" if resumes else "wb") as file:
                    for chunk in reply.iter_content(CHUNK):
                        progress.update(file.write(chunk))
                return
            except BROKEN_TRANSFER:
                in_vain = 0 if partial.stat().st_size > furthest else in_vain + 1
                furthest = max(furthest, partial.stat().st_size)
                if in_vain > RETRIES:
                    raise
        time.sleep(FIRST_PAUSE_SECONDS * (1 + in_vain))
