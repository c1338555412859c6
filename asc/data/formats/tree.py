"""Recordings in a `device/label/clip` folder tree, which may have a level of `train` and `test` folders too."""

from collections.abc import Sequence
from pathlib import Path

from asc.data.formats.columns import SPLITS, split_level
from asc.data.formats.listing import ONLY_DEVICE, NoDevices, Recording, finished, folded_name
from asc.errors import InputError


def read_tree(folder: Path, files: Sequence[Path], needs_devices: bool, keeps_split: bool) -> list[Recording]:
    """A clip directly in its device's folder is unlabelled. If no devices are needed, `label/clip` folders do too."""
    paths = [path.relative_to(folder) for path in files]
    level = split_level({path.parent.parts for path in paths})
    folders, sides = {path: list(path.parent.parts) for path in paths}, dict[Path, str]()
    if level is not None:
        for path, names in folders.items():
            sides[path] = SPLITS[names.pop(level).casefold()] if len(names) > level else "train"
    depths = set(map(len, folders.values()))
    if depths == {1} or (sides and depths == {0, 1}):
        if needs_devices:
            raise NoDevices(folder, " Adaptation needs device/label/ folders.")
        folders = {path: [ONLY_DEVICE, *names] for path, names in folders.items()}
    elif max(depths, default=0) < 2:
        raise InputError(
            f"{folder} is not a corpus: it has neither an evaluation_setup folder nor audio in device/label/ folders."
        )
    if misplaced := [str(path) for path, names in folders.items() if len(names) not in (1, 2)]:
        raise InputError(
            f"These files of {folder} lie neither in a device/label/ folder nor in a device/ folder:", misplaced
        )
    sides = sides if keeps_split and len(set(sides.values())) > 1 else {}
    recordings = [
        Recording(path.as_posix(), folded_name(device), next(iter(label), None), sides.get(path))
        for path, (device, *label) in folders.items()
    ]
    return finished(recordings, folder.resolve())
