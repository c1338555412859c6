"""The usual names of a list's columns, and what its columns say of a published split."""

from collections.abc import Collection
from pathlib import Path

from asc.data.formats.tables import column_name
from asc.errors import InputError
from asc.settings import ColumnSettings

Columns = dict[str, list[str]]
# These cover DCASE, CAS, Hugging Face's audiofolder, ESC-50 and UrbanSound8K. The first that a list has counts.
USUAL_NAMES = {
    "path": ("path", "filename", "file_name", "slice_file_name", "filepath", "file_path", "file", "audio_path"),
    "label": ("label", "scene_label", "scene", "category", "class", "class_name"),
    "device": ("device", "source_label", "recording_device"),
    "split": ("split", "subset", "set", "partition"),
    "fold": ("fold",),
    "group": ("group", "identifier", "src_file", "fsid"),
    "city": ("city", "location"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}
USUAL = ColumnSettings()


def name_of(role: str, names: Collection[str], settings: ColumnSettings = USUAL) -> str | None:
    """Returns the one of a header's names that has this role."""
    given = column_name(getattr(settings, f"{role}_column"))
    candidates = USUAL_NAMES[role] if given == "auto" else () if given == "none" else (given,)
    taken = {column_name(name) for other, name in settings if other != f"{role}_column"}
    return next((name for name in candidates if name in names and (name == given or name not in taken)), None)


def by_role(path: Path, columns: Columns, settings: ColumnSettings = USUAL) -> Columns:
    """Returns the columns that have a role, by that role."""
    names = {role: name_of(role, columns, settings) for role in USUAL_NAMES}
    for role in USUAL_NAMES:
        if (given := getattr(settings, f"{role}_column")) not in ("auto", "none") and not names[role]:
            raise InputError(f"data.{role}_column: {path} has no column {given!r}. It has: {', '.join(columns)}.")
    # A column `set` may mean anything.
    if (name := names["split"]) and name not in ("split", column_name(settings.split_column)):
        names["split"] = name if {cell.casefold() for cell in columns[name]} & SPLITS.keys() else None
    return {role: columns[name] for role, name in names.items() if name}


def published_sides(path: Path, lines: list[int], roles: Columns) -> list[tuple[str | None, int | None]]:
    """Returns each row's side, or else its fold. Folds are counted from 1, in the order of their names."""
    if any(splits := roles.get("split", [])):
        for line, split in zip(lines, splits, strict=True):
            if split.casefold() not in SPLITS:
                raise InputError(f"{path}, line {line}: the split {split!r} is not train, validation or test.")
        return [(SPLITS[split.casefold()], None) for split in splits]
    folds = [fold.casefold().removesuffix(".0") for fold in roles.get("fold", [])]
    if any(folds) and not all(folds):
        raise InputError(
            f"{path}, line {lines[folds.index('')]}: the fold is empty. Fill it in, or set data.fold_column to none."
        )
    number = {fold: place for place, fold in enumerate(sorted(set(folds), key=lambda fold: (len(fold), fold)), 1)}
    return [(None, number[fold]) for fold in folds] if len(number) > 1 else [(None, None)] * len(lines)


def split_level(folders: Collection[tuple[str, ...]]) -> int | None:
    """Returns the depth at which folders are named for the sides of a split, as `train` and `test` are."""
    for level in range(max(map(len, folders), default=0)):
        names = {folder[level] for folder in folders if len(folder) > level}
        sides = {SPLITS.get(name.casefold()) for name in names}
        if "train" in sides and None not in sides:
            return level
        if {"train", "test"} <= sides:
            raise InputError(
                "These folders lie beside those of a split, and belong to no side of it. Move them, or give a "
                "manifest with a split column:",
                sorted(name for name in names if name.casefold() not in SPLITS),
            )
    return None
