"""The names that a study can set: its recipe's own, and those of every plug-in that it could choose."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from asc.augment.registry import AUGMENTATIONS
from asc.errors import InputError
from asc.plugins import Plugin
from asc.schema import typed
from sweeps.config.header import Header
from sweeps.config.validation import setting_names, unknown
from sweeps.recipes.base import Config
from sweeps.recipes.registry import RECIPES

OF_THE_STUDY = frozenset({*setting_names(Header), "seeds", "grid", "cells", "search"})
OPTION = re.compile(r"(\w+\.options)\.(\w+)")


def names_of(plugin: type[Plugin]) -> list[str]:
    """Returns the dotted names of a plug-in's settings."""
    return [f"{plugin.section}.{name}" for name in sorted(setting_names(plugin))]


class Vocabulary:
    def __init__(self, recipe: type[Config], users_plugins: Iterable[tuple[str, type[Plugin]]] = ()) -> None:
        self.recipe = recipe
        self.owners: dict[str, dict[str, type[Plugin]]] = defaultdict(dict)
        """For each setting of a plug-in, the plug-ins that have it, by name."""
        for owner, plugin in (*users_plugins, *_bundled(recipe)):
            for name in names_of(plugin):
                self.owners[name][owner] = plugin
        self.names = {*setting_names(recipe), *(slot.setting for slot in recipe.slots), *self.owners}

    def __contains__(self, name: str) -> bool:
        return declared_as(name) in self.names

    def require(self, name: str, where: str) -> None:
        """Refuses a name that cannot vary between cells."""
        if name in OF_THE_STUDY:
            raise InputError(f"{where}: {name} holds for the whole study and cannot be an axis.")
        if name not in self:
            raise InputError(self.unknown(name))

    def unknown(self, name: str) -> str:
        if others := [title for title, recipe in RECIPES.items() if name in Vocabulary(recipe)]:
            return f"{name} is a setting of the {' or the '.join(others)} recipe, and this study has another."
        return unknown(name, self.names | OF_THE_STUDY)

    def value_of(self, name: str, *given: Any) -> Any:
        """Returns a setting's default, or a given value, as the first plug-in that has the setting would take it."""
        if name not in self.owners:
            return typed(given[0]) if given else None
        field = next(iter(self.owners[name].values())).model_fields[name.partition(".")[2]]
        if not given:
            return None if field.is_required() else field.get_default(call_default_factory=True)
        try:
            return TypeAdapter(field.rebuild_annotation()).validate_python(given[0])
        except ValidationError:
            return typed(given[0])


def declared_as(name: str) -> str:
    """Returns the name itself, or `adapt.options` for an option such as `adapt.options.weight`."""
    return option[1] if (option := OPTION.fullmatch(name)) else name


def _bundled(recipe: type[Config]) -> Iterator[tuple[str, type[Plugin]]]:
    for slot in recipe.slots:
        yield from slot.registry
        if slot.registry.wrapper:
            yield "your own nn.Module", slot.registry.resolve(slot.registry.wrapper)
    yield from ((f"augment.{switch}", plugin) for switch, plugin in AUGMENTATIONS)
