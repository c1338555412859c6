"""Joins the files of a continuous recording, from the times at which they start."""

import itertools
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from asc.errors import InputError

# CAS 2023 cuts a recording into files of ten minutes.
LONGEST_GAP_SECONDS = 11 * 60
DAY_SECONDS = 86_400
# A spreadsheet's count of days, or a Unix time in seconds.
NUMBER = re.compile(r"(\d{1,6}|\d{10})([.,]\d+)?")
MOST_DAYS = 1_000_000
Starts = dict[str, float]
"""Maps each time, as the list writes it, to seconds."""


def recording_groups(path: Path, lines: Sequence[int], cities: Sequence[str], times: Sequence[str]) -> list[str]:
    """Names each row's recording: the files of its city that follow one another. A row without a time has none."""
    line_of: dict[str, int] = {}
    for line, time in zip(lines, times, strict=True):
        if time:
            line_of.setdefault(time, line)
    _require_one_spelling(path, line_of)
    groupings = [_chained(cities, times, starts) for starts in _readings(path, line_of)]
    if not groupings or any(grouping != groupings[0] for grouping in groupings):
        raise InputError(
            f"{path}: record_time does not show which number is the day and which the month, and that decides which "
            "files are one recording. Write the times as 2023-06-18 18:44:34."
        )
    return groupings[0]


def _require_one_spelling(path: Path, line_of: dict[str, int]) -> None:
    line_of_form: dict[str, int] = {}
    for time, line in line_of.items():
        form = "0" if NUMBER.fullmatch(time) else re.sub(r"[^\W\d]+", "a", re.sub(r"\d{1,2}", "0", time))
        line_of_form.setdefault(form, line)
    if len(line_of_form) > 1:
        first, second, *_ = line_of_form.values()
        raise InputError(
            f"{path}: record_time is written one way on line {first} and another on line {second}, so clips of one "
            "recording could be taken for two. Write all times alike."
        )


def _readings(path: Path, line_of: dict[str, int]) -> Iterator[Starts]:
    """Yields each reading that fits every row: with the year, the month or the day as a date's first number."""
    if all(NUMBER.fullmatch(time) for time in line_of):
        numbers = {time: float(time.replace(",", ".")) for time in line_of}
        yield {time: round(number * DAY_SECONDS if number < MOST_DAYS else number) for time, number in numbers.items()}
        return
    for first in ("year", "month", "day"):
        moments = {time: _parse(path, line, time, first) for time, line in line_of.items()}
        if all(_begins_with(time, getattr(moment, first)) for time, moment in moments.items()):
            yield {time: moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for time, moment in moments.items()}


def _parse(path: Path, line: int, time: str, first: str) -> datetime:
    from dateutil import parser

    try:
        spaced = re.sub("[年月]", "-", time).replace("日", " ").replace("_", " ")
        return parser.parse(
            spaced, default=datetime(2000, 1, 1, tzinfo=UTC), dayfirst=first == "day", yearfirst=first == "year"
        )
    except (ValueError, OverflowError):
        raise InputError(
            f"{path}, line {line}: record_time {time!r} is not a date and time. Write it as 2023-06-18 18:44:34."
        ) from None


def _begins_with(time: str, number: int) -> bool:
    """The parser swaps day and month where it must, and a reading may not do that from row to row."""
    leading = re.search(r"\d{4}|\d{1,2}", time)
    return leading is not None and int(leading[0]) in (number, number % 100)


def _chained(cities: Sequence[str], times: Sequence[str], starts: Starts) -> list[str]:
    files = sorted({(city, starts[time], time) for city, time in zip(cities, times, strict=True) if time})
    first_of = {(city, time): (city, time) for city, _, time in files}
    for (city, start, time), (next_city, next_start, next_time) in itertools.pairwise(files):
        if next_city == city and next_start - start <= LONGEST_GAP_SECONDS:
            first_of[city, next_time] = first_of[city, time]
    return [" ".join(first_of[city, time]) if time else "" for city, time in zip(cities, times, strict=True)]
