"""The users' modules that a study names: their keys, their copies in the store, and a trial before any training."""

from pathlib import Path

from asc.digest import digest
from asc.errors import InputError
from asc.settings import is_reference
from asc.usercode import Sources, collect_sources, load_object, write_sources
from sweeps.study import Combination, Config
from trainables.store import Store


def collect_code(combinations: list[Combination], study_folder: Path) -> dict[str, Sources]:
    names = {name for one in combinations for name in (one.config.model.name, one.config.adaptation)}
    return {name: collect_sources(name, [study_folder, Path.cwd()]) for name in sorted(names) if is_reference(name)}


def store_code(code: dict[str, Sources], store: Store) -> None:
    for sources in code.values():
        if not (folder := store.code(digest(sources))).exists():
            with store.building(folder) as draft:
                write_sources(sources, draft)


def try_code(config: Config, classes: int, code: dict[str, Sources], store: Store) -> None:
    """One pass over two blank clips, so that a mistake is reported once and not by every seed."""
    folders = {name: store.code(digest(code[name])) for name in (config.model.name, config.adaptation) if name in code}
    if not folders:
        return
    import torch

    from asc.methods.joint import joint_loss
    from asc.models.building import build_network

    name = config.model.name
    try:
        model = build_network(config.model, config.features, classes, folders.get(name))
        if (name := config.adaptation) in folders:
            method = load_object(name, folders[name])(
                embedding_size=model.embedding_size, classes=classes, **config.adapt.options
            )
            x, keep = torch.zeros(2, 1, config.features.bands, config.features.frames), torch.ones(4, *model.mask_shape)
            joint_loss(method, model, x, torch.tensor([0, 1]), x, keep, torch.tensor(0.0)).backward()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} does not work: {type(error).__name__}: {error}") from error
