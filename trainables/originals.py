"""Tells workers which of the user's own files the store's code was copied from, through a run's marker folder."""

from pathlib import Path

from pydantic import TypeAdapter

from asc.originals import Originals
from asc.usercode import known_originals, note_originals

FILE = "originals.json"


def send_originals(marker: Path) -> None:
    (marker / FILE).write_bytes(TypeAdapter(Originals).dump_json(known_originals()))


def receive_originals(marker: Path) -> None:
    if (marker / FILE).exists():
        note_originals(TypeAdapter(Originals).validate_json((marker / FILE).read_bytes()))
