"""Whatever `--data` names: a DCASE folder, a manifest or a folder tree."""

from functools import cached_property
from pathlib import Path

from asc.data import health
from asc.data.corpus import Corpus
from asc.data.dcase import find_dcase_root, read_dcase
from asc.data.listing import read_manifest, read_tree
from asc.data.recordings import make_corpus
from asc.errors import InputError
from asc.parallel import Progress
from asc.settings import DataSettings


class Source:
    def __init__(self, path: Path, progress: Progress) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        self._progress, self._official = progress, None
        if path.is_dir() and (root := find_dcase_root(path)):
            self._official = read_dcase(root)
            self.root, self.paths = root, self._official.paths
        else:
            self._recordings = read_tree(path) if path.is_dir() else read_manifest(path)
            self.root = (path if path.is_dir() else path.parent).resolve()
            self.paths = [recording.path for recording in self._recordings]

    def corpus(self, settings: DataSettings, seconds: float) -> Corpus:
        if self._official:
            return self._official
        durations = {path: found.seconds for path, found in self.headers.items()}
        return make_corpus(self.root, self._recordings, durations, seconds, settings)

    @cached_property
    def headers(self) -> dict[str, health.Health]:
        found = health.examine(self.root, self.paths, self._progress, decode=False)
        # Decoding finds the rest, so that one message lists every bad clip.
        return self.decoded() if any(clip.fault for clip in found.values()) else found

    def decoded(self) -> dict[str, health.Health]:
        found = health.examine(self.root, self.paths, self._progress, decode=True)
        health.refuse_faults(self.root, {path: clip.fault for path, clip in found.items()})
        return found
