"""What a study brings besides its corpus: modules, weights, impulse responses and any files that options name.

Each is named by its content, and workers read only the store's copies.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from asc.data.formats.folders import scan
from asc.digest import digest, file_digest
from asc.errors import InputError
from asc.originals import Original
from asc.schema import NamesFile
from asc.sources import Sources, find_sources, read_copy, read_sources, same_program, sources_key, write_sources
from asc.usercode import note_originals, provide
from trainables.store.folders import WEIGHTS, Store, file_reference, imported_key

MAX_FOLDER_FILES = 10_000


@dataclass(frozen=True)
class UserFile:
    """A checkpoint, or a folder of impulse responses."""

    path: Path
    files: dict[str, Path]
    """Each file's path by its hash, sorted by hash."""
    passed_over: list[str]
    """The files of a folder that are not audio."""

    @property
    def key(self) -> str:
        return digest(list(self.files))

    def require_unchanged(self) -> None:
        """Call it after reading the files, since what was read is stored under the key of their earlier content."""
        refuse_changed([path for content, path in self.files.items() if file_digest(path) != content])


@dataclass
class KnownFiles:
    """The keys of the files that a study has named. Unlike the files themselves, they can be sent to a worker."""

    code: dict[str, str] = field(default_factory=dict)
    """The key of each `module:Class`."""
    named: dict[str, str] = field(default_factory=dict)
    """The key of each checkpoint or folder of impulse responses, by the text that names it."""
    options: dict[str, str] = field(default_factory=dict)
    """The reference of each file that an option names, by the text that names it."""

    def code_key(self, reference: str) -> str:
        return _known(self.code, reference)

    def key_of(self, setting: str, marker: NamesFile, text: str) -> str:
        return _known(self.named, text)

    def option(self, text: str) -> str:
        return self.options.get(text, text)

    def provide_from(self, store: Store) -> None:
        for key in set(self.code.values()):
            provide(key, store.checked_code(key))
        for reference in self.options.values():
            provide(reference, store.checked_file(reference))


def _known(keys: dict[str, str], name: str) -> str:
    if name not in keys:
        raise InputError(f"The study does not name {name}, so workers have no copy of it. Name it for `prepare` too.")
    return keys[name]


