"""A study on TAU Urban Acoustic Scenes 2022 Mobile, beside the published figures of DCASE's Task 1 baselines."""

from collections.abc import Iterator

from analysis.analyse import Analysis
from analysis.results.evidence import EvaluationSet
from analysis.tables.table import Table
from analysis.wording import mean_and_sd, number

TEST_CLIPS, CLASSES = 29_680, 10
DEVICES = ["a", "b", "c", "s1", "s2", "s3", "s4", "s5", "s6"]
# The macro accuracy over five runs, by data.fraction and finetune.per_device.
PUBLISHED = {
    ("0.05", "false"): {"2024": (42.40, 0.42)},
    ("0.1", "false"): {"2024": (45.29, 1.01)},
    ("0.25", "false"): {"2024": (50.29, 0.87), "2025, general": (50.72, 0.47)},
    ("0.25", "true"): {"2025, per device": (51.89, 0.05)},
    ("0.5", "false"): {"2024": (53.19, 0.68)},
    ("1", "false"): {"2024": (56.99, 1.11)},
}


def baseline_tables(analysis: Analysis) -> Iterator[tuple[str, Table]]:
    """Yields nothing unless the study is on the task's test set, and has one of its shares."""
    cells = analysis.evidence.cells if analysis.evidence and analysis.measure == "macro accuracy" else {}
    rows = []
    for place, cell in cells.items():
        arm, setup = (
            analysis.arms[place],
            (cell.settings.get("data.fraction", ""), cell.settings.get("finetune.per_device", "")),
        )
        for year, (mean, deviation) in PUBLISHED.get(setup, {}).items() if _is_tau_2022(cell.test_set) else ():
            gap = number(arm.values.mean() - mean, 2, signed=True)
            rows.append([arm.label, year, mean_and_sd(arm, 2), f"{mean:.2f} ({deviation:.2f})", gap])
    caption = (
        "Macro accuracy in percent. Published: the organisers' baseline for the same share, over 5 runs. Those are not "
        "results of this study. Without the official lists, this study's shares hold other clips than theirs."
    )
    if rows:
        yield (
            "Each cell beside the official baseline",
            Table(["Cell", "Baseline", "This study", "Published", "Gap"], rows, caption, 2),
        )


def _is_tau_2022(test_set: EvaluationSet) -> bool:
    return (len(test_set.labels), len(test_set.classes), test_set.pools.get("all")) == (TEST_CLIPS, CLASSES, DEVICES)
