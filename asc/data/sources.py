"""Whatever `--data` or `--pretrain-data` names: a DCASE folder, CAS lists, a manifest or a folder tree."""

from functools import cached_property
from pathlib import Path

from asc.data import health
from asc.data.corpus import Corpus, Role
from asc.data.formats import cas
from asc.data.formats.dcase import find_dcase_root, read_dcase
from asc.data.formats.listing import Recording, read_manifest, read_tree
from asc.data.formats.tables import has_columns
from asc.data.splits.protocol import Split, clips_of, split_corpus
from asc.data.splits.recordings import as_clips, by_side, cut_recordings, make_corpus, within_own_split
from asc.data.splits.scenes import split_pretraining, split_scenes
from asc.data.splits.splitfile import listed_corpus
from asc.data.splits.supervised import split_supervised
from asc.errors import InputError
from asc.parallel import Progress
from asc.settings import AnyDataSettings, DataSettings, SceneDataSettings, SupervisedDataSettings


def is_cas(path: Path) -> bool:
    return _cas_list(path) is not None


def _cas_list(path: Path) -> Path | None:
    if path.is_dir():
        return cas.find_list(path, cas.DEVELOPMENT) or cas.find_list(path, cas.METADATA)
    return (
        path if path.is_file() and has_columns(path, cas.COLUMNS) and not has_columns(path, {"path", "label"}) else None
    )


class Source:
    def __init__(self, path: Path, progress: Progress, role: Role = "devices") -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        self.role, self._progress, self._official = role, progress, None
        self.path = path.absolute()
        self.root = (path if path.is_dir() else path.parent).resolve()
        self._recordings: list[Recording] = []
        self.lengths: dict[str, float] = {}
        """Of its files in seconds, once they are known."""
        if path.is_dir() and (root := find_dcase_root(path)):
            self.root, official = root, read_dcase(root)
            self._official = Corpus(root, official.train, ()) if role == "pretraining" else official
        elif listing := _cas_list(path.resolve()):
            if role == "devices":
                raise InputError(f"{listing.name} names no recording devices. It needs `recipe: semi-supervised`.")
            # Its clips have one length, like those of DCASE, and are not cut.
            self._official = cut_recordings(self.root, self._own(cas.read_cas(self.root, listing)), None, 0)
        else:
            self._recordings = self._own((read_tree if path.is_dir() else read_manifest)(path, role == "devices"))
        self.paths = (
            self._official.paths if self._official else list(dict.fromkeys(one.path for one in self._recordings))
        )

    def corpus(self, settings: AnyDataSettings, seconds: float) -> Corpus:
        if not self.is_cut:
            listed = self._official or listed_corpus(self.root, self._recordings, seconds)
            return listed if isinstance(settings, SceneDataSettings) else within_own_split(listed, settings)
        if isinstance(settings, SceneDataSettings):
            return cut_recordings(self.root, self._recordings, self.read_lengths(), seconds)
        return make_corpus(self.root, self._recordings, self.read_lengths(), seconds, settings)

    @property
    def as_listed(self) -> Corpus:
        """The corpus with each listed recording as one clip. Making it reads no audio."""
        return self._official or by_side(self.root, as_clips(self._recordings, lambda _: [0]))

    def split(self, corpus: Corpus, settings: AnyDataSettings) -> Split:
        if isinstance(settings, DataSettings):
            return split_corpus(corpus, settings)
        if isinstance(settings, SupervisedDataSettings):
            return split_supervised(corpus, settings)
        return split_scenes(corpus, settings) if self.role == "scenes" else split_pretraining(corpus, settings.source)

    @property
    def is_cut(self) -> bool:
        """Whether its clips follow from the lengths of its files."""
        return self._official is None and not any(one.piece for one in self._recordings)

    def sides(self, corpus: Corpus, split: Split) -> Corpus:
        """What trains or validates, and what is tested. Where a corpus has devices, that is as it was listed."""
        if self.role == "devices":
            return corpus
        train, validation, test = (tuple(clips_of(part)) for part in split.parts.values())
        return Corpus(self.root, train, test, validation)

    def read_lengths(self) -> dict[str, float]:
        self.lengths = self.lengths or {path: found.seconds for path, found in self.headers.items()}
        return self.lengths

    @cached_property
    def headers(self) -> dict[str, health.Health]:
        found = health.examine(self.root, self.paths, self._progress, decode=False)
        # Decoding finds the rest, so that one message lists every bad clip.
        return self.decoded() if any(clip.fault for clip in found.values()) else found

    def decoded(self) -> dict[str, health.Health]:
        found = health.examine(self.root, self.paths, self._progress, decode=True)
        health.refuse_faults(self.root, {path: clip.fault for path, clip in found.items()})
        return found

    def _own(self, recordings: list[Recording]) -> list[Recording]:
        if self.role != "pretraining":
            return recordings
        return [one for one in recordings if one.label and one.split in (None, "train")]
