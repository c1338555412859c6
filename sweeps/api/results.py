"""The calls that read results: a study's folder, a CSV file or a DataFrame."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.api.arguments import optional_path
from sweeps.environment import environment_restored
from sweeps.printing import outcomes
from sweeps.progress import Display

if TYPE_CHECKING:
    import pandas as pd

    from sweeps.commands.report import Source
    from sweeps.commands.stored_study import StoredStudy

type Results = str | Path | pd.DataFrame


@environment_restored()
def open_study(folder: str | Path) -> "StoredStudy":
    """Opens a study's folder, for its results, tests, curves, predictions, embeddings and networks."""
    from sweeps.commands.stored_study import StoredStudy

    return StoredStudy(Path(folder).expanduser())


@environment_restored()
def report(
    source: Results,
    *,
    to: str | Path | None = None,
    value: str | None = None,
    seed: str | None = None,
    by: str | Sequence[str] = (),
    n: int | None = None,
    domain: str | None = None,
    baseline: str | None = None,
    unpaired: bool = False,
    lower_is_better: bool = False,
    uncorrected: bool = False,
    margin: float | None = None,
    gain: float | None = None,
    show: bool = False,
) -> Path:
    """Writes tables, tests, figures and `report.html`, and returns their folder. The options are those of `compare`."""
    from sweeps.commands.report import Request, write_report

    request = Request(value, seed, by, n, domain, baseline, unpaired, lower_is_better, uncorrected, margin, gain)
    reported = write_report(_source(source), optional_path(to), request, Display())
    if show:
        outcomes.show_report(reported.table, reported.folder)
    return reported.folder


@environment_restored()
def compare(
    *sources: Results,
    value: str | None = None,
    seed: str | None = None,
    by: str | Sequence[str] = (),
    n: int | None = None,
    domain: str | None = None,
    baseline: str | None = None,
    unpaired: bool = False,
    lower_is_better: bool = False,
    uncorrected: bool = False,
    margin: float | None = None,
    gain: float | None = None,
    show: bool = False,
) -> dict[str, Any]:
    """Tests the cells of one source, or of two against each other. It returns what `compare --json` prints.

    Args:
        value: The column of the score. By default it is the study's metric, or `accuracy`.
        seed: The column that pairs the runs. By default it is `seed`.
        by: The columns or axes that tell the methods apart. The other axes are averaged over.
        n: The number of runs behind each published mean.
        domain: The test clips: `source`, `target` or a device. By default they are the targets'.
        baseline: The label of the cell that all others are tested against.
        unpaired: Whether the runs are unrelated, which calls for Welch's test.
        lower_is_better: Whether the score is an error or a loss.
        uncorrected: Whether every cell that a plain test cannot tell from the best is bold, as in the paper.
        margin: If it is given, equivalence within this many points is tested too.
        gain: If it is given, the seeds that would detect this gain are counted.
    """
    from analysis.report.outputs import as_json
    from sweeps.commands.report import Request, analyse

    request = Request(value, seed, by, n, domain, baseline, unpaired, lower_is_better, uncorrected, margin, gain)
    analysis = analyse(list(map(_source, sources)), request)
    if show:
        outcomes.show_comparison(analysis)
    return as_json(analysis)


def _source(given: Results) -> "Source":
    import pandas as pd

    return given if isinstance(given, pd.DataFrame) else Path(given).expanduser()
