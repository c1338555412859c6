"""Methods, networks, augmentations, normalisations and selection rules are all plug-ins.

A plug-in is a class of settings that lies beside its code, and that answers the program's questions about itself. A
registry finds the class by name. A user's `module:Class` is found in the same way, and has the same powers.
"""

import json
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, ClassVar

from pydantic import Field, create_model

from asc.errors import InputError
from asc.schema import Options, Settings, folded, is_reference
from asc.usercode import file_references, load_class, with_local_paths

Values = dict[str, Any]
"""A plug-in's settings as JSON, in which a user's file is named by its content."""


class Plugin(Settings):
    """The settings of one method, network, augmentation, normalisation or selection rule."""

    section: ClassVar[str]
    """A study names each of the settings as `section.name`."""
    version: ClassVar[int] = 1
    """Raise it with any change that alters the plug-in's numbers, so that its stored stages are not reused."""


class Wrapper(Plugin):
    """Makes a plug-in of a user's plain `nn.Module`."""

    wrapped: ClassVar[Callable[..., Any]]
    options: Options = Field(default_factory=dict)
    """The keyword arguments of your own `nn.Module`."""

    @classmethod
    def around(cls, module_class: Callable[..., Any]) -> type[Any]:
        """Returns a new plug-in class for this module class."""
        wrapper = create_model(module_class.__name__, __base__=cls)
        wrapper.wrapped = staticmethod(module_class)
        return wrapper


@dataclass(frozen=True, eq=False)
class Registry[Kind: Plugin]:
    """The plug-ins of one kind. Each class is given as `module:Class`, and is imported only when it is needed."""

    package: str
    """The modules below are within this package."""
    base: str
    bundled: Mapping[str, str]
    """Our own classes, by the name that a study uses."""
    wrapper: str | None = None
    """The `Wrapper` that takes a user's plain `nn.Module`, if this kind has one."""

    def spelled(self, name: str) -> str | None:
        """Returns a bundled name as the registry spells it, or a user's `module:Class` as it is, or else None."""
        module, _, class_name = name.partition(":")
        if all(part.isidentifier() for part in (*module.split("."), class_name)):
            return name
        return {folded(known): known for known in self.bundled}.get(folded(name))

    def load(self, name: str, code: str | None = None) -> type[Kind]:
        """Returns the class of this name. `code` is the key of the source, if the class is a user's."""
        if is_reference(name):
            assert code is not None
            loaded: type[Kind] = _as_plugin(self, name, load_class(name, code))
        else:
            loaded = _resolve(f"{self.package}.{self.bundled[name]}")
        return loaded

    def resolve(self, reference: str) -> Any:
        return _resolve(f"{self.package}.{reference}")

    def __iter__(self) -> Iterator[tuple[str, type[Kind]]]:
        return ((name, self.load(name)) for name in self.bundled)


_resolve = cache(pkgutil.resolve_name)


@cache
def _as_plugin(registry: Registry[Any], name: str, found: Any) -> Any:
    """Returns a user's class if it is a plug-in of this kind, or else a wrapper around it."""
    base = registry.resolve(registry.base)
    is_class = isinstance(found, type)
    if is_class and issubclass(found, base):
        return found
    if registry.wrapper and callable(found) and not (is_class and issubclass(found, Plugin)):
        return registry.resolve(registry.wrapper).around(found)
    or_module = ", or of nn.Module" if registry.wrapper else ""
    raise InputError(f"{name} should be a subclass of {base.__module__}.{base.__name__}{or_module}.")


@dataclass(frozen=True)
class Choice[Kind: Plugin]:
    """One plug-in with its settings, as a cell or a stage has chosen it."""

    registry: Registry[Kind]
    name: str
    values: Values = field(default_factory=dict)
    """It may hold other plug-ins' settings too, if they share a section."""
    code: str | None = None
    """The key of the class's source, if the class is a user's."""

    @property
    def plugin_class(self) -> type[Kind]:
        return self.registry.load(self.name, self.code)

    @property
    def plugin(self) -> Kind:
        plugin: Kind = _instance(self.plugin_class, json.dumps(with_local_paths(self.values)))
        return plugin

    @property
    def files(self) -> list[str]:
        """The references to the user's files that its settings hold."""
        return list(file_references(self.values))


@lru_cache(maxsize=4_096)
def _instance(plugin_class: type[Plugin], values: str) -> Any:
    return plugin_class.from_record(json.loads(values))
