"""Finds the source that a user's `module:Class` consists of, and names it by its content."""

import ast
import hashlib
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from asc.digest import digest
from asc.errors import InputError

OWN_PACKAGES = ("analysis", "asc", "sweeps", "trainables")
MAX_FILES, MAX_BYTES = 10_000, 200_000_000

Sources = dict[str, str | bytes]
"""The text of each Python file and the bytes of any other, by its path from the folder that it is imported from."""


def find_sources(reference: str, folders: Sequence[Path]) -> dict[str, Path]:
    """Lists the files of a module or of its whole package, and of all that it imports. Nothing is executed.

    Installed libraries are left out. `folders` are searched before Python's path.
    """
    top = reference.partition(":")[0].partition(".")[0]
    if top in OWN_PACKAGES or top in sys.stdlib_module_names:
        raise InputError(f"{reference}: a module cannot be named {top}, which is taken. Rename it.")
    home = next((folder for folder in folders if _python_files(top, folder)), None) or _folder_on_path(top)
    if home is None:
        raise InputError(
            f"{reference}: there is no {top}.py or {top}/ beside the study, in the working folder or on Python's path."
        )
    found: dict[str, Path] = {}
    seen, waiting = {top, *OWN_PACKAGES, *sys.stdlib_module_names}, [(top, home)]
    while waiting:
        name, folder = waiting.pop()
        paths = _python_files(name, folder) if folder == home else _whole_package(name, folder)
        found |= {path.relative_to(folder).as_posix(): path for path in paths}
        imported = {module for path in paths if path.suffix == ".py" for module in _imports(path)}
        _refuse_namesakes(imported, home)
        imported -= seen
        seen |= imported
        for module in imported:
            origin = home if _python_files(module, home) else _folder_on_path(module)
            if origin and not _holds_libraries(origin):
                waiting.append((module, origin))
    return found


def read_sources(paths: dict[str, Path]) -> Sources:
    return {
        name: path.read_text(encoding="utf-8-sig", errors="replace") if path.suffix == ".py" else path.read_bytes()
        for name, path in paths.items()
    }


def read_copy(folder: Path) -> Sources:
    """Reads what `write_sources` wrote."""
    return read_sources({path.relative_to(folder).as_posix(): path for path in _files_in(folder)})


def write_sources(sources: Sources, folder: Path) -> None:
    for name, content in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def sources_key(sources: Sources) -> str:
    return digest(
        {
            name: content if isinstance(content, str) else hashlib.sha256(content).hexdigest()
            for name, content in sources.items()
        }
    )


def same_program(first: Sources, second: Sources) -> bool:
    """Says whether two sets of sources differ in nothing but comments and layout."""

    def same(one: str | bytes, other: str | bytes) -> bool:
        are_python = isinstance(one, str) and isinstance(other, str)
        return one == other or (are_python and ast.dump(ast.parse(one)) == ast.dump(ast.parse(other)))

    return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)


def _refuse_namesakes(imported: set[str], folder: Path) -> None:
    """Refuses an import of a user's module that is named like one of our packages, since ours would be imported."""
    packages = [name for name in OWN_PACKAGES if (folder / name / "__init__.py").is_file()]
    is_checkout = len(packages) == len(OWN_PACKAGES)
    for name in sorted(imported.intersection(OWN_PACKAGES)):
        if not is_checkout and (name in packages or (folder / f"{name}.py").is_file()):
            raise InputError(f"Your module `{name}` in {folder} has the name of a package of scenesweep, so rename it.")


def _folder_on_path(name: str) -> Path | None:
    """Returns the folder from which Python would import this top-level module, if it would."""
    folders = [Path(entry) for entry in sys.path]
    # An editable install may be found by a hook, and not on the path.
    for finder in sys.meta_path:
        if (spec := finder.find_spec(name, None)) and spec.origin and spec.origin.endswith(".py"):
            return Path(spec.origin).resolve().parents[1 if spec.submodule_search_locations else 0]
    return next((folder.resolve() for folder in folders if _python_files(name, folder)), None)


def _holds_libraries(folder: Path) -> bool:
    """Says whether a package manager fills this folder."""
    site_folders = [Path(path).resolve() for path in (*site.getsitepackages(), site.getusersitepackages())]
    return folder.resolve() in site_folders or any(folder.glob("*.dist-info"))


def _python_files(name: str, folder: Path) -> list[Path]:
    package, module = folder / name, folder / f"{name}.py"
    if module.is_file() and not (package / "__init__.py").is_file():
        return [module]
    return sorted(package.rglob("*.py"))


def _whole_package(name: str, folder: Path) -> list[Path]:
    """Lists a package from elsewhere on Python's path. It may read data files or load extensions that lie within it."""
    python_files = _python_files(name, folder)
    if python_files == [folder / f"{name}.py"]:
        return python_files
    paths = [path for path in _files_in(folder / name) if "/." not in path.relative_to(folder).as_posix()]
    if len(paths) > MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(
            f"{folder / name} is imported by your module, and holds over {MAX_FILES:,} files or "
            f"{MAX_BYTES // 10**6} MB, which is too much to copy. Move its data out, or install it with pip."
        )
    return paths


def _files_in(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)


def _imports(path: Path) -> set[str]:
    """Returns the top-level names of the modules that a file imports."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8-sig"))))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names}
