"""Reads a study's YAML and its overrides into settings by dotted name. Values stay text until validated."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from asc.data.formats.tables import read_text
from asc.errors import InputError
from sweeps.config.python_values import as_text

BUNDLED = Path(__file__).parents[1] / "studies"
MAX_BYTES = 1_000_000
MAX_DEPTH = 8
MAX_VALUES = 100_000
MERGE = "<<"
# Their content is not made of further settings.
WHOLE_VALUES = ("baseline", "comparisons")
StudySource = str | Path | Mapping[str, Any]
"""A YAML file, the name of a bundled study, or a dict with what such a file would hold."""


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.yaml"))


class StudyText(NamedTuple):
    """A study as the user gave it."""

    text: str
    origin: str
    """What messages call it."""
    default_name: str
    folder: Path
    """The files that it names are first looked for here."""


def read_study_text(study: StudySource) -> StudyText:
    if isinstance(study, Mapping):
        return StudyText(as_text(study), "The study's dict", "study", Path.cwd())
    path = Path(study).expanduser()
    if not path.is_file():
        if str(study) not in bundled_names():
            raise InputError(f"{str(study)!r} is neither a file nor a bundled study ({', '.join(bundled_names())}).")
        path = BUNDLED / f"{study}.yaml"
    return StudyText(read_text(path, MAX_BYTES), str(path), path.stem, path.parent)


def read_settings(study: StudyText, overrides: Iterable[str]) -> dict[str, Any]:
    content = _parse(study.text, study.origin)
    if not isinstance(content, dict):
        raise InputError(f"{study.origin} is not a study: it should hold lines such as `seeds: 20`.")
    settings: dict[str, Any] = {}
    for key, value in flatten(content):
        if key in settings:
            raise InputError(f"{study.origin} gives {key} twice.")
        settings[key] = value
    return {"name": study.default_name} | apply_overrides(settings, overrides)


def apply_overrides(settings: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    for override in overrides:
        name, equals, text = override.partition("=")
        if not equals or not name.strip():
            raise InputError(f"--set {override}: write it as KEY=VALUE, such as adapt.lr=1e-4.")
        section, given = name.strip().casefold(), _parse(text, f"--set {override}")
        # These are replaced whole, where any other section takes only the settings that are given.
        if (
            section == "grid"
            or section.startswith("search.space")
            or (section == "search" and not isinstance(given, dict))
        ):
            take_section(settings, section)
        for key, value in flatten({name: given}):
            # Left as an axis, the setting would ignore the override. A later one may remove the axis.
            if f"grid.{key}" in settings:
                settings[f"grid.{key}"] = [value]
            settings[key] = value
    return settings


def as_yaml(settings: dict[str, Any]) -> str:
    """Values are read as text, so text that looks like a number needs no quotes."""
    untyped = type("Untyped", (yaml.SafeDumper,), {"yaml_implicit_resolvers": {}})
    return yaml.dump(
        json.loads(json.dumps(settings), parse_int=str, parse_float=str),
        Dumper=untyped,
        sort_keys=False,
        allow_unicode=True,
    )


def take_section(settings: dict[str, Any], section: str) -> dict[str, Any]:
    """Remove a section's settings, and return them by their names within it."""
    return {
        key.removeprefix(f"{section}."): settings.pop(key) for key in list(settings) if key.startswith(f"{section}.")
    }


def flatten(mapping: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in mapping.items():
        # The names of a user's options are Python arguments, and keep their case.
        head, options, argument = re.split(r"(?i)(\.options\.|$)", prefix + name.strip(), maxsplit=1)
        key = (head + options).casefold() + argument
        if isinstance(value, dict) and value and key not in WHOLE_VALUES:
            yield from flatten(value, f"{key}.")
        else:
            yield key, value


def _parse(text: str, origin: str) -> Any:
    """YAML 1.1 would read `1e-4` as text, `010` as 8 and `no` as false, so typing is left to the schema."""
    values = 0

    def build(node: yaml.Node, depth: int) -> Any:
        nonlocal values
        # An alias repeats a long text for the price of a short one.
        values += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        if depth > MAX_DEPTH or values > MAX_VALUES:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            name, built, place = (
                build(key, depth + 1),
                build(value, depth + 1),
                f"{origin}, line {key.start_mark.line + 1}",
            )
            if not isinstance(name, str):
                raise InputError(f"{place}: a setting's name must be text, not a list or a mapping.")
            if name in mapping:
                raise InputError(f"{place}: {name} is given twice.")
            if name != MERGE:
                mapping[name] = built
                continue
            for base in built if isinstance(built, list) else [built]:
                if not isinstance(base, dict):
                    raise InputError(f"{place}: {MERGE} takes a mapping, such as *base, or a list of them.")
                # As in YAML's merge key, an earlier base wins, and the mapping's own settings win over all.
                merged |= {name: own for name, own in base.items() if name not in merged}
        return merged | mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return "" if root is None else build(root, 0)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{origin} is nested over {MAX_DEPTH} deep or holds over {MAX_VALUES:,} values.") from None
