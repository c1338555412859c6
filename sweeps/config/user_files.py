"""What a study brings besides its corpus: modules, impulse responses and checkpoints. Each is named by its content."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from asc.data.corpus import audio_files
from asc.digest import digest, file_digest
from asc.errors import InputError
from asc.usercode import Sources, collect_sources, write_sources
from sweeps.recipes.base import Config
from trainables.store.folders import WEIGHTS, Store

MAX_RESPONSES = 10_000


@dataclass(frozen=True)
class UserFile:
    path: Path
    files: dict[str, Path]
    """By content, in the order of that."""

    @property
    def key(self) -> str:
        return digest(list(self.files))

    def require_unchanged(self) -> None:
        """Call it after reading the files, since what was read is stored under the key of their earlier content."""
        refuse_changed([path for content, path in self.files.items() if file_digest(path) != content])


@dataclass(frozen=True)
class UserFiles:
    code: dict[str, Sources]
    """The source of each class that the study names."""
    files: dict[str, UserFile]
    """By the text that names them."""

    @cached_property
    def keys(self) -> dict[str, str]:
        return {name: digest(sources) for name, sources in self.code.items()} | {
            name: upload.key for name, upload in self.files.items()
        }

    def responses(self, key: str) -> UserFile:
        return next(upload for upload in self.files.values() if upload.key == key)

    def store(self, store: Store) -> None:
        """Workers read only these copies. Impulse responses reach them as features."""
        for sources in self.code.values():
            if not (folder := store.code(digest(sources))).exists():
                with store.building(folder) as draft:
                    write_sources(sources, draft)
            store.checked_code(folder.name)
        for upload in (upload for upload in self.files.values() if not upload.path.is_dir()):
            if not (folder := store.imported(upload.key)).exists():
                with store.building(folder) as draft:
                    shutil.copyfile(upload.path, draft / WEIGHTS)
                    refuse_changed([upload.path] * (file_digest(draft / WEIGHTS) not in upload.files))
            store.checked_weights(upload.key)


def refuse_changed(paths: Sequence[Path]) -> None:
    if paths:
        raise InputError("These files changed while the run was using them. Run it again:", map(str, paths))


def collect_user_files(configs: Sequence[Config], study_folder: Path) -> UserFiles:
    folders = [study_folder, Path.cwd()]
    modules = sorted({name for config in configs for name in config.modules})
    named = sorted({item for config in configs for item in config.files.items()})
    return UserFiles(
        {name: collect_sources(name, folders) for name in modules},
        {text: _upload(setting, text, folders) for setting, text in named},
    )


def _upload(setting: str, text: str, folders: list[Path]) -> UserFile:
    is_folder = setting == "augment.impulse_responses"
    places = [(folder / Path(text).expanduser()).resolve() for folder in folders]
    path = next((place for place in places if (place.is_dir() if is_folder else place.is_file())), None)
    if path is None:
        kind = "folder" if is_folder else "file"
        raise InputError(f"{setting}: there is no {kind} {text!r} beside the study or in the working folder.")
    files = audio_files(path) if is_folder else [path]
    if not 0 < len(files) <= MAX_RESPONSES:
        raise InputError(f"{setting}: {path} holds {len(files):,} audio files, and should hold 1 to {MAX_RESPONSES:,}.")
    return UserFile(path, dict(sorted((file_digest(file), file) for file in files)))
