"""Runs a user's own class from a copy of its source.

Source and files are named by their content, so a stage's key covers exactly what trained it. Each process says with
`provide` where it has that content: a worker in the store, and an exported model in its own folder.
"""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from asc.errors import InputError

FILE_PREFIX = "stored-file:"
"""Starts the value that stands for a user's file in a stage's settings. The rest is `key/name`."""

_locations: dict[str, Path] = {}
_imported: set[Path] = set()


def provide(content: str, path: Path) -> None:
    """Says where this process finds a user's source, by its key, or a user's file, by its reference."""
    _locations[content] = path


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
        return getattr(_import(module, code), name)
    except SystemExit as stop:
        raise InputError(
            f"{module} calls sys.exit({stop.code!r}) when it is imported. Put its script part, such as any parsing of "
            'arguments, under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise InputError(f"{reference} cannot be imported: {describe_error(error)}") from error


@cache
def _import(module: str, code: str) -> Any:
    folder = _locations[code]
    _imported.add(folder)
    top_names = {path.stem for path in folder.iterdir()}
    # A reused worker may hold another version of the same modules, and a notebook may hold the originals.
    namesakes = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_names}
    sys.path.insert(0, str(folder))
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(module)
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(folder))
        for name, namesake in namesakes.items():
            if (path := getattr(namesake, "__file__", None)) and not _within_copy(path):
                sys.modules[name] = namesake


def describe_error(error: BaseException) -> str:
    """Returns an error as one message, with the last line of a user's code that it passed through."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if name := _within_copy(frame.filename):
            return f"{text} ({name}, line {frame.lineno})"
    return text


def _within_copy(path: str) -> Path | None:
    """Returns a file's path within the copy of a user's source that holds it, or None if no copy does."""
    return next((Path(path).relative_to(folder) for folder in _imported if Path(path).is_relative_to(folder)), None)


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
    has_constructor = inspect.getattr_static(make, "__init__").__qualname__ != "Module.__init__"
    arguments = {name: usual[name] for name in asked_for(make, usual, usual if has_constructor else ())}
    arguments |= {name: value for name, value in further.items() if requires(make, name) and name not in options}
    return make(**arguments, **options)


def requires(function: Callable[..., Any], name: str) -> bool:
    """Says whether a function has a parameter of this name, with no default."""
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty
