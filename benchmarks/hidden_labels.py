"""The semi-supervised recipe on ESC-10 with most labels hidden: its table, and how many pseudo-labels were right.

python -m benchmarks.hidden_labels ESC10_FOLDER OUT     the folder holds <class>/<fold>-<recording>-<take>.ogg
"""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from analysis.escaping import csv_text
from asc.data.synthetic import generate_corpus
from asc.settings import SyntheticSettings
from benchmarks.product import command

SEEDS = 4
# Of each class's 24 training clips and 8 validation clips.
LABELLED = {"train": 6, "validation": 4}
SETTINGS = [
    "model.width=0.25",
    "features={seconds: 5, hop: 1764}",
    "pretrain_features.seconds=1.5",
    "pretrain.epochs=10",
]


def write_manifest(esc10: Path, path: Path) -> None:
    """Folds 1 to 3 train, fold 4 validates and fold 5 is tested. No recording lies in two folds."""
    rows, seen = [["path", "label", "split", "group"]], Counter[tuple[str, str]]()
    for clip in sorted(esc10.resolve().glob("*/*.ogg"), key=lambda clip: clip.stem.split("-")[::-1]):
        fold, recording, _ = clip.stem.split("-")
        label, split = clip.parent.name, {"4": "validation", "5": "test"}.get(fold, "train")
        seen[label, split] += 1
        rows.append([str(clip), label * (seen[label, split] <= LABELLED.get(split, 8)), split, recording])
    path.write_text(csv_text(rows))


def main(esc10: Path, out: Path) -> None:
    # Pretraining on ESC-10 itself would give the hidden labels away.
    if not (generated := out / "generated").exists():
        generated.mkdir(parents=True)
        generate_corpus(generated, SyntheticSettings(classes=10))
    write_manifest(esc10, out / "esc10.csv")
    print(
        command(
            "run", "semi-supervised", out, SEEDS, SETTINGS, "--data", out / "esc10.csv", "--pretrain-data", generated
        )
    )
    tests = pd.read_csv(out / "semi-supervised" / "tests.csv").query("family.str.contains('control')")
    print(tests[["cell", "difference", "ci_low", "ci_high", "p", "p_holm"]].to_string(index=False))
    for path in sorted(out.glob("semi-supervised/pseudo_labels/*.csv")):
        guessed = pd.read_csv(path, index_col="filename")
        right = 100 * guessed.eq([Path(name).parent.name for name in guessed.index], axis=0).mean()
        print(f"{path.stem}: {right.mean():.1f}% (sd {right.std():.1f}) of {len(guessed)} pseudo-labels are right")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
