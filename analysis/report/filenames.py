"""The names of a report's files. Light to import: a run checks them before it trains."""

FIGURES = (
    "figure2",
    "shares",
    "cost",
    "seeds",
    "differences",
    "effects",
    "confusion",
    "spectra",
    "heat_map",
    "budget",
    "train_loss",
    "validation_accuracy",
    "critic_loss",
    "extractor_loss",
    "terms",
)
FIGURE_FILES = {
    f"{name if name == 'figure2' else f'figures/{name}'}.{suffix}": (name, suffix)
    for name in FIGURES
    for suffix in ("png", "pdf")
}
RESOLVED_STUDY, DEVICE_TABLE = "resolved.yaml", "table-devices.tex"
REPORT_FILES = (
    *(RESOLVED_STUDY, DEVICE_TABLE),
    *("results.csv", "tests.csv", "report.html", "table.md", "table.csv", "table.tex", "search.csv", "winner.yaml"),
    *FIGURE_FILES,
)
