"""Makes the copy of a user's module run under the name and the line numbers of the user's own file.

Tracebacks, warnings and debuggers then lead to the file that the user edits, and never to a copy in the store.
"""

import sys
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from asc.sources import same_program


class Original(NamedTuple):
    """A user's own Python file. It may differ from its copy in comments and layout."""

    path: str
    text: str


Originals = dict[str, dict[str, Original]]
"""The originals by the key of their source, and then by their path within its copy."""


def import_as_originals(copy: Path, originals: Mapping[str, Original]) -> None:
    """Tells Python how to import the modules that lie within this copy of a user's source."""

    class Loader(SourceFileLoader):
        def shown_as(self) -> Original:
            copied = Original(self.path, Path(self.path).read_text(encoding="utf-8"))
            original = originals.get(Path(self.path).relative_to(copy).as_posix(), copied)
            return original if same_program({"": original.text}, {"": copied.text}) else copied

        def get_source(self, fullname: str) -> str:
            return self.shown_as().text

        def get_code(self, fullname: str) -> CodeType:
            # This also keeps Python from writing bytecode into the copy.
            path, text = self.shown_as()
            return compile(text, path, "exec", dont_inherit=True)

    for folder in (copy, *filter(Path.is_dir, copy.rglob("*"))):
        finder = FileFinder(str(folder), (ExtensionFileLoader, EXTENSION_SUFFIXES), (Loader, [".py"]))
        sys.path_importer_cache[str(folder)] = finder
