"""DataFrames for a notebook, and a notebook's DataFrames as tables of text."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from analysis.escaping import guard
from analysis.results.scores import OPTIONAL_COLUMNS, Results
from asc.data.formats.tables import Row
from asc.schema import typed
from sweeps.config.validation import value_text

FRAME_NAME = "DataFrame"


def typed_results(results: Results) -> pd.DataFrame:
    """Returns the rows of `results.csv`, in which an axis of numbers or of truth values holds those."""
    frame = results.frame()
    return frame.assign(**{axis: _typed_axis(frame[axis]) for axis in results.design.axes})


def _typed_axis(texts: "pd.Series[str]") -> "pd.Series":
    values = {text: typed(text) for text in texts.unique() if text != "none"}
    if values and all(isinstance(value, int | float) and value_text(value) == text for text, value in values.items()):
        return texts.map(values)
    return texts


def text_rows(frame: pd.DataFrame) -> list[Row]:
    """Returns a frame as the rows of a file. A named index counts as columns, and a row's line is its position."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    header = [
        "_".join(map(str, filter(None, name))) if isinstance(name, tuple) else str(name) for name in frame.columns
    ]
    columns = [_texts(name, column) for name, (_, column) in zip(header, frame.items(), strict=True)]
    return [Row(-1, header), *(Row(place, list(cells)) for place, cells in enumerate(zip(*columns, strict=True)))]


def _texts(name: str, column: "pd.Series") -> Iterable[str]:
    # Among numbers, a missing value stands for a setting of `none`.
    is_numeric = pd.api.types.is_numeric_dtype(column) and name not in OPTIONAL_COLUMNS
    missing = "none" if is_numeric else ""
    return [missing if absent else _text(value) for value, absent in zip(column, column.isna(), strict=True)]


def _text(value: object) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return value_text(value) if isinstance(value, int | float | list | tuple) else guard(str(value).strip())
