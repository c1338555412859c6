"""Whatever `--data` or `--pretrain-data` names: a DCASE folder, CAS lists, a manifest or a folder tree."""

from dataclasses import replace
from pathlib import Path

from asc.data import health
from asc.data.corpus import Corpus, Role
from asc.data.formats import cas
from asc.data.formats.columns import USUAL
from asc.data.formats.dcase import find_dcase_root, read_folds
from asc.data.formats.folders import scan
from asc.data.formats.listing import NoDevices, Recording
from asc.data.formats.manifest import audiofolder_lists, read_manifests
from asc.data.formats.tree import read_tree
from asc.data.splits.protocol import Split, clips_of, split_corpus
from asc.data.splits.recordings import (
    as_clips,
    by_side,
    cut_listed_clips,
    cut_recordings,
    make_corpus,
    within_own_split,
)
from asc.data.splits.scenes import split_pretraining, split_scenes
from asc.data.splits.splitfile import listed_corpus
from asc.data.splits.supervised import split_supervised
from asc.errors import InputError
from asc.parallel import Progress
from asc.settings import AnyDataSettings, ColumnSettings, DataSettings, SceneDataSettings, SupervisedDataSettings


class Source:
    def __init__(self, path: Path, progress: Progress, role: Role = "devices", columns: ColumnSettings = USUAL) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        self.role, self._progress = role, progress
        self.path = path.absolute()
        self.root = (path if path.is_dir() else path.parent).resolve()
        self._recordings: list[Recording] = []
        self._official: list[Corpus] = []
        """Each published fold of a corpus whose lists take a file for one clip."""
        self._health: dict[str, health.Health] = {}
        self.lengths: dict[str, float] = {}
        """Of its files in seconds, once they are known."""
        self.passed_over: list[str] = []
        """The files of a folder tree that are not audio."""
        self._read(path, USUAL if role == "pretraining" else columns)
        listed = [clip.path for fold in self._official for clip in fold.clips]
        self.paths = list(dict.fromkeys(listed or (one.path for one in self._recordings)))
        self.folds = max(len(self._official), max((one.fold or 1 for one in self._recordings), default=1))
        """The number of its published folds. It is 1 if it has none."""

    def _read(self, path: Path, columns: ColumnSettings) -> None:
        needs_devices, is_manifest = self.role == "devices", path.is_file() and columns != USUAL
        if not is_manifest and (root := find_dcase_root(path)):
            self.root, folds = root, read_folds(root)
            self._official = [Corpus(root, folds[0].train, ())] if self.role == "pretraining" else folds
        elif not is_manifest and (listing := cas.list_at(path.resolve())):
            if needs_devices:
                raise NoDevices(listing)
            self._recordings = self._own(cas.read_cas(self.root, listing))
            folds_named = sorted({one.fold or 1 for one in self._recordings})
            self._official = [cut_recordings(self.root, self._of_fold(fold), None, 0) for fold in folds_named]
        elif lists := audiofolder_lists(path) if path.is_dir() else [path]:
            self._recordings = self._own(read_manifests(lists, self.root, needs_devices, columns))
            return
        else:
            files = scan(path)
            self.passed_over = [other.relative_to(path).as_posix() for other in files.others]
            self._recordings = self._own(read_tree(path, files.audio, needs_devices, columns.split_column != "none"))
            columns = USUAL if columns == ColumnSettings(split_column="none") else columns
        if columns != USUAL:
            raise InputError(f"data.path_column and the like name the columns of a manifest, and {path} is a folder.")
        if needs_devices and self._official and len({clip.device for clip in self._official[0].clips}) == 1:
            raise NoDevices(path)

    def corpus(self, settings: AnyDataSettings, seconds: float) -> Corpus:
        fold, settings = self._published_fold(settings)
        lengths = self.read_lengths() if self.is_cut(settings) else None
        if self._official or self._is_written:
            listed = self._official[fold - 1] if self._official else listed_corpus(self.root, self._recordings, seconds)
            listed = cut_listed_clips(listed, lengths, seconds) if lengths else listed
            return listed if isinstance(settings, SceneDataSettings) else within_own_split(listed, settings)
        if isinstance(settings, SceneDataSettings):
            return cut_recordings(self.root, self._of_fold(fold), lengths, seconds)
        return make_corpus(self.root, self._of_fold(fold), lengths, seconds, settings)

    @property
    def as_listed(self) -> Corpus:
        """The corpus with each listed recording as one clip. Making it reads no audio."""
        return self._official[0] if self._official else by_side(self.root, as_clips(self._of_fold(1), lambda _: [0]))

    def split(self, corpus: Corpus, settings: AnyDataSettings) -> Split:
        _, settings = self._published_fold(settings)
        if isinstance(settings, DataSettings):
            return split_corpus(corpus, settings)
        if isinstance(settings, SupervisedDataSettings):
            return split_supervised(corpus, settings)
        return split_scenes(corpus, settings) if self.role == "scenes" else split_pretraining(corpus, settings.source)

    def is_cut(self, settings: AnyDataSettings) -> bool:
        """Says whether its clips follow from the lengths of its files."""
        if self._is_written:
            return False
        return not self._official if settings.long_files == "auto" else settings.long_files == "cut"

    def describe(self, settings: AnyDataSettings, seconds: float) -> str:
        """Says how files become clips, and which published fold is tested."""
        how = f"cut into clips of {seconds:g} s" if self.is_cut(settings) else f"cropped to its first {seconds:g} s"
        clips = "The manifest lists each clip." if self._is_written else f"A long file is {how} (data.long_files)."
        return clips + (f" Fold {settings.fold or 1} of its own {self.folds} is tested." if self.folds > 1 else "")

    @property
    def _is_written(self) -> bool:
        return bool(self._recordings and self._recordings[0].piece)

    def _published_fold(self, settings: AnyDataSettings) -> tuple[int, AnyDataSettings]:
        """Returns the published fold to test, and the settings that are left to apply."""
        if self.folds == 1 or not settings.folds:
            return 1, settings
        if settings.folds != self.folds:
            raise InputError(
                f"splits.folds or data.folds is {settings.folds}, but the corpus has {self.folds} folds of its own. "
                "Give that number, or set data.fold_column to none."
            )
        return settings.fold or 1, settings.model_copy(update={"folds": None, "fold": None})

    def _of_fold(self, fold: int) -> list[Recording]:
        return [
            replace(one, split="test" if one.fold == fold else "train") if one.fold else one for one in self._recordings
        ]

    def sides(self, corpus: Corpus, split: Split) -> Corpus:
        """What trains or validates, and what is tested. Where a corpus has devices, that is as it was listed."""
        if self.role == "devices":
            return corpus
        train, validation, test = (tuple(clips_of(part)) for part in split.parts.values())
        return Corpus(self.root, train, test, validation)

    def read_lengths(self) -> dict[str, float]:
        self.lengths = self.lengths or {path: found.seconds for path, found in self.headers.items()}
        return self.lengths

    @property
    def headers(self) -> dict[str, health.Health]:
        """The health of each file, as far as is known. It has at least the length."""
        self._health = self._health or health.examine(self.root, self.paths, self._progress, decode=False)
        # Decoding finds the rest, so that one message lists every bad clip.
        return self.decoded() if any(clip.fault for clip in self._health.values()) else self._health

    def decoded(self) -> dict[str, health.Health]:
        """Returns the health of each file in full. A file that was decoded for its length is not decoded again."""
        found = {path: self._health.get(path, health.Health()) for path in self.paths}
        left = [path for path, known in found.items() if not known.is_decoded]
        found |= health.examine(self.root, left, self._progress, decode=True)
        health.refuse_faults(self.root, {path: clip.fault for path, clip in found.items()})
        return self.recall(found)

    def recall(self, found: dict[str, health.Health]) -> dict[str, health.Health]:
        """Takes what decoding has found, so that no file need be opened for it again."""
        self._health = found
        return found

    def _own(self, recordings: list[Recording]) -> list[Recording]:
        if self.role != "pretraining":
            return recordings
        return [replace(one, fold=None) for one in recordings if one.label and one.split in (None, "train")]
