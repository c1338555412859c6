"""Runs a user's own class from a copy of its source.

Source and files are named by their content, so a stage's key covers exactly what trained it. Each process says with
`provide` where it has that content: a worker in the store, and an exported model in its own folder.
"""

import importlib
import inspect
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from asc.errors import InputError
from asc.originals import Originals, import_as_originals

FILE_PREFIX = "stored-file:"
"""Starts the value that stands for a user's file in a stage's settings. The rest is `key/name`."""

_locations: dict[str, Path] = {}
_originals: Originals = {}
_imported: set[Path] = set()
_modules: dict[str, dict[str, Any]] = defaultdict(dict)
"""The modules that have been imported, by the key of their source and then by name."""


def provide(content: str, path: Path) -> None:
    """Says where this process finds a user's source, by its key, or a user's file, by its reference."""
    _locations[content] = path


def note_originals(originals: Originals) -> None:
    """Says which of the user's own files each source was copied from."""
    for code, files in originals.items():
        if _originals.get(code) != files:
            _originals[code] = files
            # In a notebook, the user may have moved the lines since the last import.
            _modules.pop(code, None)


def known_originals() -> Originals:
    return dict(_originals)


def file_references(value: Any) -> Iterator[str]:
    """Yields the references to users' files within a JSON value."""
    if isinstance(value, str) and value.startswith(FILE_PREFIX):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from file_references(item)


def with_local_paths(value: Any) -> Any:
    """Replaces each reference to a user's file within a JSON value by the path that this process can open."""
    return map_texts(value, lambda text: str(_locations[text]) if text.startswith(FILE_PREFIX) else text)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a JSON value in which each text has been passed through `change`."""
    if isinstance(value, dict):
        return {name: map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def load_class(reference: str, code: str) -> Any:
    """Imports `module:Class` from the source that has this key."""
    module, _, name = reference.partition(":")
    try:
        if module not in _modules[code]:
            _modules[code][module] = _import(module, code)
        return getattr(_modules[code][module], name)
    except SystemExit as stop:
        raise InputError(
            f"{module} calls sys.exit({stop.code!r}) when it is imported. Put its script part, such as any parsing of "
            'arguments, under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise InputError(f"{reference} cannot be imported: {describe_error(error)}") from error


def _import(module: str, code: str) -> Any:
    folder = _locations[code]
    _imported.add(folder)
    top_names = {path.stem for path in folder.iterdir()}
    # A reused worker may hold another version of the same modules, and a notebook may hold the originals.
    namesakes = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_names}
    sys.path.insert(0, str(folder))
    import_as_originals(folder, _originals.get(code, {}))
    try:
        return importlib.import_module(module)
    finally:
        sys.path.remove(str(folder))
        for name, namesake in namesakes.items():
            if (path := getattr(namesake, "__file__", None)) and not _within_copy(path):
                sys.modules[name] = namesake


def describe_error(error: BaseException) -> str:
    """Returns an error as one message, with the last line of a user's code that it passed through."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users_file(frame.filename):
            return f"{text} ({frame.filename}, line {frame.lineno})"
    return text


def is_users_file(path: str) -> bool:
    """Says whether a path from a traceback is that of a user's module, or of its copy."""
    return _within_copy(path) or any(path == file.path for files in _originals.values() for file in files.values())


def _within_copy(path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in _imported)


def asked_for(function: Callable[..., Any], offered: Collection[str], usual: Collection[str] = ()) -> list[str]:
    """Returns those of the offered arguments that a function names. If it takes `**kwargs`, it gets the usual too."""
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [name for name in offered if name in parameters or (takes_any and name in usual)]


def construct(
    make: Callable[..., Any], options: Mapping[str, Any], usual: Mapping[str, Any], further: Mapping[str, Any] = {}
) -> Any:
    """Calls a user's class with its options and with those of the `usual` arguments that it takes.

    It gets one of the `further` arguments only if it has a parameter of that name that would otherwise have no value.
    """
    # The constructor of `nn.Module` itself has `**kwargs`, only to refuse them.
    owner = next((base for base in getattr(make, "__mro__", ()) if "__init__" in vars(base)), None)
    has_constructor = owner is None or owner.__module__ != "torch.nn.modules.module"
    arguments = {name: usual[name] for name in asked_for(make, usual, usual if has_constructor else ())}
    arguments |= {name: value for name, value in further.items() if requires(make, name) and name not in options}
    return make(**arguments, **options)


def requires(function: Callable[..., Any], name: str) -> bool:
    """Says whether a function has a parameter of this name, with no default."""
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty
