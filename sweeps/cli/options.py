"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

StudyName = Annotated[str, Argument(help="A YAML file, or a bundled study such as demo or table1.")]
Data = Annotated[Path | None, Option(help="A corpus folder or a manifest.")]
PretrainData = Annotated[Path | None, Option(help="The corpus that the semi-supervised recipe pretrains on.")]
Address = Annotated[str | None, Option(help="A Ray cluster. [default: a private local one]")]
Out = Annotated[Path, Option(help="The workspace.")]
Seeds = Annotated[int | None, Option(help="Use seeds 0 to N-1.", metavar="N")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Value = Annotated[
    str | None, Option(metavar="COLUMN", help="The score to analyse. [default: the study's, or accuracy]")
]
SeedColumn = Annotated[str | None, Option(metavar="COLUMN", help="The seed that pairs the runs. [default: seed]")]
By = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help="What tells the methods apart. Other axes are averaged over.")
]
Runs = Annotated[int | None, Option("--n", min=2, help="Runs behind each published mean.")]
Domain = Annotated[str | None, Option(help="The test domain: source, target or a device. [default: target]")]
Baseline = Annotated[str | None, Option(metavar="CELL", help="The cell that all others are tested against.")]
Unpaired = Annotated[bool, Option("--unpaired", help="The runs are unrelated: use Welch's test.")]
Lower = Annotated[bool, Option("--lower-is-better", help="The score is an error or a loss.")]
Uncorrected = Annotated[bool, Option("--uncorrected", help="Choose bold cells as the paper does.")]
Margin = Annotated[float | None, Option(help="Also test equivalence within this many points.")]
Gain = Annotated[float | None, Option(help="Give the seeds needed to detect this gain.")]
Device = Annotated[str | None, Option(help="The recorder, if the model knows it.")]
Calibrate = Annotated[Path | None, Option(help="A folder of unlabelled audio from a new recorder.")]
