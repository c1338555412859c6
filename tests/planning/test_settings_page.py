"""`docs/settings.md` is made from the settings' own descriptions.

Write it again with `python tests/planning/test_settings_page.py`.
"""

import ast
import inspect
import itertools
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

from asc.schema import Settings, UsualRange
from sweeps.config.header import Header
from sweeps.config.search_space import SearchSettings
from sweeps.config.validation import setting_names, value_text
from sweeps.config.vocabulary import Vocabulary
from sweeps.recipes.registry import RECIPES

DOCS = Path(__file__).parents[2] / "docs"
HEAD = """# Settings

These are the settings of a cell, and any of them can be an axis. Those of the whole study are in
[studies.md](studies.md#settings-of-the-study). A setting with a name under *Of* counts only in the cells that use that
method, network or augmentation.
"""


def description(model, name):
    for owner in itertools.takewhile(lambda owner: owner is not Settings, model.__mro__):
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(field, ast.AnnAssign) and field.target.id == name and isinstance(after, ast.Expr):
                return " ".join(after.value.value.split())
    raise AssertionError(f"{model.__name__}.{name} has no description")


def described(model, name):
    """Returns a setting's default and its meaning, with the words that it takes."""
    field = model.model_fields[name]
    words = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    usual = model.annotated_with(UsualRange).get(name)
    tuned = (
        f" Its usual range is {usual.low:g} to {usual.high:g}{', logarithmic' if usual.log else ''}." if usual else ""
    )
    return field.get_default(call_default_factory=True), description(model, name) + one_of(words) + tuned


def one_of(words, end="."):
    return f" One of {', '.join(f'`{word}`' for word in words)}{end}" if words else ""


def rows(recipe):
    """Yields each setting's name, default, owners and meaning."""
    for slot in recipe.slots:
        words = (
            one_of(slot.names, ", or [your own](extending.md).")
            if slot.registry.bundled
            else " It is [your own](extending.md)."
        )
        yield slot.setting, slot.default, "", slot.description + words
    for name in setting_names(recipe):
        section, _, field = name.rpartition(".")
        default, meaning = described(recipe.model_fields[section].annotation if section else recipe, field)
        yield name, default, "", meaning
    for name, plugins in Vocabulary(recipe).owners.items():
        alike = defaultdict(list)
        for owner, plugin in plugins.items():
            default, meaning = described(plugin, name.partition(".")[2])
            alike[value_text(default), meaning].append(owner.removeprefix("augment."))
        for (default, meaning), owners in alike.items():
            yield name, default, ", ".join(owners), meaning


def page():
    tables = {
        name: {
            (setting, value_text(recipe.defaults.get(setting, default)), owners, meaning)
            for setting, default, owners, meaning in rows(recipe)
        }
        for name, recipe in RECIPES.items()
    }
    parts = defaultdict(set)
    for row in set.union(*tables.values()):
        parts[tuple(name for name, table in tables.items() if row in table)].add(row)
    lines = [HEAD]
    for recipes, table in sorted(parts.items(), key=lambda part: (-len(part[0]), part[0])):
        title = "Every recipe" if len(recipes) == len(RECIPES) else f"The {' and the '.join(recipes)} recipe"
        lines += [f"## {title}\n", "| Setting | Default | Of | Meaning |", "| --- | --- | --- | --- |"]
        for setting, default, owners, meaning in sorted(table, key=lambda row: ("." in row[0], row)):
            default = f"{float(default):.3g}" if len(default) > 12 and default[0].isdigit() else default
            lines.append(f"| `{setting}` | `{default}` | {owners} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def test_the_page_of_settings_is_up_to_date():
    assert (DOCS / "settings.md").read_text() == page()


def test_the_manual_names_every_setting_of_a_study_and_of_a_search():
    studies, search = ((DOCS / name).read_text() for name in ("studies.md", "search.md"))
    assert [name for name in setting_names(Header) if f"{name.rpartition('.')[2]}`" not in studies] == []
    assert [name for name in setting_names(SearchSettings) if f"`search.{name}`" not in search] == []


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(page())
