"""A user's own model or method, named `module:Class`. Its source is copied, and only the copy is ever run.

So a stage's key covers exactly the code that trained it, and workers need nothing installed.
"""

import ast
import importlib
import site
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from asc.errors import InputError

OWN_PACKAGES = ("analysis", "asc", "sweeps", "trainables")
Sources = dict[str, str]
"""Path → text."""


def collect_sources(reference: str, folders: Iterable[Path]) -> Sources:
    """The module or its whole package, and what that imports from beside it. Nothing is executed."""
    top = reference.partition(":")[0].partition(".")[0]
    if top in OWN_PACKAGES or top in sys.stdlib_module_names:
        raise InputError(f"{reference}: a module cannot be named {top}, which is taken. Rename it.")
    root = next((root for root in (*folders, *map(Path, sys.path)) if _files(top, root)), None)
    if root is None:
        raise InputError(
            f"{reference}: there is no {top}.py or {top}/ beside the study, in the working folder or on Python's path."
        )
    # Beside an installed module lie other people's libraries.
    installed = str(root) in (*site.getsitepackages(), site.getusersitepackages())
    sources: Sources = {}
    seen, waiting = {top, *OWN_PACKAGES, *sys.stdlib_module_names}, [top]
    while waiting:
        for path in _files(waiting.pop(), root):
            try:
                text = path.read_text(encoding="utf-8-sig")
                imported = _imports(ast.parse(text))
            except (SyntaxError, ValueError) as error:
                raise InputError(f"{path} is not valid Python: {error}") from None
            sources[path.relative_to(root).as_posix()] = text
            waiting += [] if installed else imported - seen
            seen |= imported
    return sources


def write_sources(sources: Sources, folder: Path) -> None:
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def read_sources(folder: Path) -> Sources:
    paths = folder.rglob("*.py")
    return {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8", errors="replace") for path in paths}


@cache
def load_object(reference: str, folder: Path) -> Any:
    module, _, name = reference.partition(":")
    # A reused worker may hold another version of the same modules.
    own = {path.stem for path in folder.iterdir()}
    for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] in own]:
        del sys.modules[loaded]
    sys.path.insert(0, str(folder))
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return getattr(importlib.import_module(module), name)
    except SystemExit as stop:
        raise InputError(
            f"{module} calls sys.exit({stop.code!r}) when it is imported. Put its script part, such as any parsing of "
            'arguments, under `if __name__ == "__main__":`.'
        ) from None
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(folder))


def _files(name: str, root: Path) -> list[Path]:
    package, module = root / name, root / f"{name}.py"
    if module.is_file() and not (package / "__init__.py").is_file():
        return [module]
    return sorted(package.rglob("*.py"))


def _imports(tree: ast.AST) -> set[str]:
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names}
