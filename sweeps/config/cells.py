"""Turns the settings of one cell, by dotted name, into its recipe's typed settings and its plug-ins."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from asc.augment.registry import AUGMENTATIONS
from asc.errors import InputError
from asc.plugins import Choice, Plugin, Registry
from asc.schema import NamesFile, Settings, folded, is_null, is_reference
from asc.usercode import map_texts
from sweeps.config.user_files import KnownFiles, UserFiles
from sweeps.config.validation import CANNOT_RUN, require_empty_section, setting_names, validate
from sweeps.config.vocabulary import OPTION, Vocabulary, declared_as, names_of
from sweeps.recipes.base import NETWORK, Config, Plugins, Slot

Flat = dict[str, Any]
"""Settings by dotted name."""


class CellReader:
    """Reads the cells of one study."""

    def __init__(
        self,
        recipe: type[Config],
        user_files: UserFiles | KnownFiles,
        values_of: Callable[[str], Iterable[Any]] = lambda _: (),
        named_cell: Callable[[str, Mapping[str, Any]], Flat | None] = lambda *_: None,
    ) -> None:
        """`values_of` gives every value that the study has for a setting, so that its users' classes are known.

        `named_cell` gives the settings of the listed cell of a name, at the same point of the grid as another cell.
        """
        self.recipe, self.user_files, self._named_cell = recipe, user_files, named_cell
        named = [(slot, self._name(slot, value)) for slot in recipe.slots for value in values_of(slot.setting)]
        users = [(name, self._load(slot.registry, name)) for slot, name in named if is_reference(name)]
        self.vocabulary = Vocabulary(recipe, users)
        self._chosen, self._unused_value = cache(self._choose), cache(self._type_unused)

    def read(self, given: Mapping[str, Any]) -> Config:
        settings = self.recipe.defaults | self._known(given)
        names = {slot: self._name(slot, settings.pop(slot.setting, slot.default)) for slot in self.recipe.slots}
        values: Flat = {slot.setting: name for slot, name in names.items()}
        choices: dict[str, Choice[Any]] = {}
        for slot, name in names.items():
            if name != slot.off:
                choices[slot.setting], plugin_values = self.choose(slot.registry, name, settings)
                values |= plugin_values
        for switch, plugin in AUGMENTATIONS:
            setting = f"{plugin.section}.{switch}"
            choice, plugin_values = self.choose(AUGMENTATIONS, switch, settings)
            if plugin_values[setting]:
                choices[setting] = choice
            values |= plugin_values if plugin_values[setting] else {setting: plugin_values[setting]}

        recipes_own = {name: value for name, value in settings.items() if name in setting_names(self.recipe)}
        unused = {name: given[name] for name in given.keys() & settings.keys() - recipes_own.keys() - values.keys()}
        if stated := choices[NETWORK.setting].plugin_class.mel_settings:
            # The recipe's features belong together, so a network that states its own takes none of them.
            recipes_own = {
                name: value for name, value in recipes_own.items() if name in given or not name.startswith("features.")
            }
            recipes_own |= {f"features.{name}": value for name, value in stated.items()}
        unused = {name: self._unused_value(name, json.dumps(value)) for name, value in unused.items()}
        file_keys: dict[str, str] = {}
        cells = {
            name: self._other_cell(name, given) for name in self.recipe.names_cells if not is_null(given.get(name))
        }
        config = validate(self.recipe, recipes_own, plugins=Plugins(choices, values, unused, file_keys, cells))
        for section, fields in config:
            if isinstance(fields, Settings):
                file_keys |= {getattr(fields, name): key for name, key in self._file_keys(section, fields).items()}
        return config

    def choose(self, registry: Registry[Any], name: str, settings: Mapping[str, Any]) -> tuple[Choice[Any], Flat]:
        """Returns a plug-in with those of the settings that it has, and all its settings by dotted name."""
        declared = _declared(self._load(registry, name))
        given = {setting: value for setting, value in settings.items() if declared_as(setting) in declared}
        return self._chosen(registry, name, json.dumps(given))

    def value(self, config: Config, name: str) -> Any:
        """Returns the value that a cell has for a setting, even if it does not use the setting."""
        if name in setting_names(self.recipe):
            section, _, field = name.rpartition(".")
            return getattr(getattr(config, section) if section else config, field)
        for values in (config.plugins.values, config.plugins.unused):
            if name in values:
                return values[name]
        return self.vocabulary.value_of(name)

    def _other_cell(self, setting: str, given: Mapping[str, Any]) -> Config:
        if (other := self._named_cell(str(given[setting]), given)) is None:
            raise InputError(
                f"{setting} is {given[setting]!r}, and must be the name of one of a study's listed `cells`."
            )
        if not is_null(other.get(setting)):
            raise InputError(f"{setting} names {given[setting]!r}, which has a {setting} itself. Name a cell without.")
        return self.read(other)

    def _known(self, given: Mapping[str, Any]) -> Flat:
        """Returns the settings without any empty sections, and refuses a name that is not a setting."""
        names = self.vocabulary.names
        for name in (name for name in given if name not in self.vocabulary):
            if not any(known.startswith(f"{name}.") for known in names):
                raise InputError(self.vocabulary.unknown(name))
            require_empty_section(name, given[name], names)
        return {name: value for name, value in given.items() if name in self.vocabulary}

    def _name(self, slot: Slot, value: Any) -> str:
        """Returns a slot's value as its registry spells it."""
        text = "none" if is_null(value) else str(value)
        if name := slot.off if slot.off and folded(text) == slot.off else slot.registry.spelled(text):
            return name
        known = ", ".join(slot.names)
        raise InputError(
            CANNOT_RUN, [f"{slot.setting} cannot be {value!r}: it should be {known} or your own module:Class"]
        )

    def _load(self, registry: Registry[Any], name: str) -> type[Plugin]:
        plugin: type[Plugin] = registry.load(name, self.user_files.code_key(name) if is_reference(name) else None)
        return plugin

    def _choose(self, registry: Registry[Any], name: str, given_json: str) -> tuple[Choice[Any], Flat]:
        plugin, given = self._load(registry, name), json.loads(given_json)
        fields = {setting.partition(".")[2]: value for setting, value in given.items() if not OPTION.fullmatch(setting)}
        if options := {option[2]: value for setting, value in given.items() if (option := OPTION.fullmatch(setting))}:
            fields["options"] = (fields.get("options") or {}) | options
        settings = validate(plugin, fields, f"{plugin.section}.")
        values = settings.model_dump(mode="json")
        flat = {setting: values[setting.partition(".")[2]] for setting in names_of(plugin)}
        if isinstance(values.get("options"), dict):
            flat |= {f"{plugin.section}.options.{option}": value for option, value in values["options"].items()}
        if not is_reference(name):
            return Choice(registry, name, values | self._file_keys(plugin.section, settings)), flat
        return Choice(registry, name, map_texts(values, self.user_files.option), self.user_files.code_key(name)), flat

    def _file_keys(self, section: str, settings: Settings) -> dict[str, str]:
        """Returns the key of each file that these settings name, by the field that names it."""
        return {
            name: self.user_files.key_of(f"{section}.{name}", marker, text)
            for name, marker in settings.annotated_with(NamesFile).items()
            if (text := getattr(settings, name))
        }

    def _type_unused(self, name: str, value_json: str) -> Any:
        return self.vocabulary.value_of(name, json.loads(value_json))


@cache
def _declared(plugin: type[Plugin]) -> frozenset[str]:
    return frozenset(names_of(plugin))
