"""The rule for every folder that scenesweep shares with its user: it replaces or deletes only what it wrote.

A hidden list in the folder gives the checksum of each file that it wrote there. A file that is not listed is never
touched. A listed file that has changed since holds the user's edits, and is moved aside before it is replaced.
"""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from analysis.report.filenames import REPORT_FILES
from asc.digest import file_digest
from asc.errors import InputError
from trainables.store.folders import write_atomically

LIST_FILE = ".scenesweep.json"
EDITED = "edited"
LABEL_FOLDERS = ("predictions", "pseudo_labels")
LABEL_FILE = re.compile(rf"({'|'.join(LABEL_FOLDERS)})/\d+-[0-9A-Za-z.-]*\.csv")


class Written(BaseModel):
    checksums: dict[str, list[str]]
    """By file. The last two versions count, because the list is saved first and a kill may follow."""


class OutputFolder:
    """A folder of outputs. Files are named by their path within it."""

    def __init__(self, path: Path, say: Callable[[str], None], is_study: bool = False) -> None:
        self.path, self._say = path, say
        if os.path.lexists(path / LIST_FILE):
            try:
                self._checksums = Written.model_validate_json((path / LIST_FILE).read_bytes()).checksums
            except (ValidationError, OSError):
                raise in_the_way([path / LIST_FILE]) from None
        else:
            # If the list is missing, as in older folders, nothing shows whether the outputs were edited.
            self._checksums = {name: [] for name in self.outputs()} if is_study or _holds_a_report(path) else {}

    def outputs(self) -> list[str]:
        """Lists what is there under the names that a report uses, whoever wrote it."""
        labels = (f"{folder}/{path.name}" for folder in LABEL_FOLDERS for path in self.path.glob(f"{folder}/*"))
        names = [*REPORT_FILES, *filter(LABEL_FILE.fullmatch, labels)]
        return [name for name in names if os.path.lexists(self.path / name)]

    def own_outputs(self) -> list[str]:
        return list(filter(self._wrote, self.outputs()))

    def require_free(self, names: Iterable[str]) -> None:
        """Refuses to go on if writing these files would replace something that scenesweep did not write."""
        paths = {name: self.path / name for name in names}
        taken = {path for name, path in paths.items() if os.path.lexists(path) and not self._wrote(name)}
        folders = {self.path, *(path.parent for path in paths.values())}
        if taken := taken | {folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()}:
            raise in_the_way(taken)

    def write(self, contents: Mapping[str, str | bytes], outdated: Iterable[str] = ()) -> list[Path]:
        """Writes the files, and deletes those of `outdated` that it wrote earlier and does not write now."""
        self.require_free(contents)
        encoded = {
            name: content.encode() if isinstance(content, str) else content for name, content in contents.items()
        }
        new = {name: hashlib.sha256(content).hexdigest() for name, content in encoded.items()}
        surely_ours = [name for name in outdated if self._checksums.get(name)]
        old = {name: file_digest(self.path / name) for name in (*contents, *surely_ours) if self._wrote(name)}
        if edited := [name for name, found in old.items() if found not in (*self._checksums[name], new.get(name))]:
            aside = self._move(edited, self._edited_folder)
            self._say(f"These files may hold your edits, so they were moved to {aside}: {', '.join(edited)}.")
        for name in old.keys() - new.keys():
            (self.path / name).unlink(missing_ok=True)
            del self._checksums[name]
        for name, checksum in new.items():
            self._checksums[name] = [checksum, old[name]] if name in old and name not in edited else [checksum]
        self.save()
        for name, content in encoded.items():
            write_atomically(self.path / name, content)
        return [self.path / name for name in encoded]

    def archive(self, parent: str, first_number: int, also: Iterable[str]) -> Path:
        """Moves the outputs that it wrote, and the files of `also`, into a new numbered folder."""
        archive = self._move([*self.own_outputs(), *also], self._new_folder(parent, first_number))
        write_atomically(archive / LIST_FILE, Written(checksums=self._checksums).model_dump_json())
        self._checksums = {}
        self.save()
        return archive

    def save(self) -> None:
        write_atomically(self.path / LIST_FILE, Written(checksums=self._checksums).model_dump_json())

    def _wrote(self, name: str) -> bool:
        return name in self._checksums and (self.path / name).is_file() and not (self.path / name).is_symlink()

    @cached_property
    def _edited_folder(self) -> Path:
        return self._new_folder(EDITED, 1)

    def _new_folder(self, parent: str, first_number: int) -> Path:
        if os.path.lexists(self.path / parent) and not (self.path / parent).is_dir():
            raise in_the_way([self.path / parent])
        numbered = (self.path / parent / str(number) for number in itertools.count(first_number))
        return next(path for path in numbered if not os.path.lexists(path))

    def _move(self, names: Iterable[str], folder: Path) -> Path:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(folder / name)
        return folder


def _holds_a_report(folder: Path) -> bool:
    """A copy of the page alone, beside a paper's own files, does not count."""
    whole = all((folder / name).is_file() for name in ("report.html", "tests.csv", "table.md", "table.csv"))
    return whole and b'<h2 id="gaps">Failed, diverged and missing seeds</h2>' in (folder / "report.html").read_bytes()


def in_the_way(paths: Iterable[Path]) -> InputError:
    return InputError(
        "scenesweep did not write these files, and needs their names. Move them, or name another folder:",
        map(str, sorted(paths)),
    )


def require_new(path: Path) -> None:
    """Refuses, before any work, a file that `write_new` could not write."""
    if os.path.lexists(path) or not path.parent.is_dir():
        cause = "it exists" if os.path.lexists(path) else "its folder does not exist"
        raise InputError(f"Cannot write {path}: {cause}. Name another file.")


def write_new(path: Path, content: bytes) -> None:
    """Writes a single file that the user has named, and so never replaces one."""
    try:
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