class UserFiles:
    """Finds a study's files as its settings name them, and lets this process use them."""

    def __init__(self, study_folder: Path, store: Store | None = None) -> None:
        """If the store holds a module that differs only in its comments, the study takes that copy."""
        self._folders, self._store = [study_folder.resolve(), Path.cwd()], store
        self._code: dict[str, Sources] = {}
        self._named: dict[str, UserFile] = {}
        self._option_files: dict[str, Path] = {}
        self.paths: dict[str, Path] = {}
        """Where each file was found, by the text that names it."""
        self.import_folders: set[Path] = set()
        """The folders from which the user's modules are imported."""
        self.known = KnownFiles()
        self.code_key, self.key_of, self.option = cache(self._code_key), cache(self._key_of), cache(self._option)

    def responses(self, key: str) -> UserFile:
        return self._named[key]

    def corpus(self, text: str) -> Path:
        """Finds the folder or the manifest that `data.corpus` names."""
        if (path := next((path for path in self._places(text) if path.exists()), None)) is None:
            raise InputError(f"data.corpus: there is no {text!r} beside the study or in the working folder.")
        return self.paths.setdefault(text, path)

    def copy_into(self, store: Store) -> None:
        """Impulse responses are not copied, since they reach the workers as features."""
        for key, sources in self._code.items():
            if not store.code(key).exists():
                with store.building(store.code(key)) as draft:
                    write_sources(sources, draft)
            store.checked_code(key)
        for key, weights in ((key, named) for key, named in self._named.items() if named.path.is_file()):
            if not store.imported(key).exists():
                with store.building(store.imported(key)) as draft:
                    shutil.copyfile(weights.path, draft / WEIGHTS)
                    if file_digest(draft / WEIGHTS) not in weights.files:
                        refuse_changed([weights.path])
            store.checked_weights(key)
        for reference, path in self._option_files.items():
            if not (folder := store.imported(imported_key(reference))).exists():
                with store.building(folder) as draft:
                    (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft / path.name)
                    if file_reference(draft / path.name) != reference:
                        refuse_changed([path])
            store.checked_file(reference)

    def provide(self) -> None:
        """Lets this process use the study's code and files, whatever becomes of a store that it has used since."""
        for key, sources in self._code.items():
            if not (folder := Path(_scratch().name) / key).exists():
                write_sources(sources, folder)
            provide(key, folder)
        for reference, path in self._option_files.items():
            provide(reference, path)

    def _code_key(self, reference: str) -> str:
        """Returns the key of the source that a `module:Class` consists of."""
        paths = find_sources(reference, self._folders)
        self.import_folders |= {path.parents[name.count("/")] for name, path in paths.items()}
        current = read_sources(paths)
        sources = self._stored_equivalent(current)
        originals = {name: Original(str(paths[name]), text) for name, text in current.items() if isinstance(text, str)}
        note_originals({sources_key(sources): originals})
        self._code[sources_key(sources)] = sources
        self.known.code[reference] = sources_key(sources)
        self.provide()
        return sources_key(sources)

    def _stored_equivalent(self, sources: Sources) -> Sources:
        if not self._store or self._store.code(sources_key(sources)).exists():
            return sources
        for folder in sorted(self._store.entries("code"), key=lambda folder: -folder.stat().st_mtime):
            copy = read_copy(folder) if all((folder / name).exists() for name in sources) else {}
            if sources_key(copy) == folder.name and same_program(copy, sources):
                return copy
        return sources

    def _key_of(self, setting: str, marker: NamesFile, text: str) -> str:
        """Returns the key of the file or folder that a setting of ours names."""
        is_folder = marker.kind == "impulse responses"
        path = next((path for path in self._places(text) if (path.is_dir() if is_folder else path.is_file())), None)
        if path is None:
            kind = "folder" if is_folder else "file"
            raise InputError(f"{setting}: there is no {kind} {text!r} beside the study or in the working folder.")
        files, others = scan(path) if is_folder else ([path], [])
        if not 0 < len(files) <= MAX_FOLDER_FILES:
            raise InputError(
                f"{setting}: {path} holds {len(files):,} audio files, and should hold 1 to {MAX_FOLDER_FILES:,}."
            )
        named = UserFile(
            path, dict(sorted((file_digest(file), file) for file in files)), [other.name for other in others]
        )
        self._named[named.key], self.paths[text] = named, path
        self.known.named[text] = named.key
        return named.key

    def _option(self, text: str) -> str:
        """Returns a reference if a text in the settings of a user's class names a file or a folder, else the text.

        A word such as `relu` stays a word: a file's name must have a dot or a slash, and a folder's a slash.
        """
        places = self._places(text) if "/" in text or "." in text else []
        existing = (path for path in places if os.path.lexists(path))
        path = next((path for path in existing if path.is_file() or ("/" in text and path.is_dir())), None)
        if path is None or not text.strip("./"):
            return text
        if path.is_dir() and next(islice(path.rglob("*"), MAX_FOLDER_FILES, None), None):
            raise InputError(f"{text} is a folder of over {MAX_FOLDER_FILES:,} files, which is too much to copy.")
        reference = file_reference(path)
        self._option_files[reference] = self.paths[text] = path
        self.known.options[text] = reference
        provide(reference, path)
        return reference

    def _places(self, text: str) -> list[Path]:
        # Links are not followed, since a model hub's cache links each file's name to a bare hash.
        return [Path(os.path.abspath(folder / os.path.expanduser(text))) for folder in self._folders]  # noqa: PTH100, PTH111


def refuse_changed(paths: Sequence[Path]) -> None:
    if paths:
        raise InputError("These files changed while the run was using them. Run it again:", map(str, paths))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Returns the folder from which this process imports users' code. It goes when the process ends."""
    return tempfile.TemporaryDirectory(prefix="scenesweep-code-")
