"""The calls that check or download a corpus."""

from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.api.arguments import optional_path
from sweeps.config.python_values import Overrides, override_texts
from sweeps.environment import environment_restored
from sweeps.printing import outcomes
from sweeps.progress import Display

if TYPE_CHECKING:
    from sweeps.commands.check_data import DataReport


@environment_restored()
def check_data(
    data: str | Path,
    *,
    overrides: Overrides = (),
    quick: bool = False,
    write: str | Path | None = None,
    show: bool = False,
) -> "DataReport":
    """Validates a corpus, and returns its splits. `write` names a new file for the split as a manifest."""
    from sweeps.commands.check_data import check_corpus

    report = check_corpus(Path(data).expanduser(), override_texts(overrides), quick, optional_path(write), Display())
    if show:
        outcomes.show_data(report)
    return report


@environment_restored()
def fetch_data(
    name: str, *, to: str | Path = "data", archives: str | Path | None = None, mirror: str | None = None
) -> Path:
    """Downloads and unpacks a public corpus, and returns its folder."""
    from asc.data.download.fetching import fetch
    from asc.data.download.releases import find_release

    release, display = find_release(name), Display()
    folder = Path(to).expanduser() / name.casefold()
    fetch(
        release,
        folder,
        optional_path(archives) or folder / "archives",
        mirror,
        display.say,
        display.console.is_terminal,
    )
    return folder
