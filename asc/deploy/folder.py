"""An exported model: JSON, safetensors and checksums. Nothing in it is a pickle."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError

from asc.digest import file_digest
from asc.errors import InputError
from asc.features.correction import Correction
from asc.normalization.treatment import Treatment
from asc.plugins import Values
from asc.settings import FeatureSettings

FORMAT = 1
CARD, CHECKSUMS = "model.json", "SHA256SUMS"
CODE, EXTRAS = "code", "extras"
"""The first folder holds the source of a user's network. The second holds their other code and files, by key."""


class DeviceMoments(BaseModel):
    """The mean and the variance of each band, over all frames of a device's training clips."""

    clips: int
    mean: list[float]
    variance: list[float]


class Versioned(BaseModel):
    format: int = FORMAT


class ModelCard(Versioned):
    classes: list[str]
    features: Annotated[FeatureSettings, BeforeValidator(lambda given: FeatureSettings.from_record(dict(given)))]
    model: Values
    treatment: Annotated[Treatment, BeforeValidator(lambda given: Treatment.from_record(dict(given)))]
    source: str
    moments: dict[str, DeviceMoments]
    unseen: list[str]
    """The study's other devices, which have no moments of their own."""
    correction: Correction | None = None
    seeds: list[int]
    provenance: dict[str, Any]


def weights_name(seed: int) -> str:
    return f"seed-{seed}.safetensors"


def seal(card: ModelCard, folder: Path) -> None:
    """Adds the card to a folder that holds the weights, and lists every file as `sha256sum` does."""
    (folder / CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")
    lines = [
        f"{file_digest(path)}  {path.relative_to(folder).as_posix()}\n"
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    ]
    (folder / CHECKSUMS).write_text("".join(lines), encoding="utf-8")


def open_model(folder: Path) -> ModelCard:
    if not (folder / CARD).is_file() or not (folder / CHECKSUMS).is_file():
        raise InputError(
            f"{folder} is not an exported model: it needs {CARD} and {CHECKSUMS}. Make one with `scenesweep export`."
        )
    lines = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    listed = {name: checksum for checksum, _, name in (line.partition("  ") for line in lines)}

    def verify(names: list[str]) -> None:
        if altered := [
            name for name in names if not (folder / name).is_file() or listed.get(name) != file_digest(folder / name)
        ]:
            raise InputError(
                f"{folder} was altered after its export. Export it again. These files are changed or missing:", altered
            )

    verify([CARD])
    try:
        if (found := Versioned.model_validate_json((folder / CARD).read_bytes()).format) > FORMAT:
            raise InputError(f"{folder} has format {found}, and this scenesweep reads up to {FORMAT}. Upgrade it.")
        card = ModelCard.model_validate_json((folder / CARD).read_bytes())
    except ValidationError as error:
        raise InputError(f"{folder / CARD} is not a model's description: {error}") from None
    present = {
        path.relative_to(folder).as_posix() for part in (CODE, EXTRAS) for path in folder.glob(f"{part}/**/*.py*")
    }
    expected = {name for name in listed if name.startswith((f"{CODE}/", f"{EXTRAS}/"))}
    verify([*map(weights_name, card.seeds), *sorted(present | expected)])
    return card
