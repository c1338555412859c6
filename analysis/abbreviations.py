"""What the short names in a table stand for."""

import re
from collections.abc import Iterable

MEANINGS = {
    "MN": "mean normalisation",
    "MVN": "mean and variance normalisation",
    "MM": "mean matching",
    "MVM": "mean and variance matching",
    "MNVM": "mean normalisation with variance matching",
    "SC": "spectrum correction",
    "ResNorm": "residual normalisation",
    "RFN": "relaxed frequency-wise normalisation",
    "ADA": "adversarial domain adaptation",
    "CADA": "conditional adversarial domain adaptation",
    "DANN": "domain-adversarial neural network",
    "CORAL": "correlation alignment",
    "MMD": "maximum mean discrepancy",
    "MCC": "minimum class confusion",
    "AdaBN": "adaptive batch normalisation",
    "TENT": "test-time entropy minimisation",
    "independent": "the target devices share their statistics",
    "dependent": "each target device has its own statistics",
    "1-acc": "after fine-tuning on the labelled clips",
    "2-acc": "after training on the unlabelled clips too",
    "MACs": "multiply-accumulates for one clip",
}


def defined(texts: Iterable[str]) -> str:
    """Returns a sentence that defines each abbreviation in these texts. It is empty if they have none."""
    joined = " ".join(texts)
    used = [f"{name}: {meaning}" for name, meaning in MEANINGS.items() if re.search(rf"(?<!\w){name}(?!\w)", joined)]
    return "; ".join(used) + "." if used else ""
