"""Parsing of one cell's text as a day, week, month, quarter or year."""

import re
from collections import defaultdict
from datetime import date, timedelta
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from tourcast_dagster.tabular.keywords import UNITS, fold_text

FIRST_YEAR, LAST_YEAR = 1800, 2200
YEAR = r"(?:18|19|20|21)\d\d"
# Polars uses this pattern too.
TIME_OF_DAY = (
    r"(?i)[T\s,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?\s*(?:z|[a-z]{3,4})?\s*(?:[+-]\d\d:?(?:\d\d)?)?$"
)

_ENGLISH_NAMES = "january february march april may june july august september october november december"
_ENGLISH = {name[:size]: month for month, name in enumerate(_ENGLISH_NAMES.split(), 1) for size in (3, 4, 9)}
MONTH_ABBREVIATIONS = [name[:3].title() for name in _ENGLISH_NAMES.split()]
_LANGUAGES = "de de_AT fr es it pt nl sv da nb fi pl cs sk sl hu ro el ru tr"
_MARKERS = {word: unit for unit in ("quarter", "month", "week") for word in UNITS[unit] - {"mon"}} | {
    **dict.fromkeys(("q", "t", "k", "kv", "trim"), "quarter"),
    **dict.fromkeys(("m", "월"), "month"),
    **dict.fromkeys(("w", "cw", "u", "v"), "week"),
}
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
# Ordinal suffixes, flags such as `p` for provisional, and other tokens that do not affect the date.
_IGNORED_TOKENS = {
    *"st nd rd th er e eme o de del of to p r f x prov provisional prel est rev 年 年第 第 日 년 일".split(),  # noqa: SIM905
    *("preliminary", "estimate", "estimated", "revised", "final", "actual", "vorlaufig", "provisoire"),
    *(day[:size] for day in _WEEKDAYS.split() for size in (3, 9)),
}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}


class ParsedPeriod(NamedTuple):
    """A period's first day under each field order. None if the text is invalid in that order."""

    unit: str
    dmy: date | None
    mdy: date | None
    ymd: date | None


def parse_period(text: str, unit: str | None = None, localized: bool = True) -> ParsedPeriod | None:
    """Parse any common date format. `unit`, from the heading, decides whether `2019-04` is a quarter or April."""
    text = re.sub(r"(?<=\S)\s*(\(\d\)|\[\w+\])$|\*+$", "", re.sub(TIME_OF_DAY, "", fold_text(text))).strip()
    if len(text) > 50 or "%" in text:
        return None
    # Publishers' codes of years and half-years, such as `2021JJ00` and `2021-S1`, and of days: `2021M01D31`.
    if longer := re.fullmatch(rf"({YEAR})[ -]?(?:jj00|(?:hj|h|s)0?[12]|a1?)", text):
        return _parse_number(longer[1], None)
    text = re.sub(r"^(\d{4})m(\d\d)d(\d\d)$", r"\1-\2-\3", text)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return _parse_number(text, unit)
    tokens = [token for token in re.findall(r"[0-9]+|[^\W\d_]+", text) if token not in _IGNORED_TOKENS]
    if len(tokens) == 1 and tokens[0].isascii() and len(tokens[0]) in (6, 8) and tokens[0].isdigit():
        return _parse_number(tokens[0], unit)
    if marked := [token for token in tokens if token in _MARKERS]:
        return _parse_marked([_ROMAN.get(token, token) for token in tokens], marked[0])
    shape, numbers = "", []
    for token in tokens:
        if re.fullmatch(r"[0-9]{1,2}|[0-9]{4}", token):
            shape, number = shape + ("Y" if len(token) == 4 else "n"), int(token)
        else:
            shape, number = shape + "M", _ENGLISH.get(token) or (localized and _load_localized_months().get(token)) or 0
            if not number:
                return None
        numbers.append(number)
    # `01 - Jan` is January, numbered so that it sorts.
    repeats_month = shape in ("nM", "YnM") and numbers[-1] == numbers[-2]
    if repeats_month and re.search(r"\d( -|[.)_])", text[-len(tokens[-1]) - 5 :]):
        shape, numbers = shape.replace("n", ""), numbers[:-1]
    if len(shape) == 2 and "Y" not in shape and not _has_short_year(shape, text):
        return None
    return _parse_shape(shape, numbers, unit)


def is_part_of_year(text: str, localized: bool = True) -> bool:
    """Whether the text names a month, quarter or week and no year, as `Jan` and `Q1` do."""
    period = parse_period(f"2004 {text}", localized=localized)
    return period is not None and period.unit not in ("day", "year") and any(map(str.isalpha, text))


def is_date_like(text: str | None, digits: bool = True) -> bool:
    """Whether `text` resembles a date, valid or not. With `digits=False`, a month name alone also counts."""
    tokens = re.findall(r"[^\W\d_]{3,}", fold_text(text or ""))
    is_dated = bool(re.search(r"\d\d", text or "")) or (bool(tokens) and not digits)
    return is_dated and all(get_close_matches(word, _ENGLISH, 1, 0.66 if len(word) == 3 else 0.8) for word in tokens)


def _has_short_year(shape: str, text: str) -> bool:
    return bool(re.fullmatch(r"\d\d?[-/]\d\d", text) if shape == "nn" else re.search(r"\d\d", text))


def _parse_shape(shape: str, numbers: list[int], unit: str | None) -> ParsedPeriod | None:
    # A range of days is represented by its first day.
    if len(shape) == 6 and shape[:3] == shape[3:]:
        shape = shape[:3]
    a, b, c = [*numbers, 0, 0, 0][:3]
    year_a, year_b, year_c = map(_expand_year, (a, b, c))
    match shape:
        case "Y":
            return _wrap_date("year", _build_date(a, 1))
        case "Yn" | "nY":
            year, number = (a, b) if shape == "Yn" else (b, a)
            return _build_period(unit if unit in ("quarter", "week") else "month", year, number)
        case "YM" | "nM":
            return _wrap_date("month", _build_date(a if shape == "YM" else year_a, b))
        case "MY" | "Mn":
            return _wrap_date("month", _build_date(b if shape == "MY" else year_b, a))
        case "nn":
            return _wrap_dates("month", _build_date(year_b, a), _build_date(year_b, a), _build_date(year_a, b))
        case "Ynn" | "YMn":
            return _wrap_date("day", _build_date(a, b, c))
        case "nMY":
            return _wrap_date("day", _build_date(c, b, a))
        case "MnY" | "Mnn":
            return _wrap_date("day", _build_date(c if shape == "MnY" else year_c, a, b))
        case "nMn":
            return _wrap_dates("day", _build_date(year_c, b, a), _build_date(year_c, b, a), _build_date(year_a, b, c))
        case "nnY":
            return _wrap_dates("day", _build_date(c, b, a), _build_date(c, a, b), None)
        case "nnn":
            return _wrap_dates("day", _build_date(year_c, b, a), _build_date(year_c, a, b), _build_date(year_a, b, c))
        case "MMY" | "YMM":
            year, first, last = (c, a, b) if shape == "MMY" else (a, b, c)
            return _wrap_date("quarter" if first % 3 == 1 and last == first + 2 else "year", _build_date(year, first))
    return None


def _parse_marked(tokens: list[str], marker: str) -> ParsedPeriod | None:
    """Parse a period with a unit marker: `2019Q1`, `Q1 19`, `1Q19`, `2019M01`, `2019-W05`, `2019年1月5日`."""
    numbers = [token for token in tokens if token != marker]
    if not all(re.fullmatch(r"[0-9]{1,4}", number) for number in numbers):
        return None
    unit = _MARKERS[marker]
    if len(numbers) == 3 and unit == "month" and len(numbers[0]) == 4:
        return _wrap_date("day", _build_date(*map(int, numbers)))
    if len(numbers) == 3 and unit == "week" and numbers[2] in tuple("1234567"):
        week = _build_period(unit, int(numbers[0]), int(numbers[1]))
        return _wrap_date("day", week.dmy + timedelta(days=int(numbers[2]) - 1)) if week and week.dmy else None
    if len(numbers) != 2:
        return None
    first, second = numbers
    year_first = len(first) > len(second) or (len(first) == len(second) and tokens[0] != marker)
    year, number = (first, second) if year_first else (second, first)
    return _build_period(unit, _expand_year(int(year)) if len(year) == 2 else int(year), int(number))


def _parse_number(text: str, unit: str | None) -> ParsedPeriod | None:
    """Parse `2019`, `201901`, `20190131`, `2019.01`, `01.2019` or an Excel serial date."""
    whole, _, fraction = text.partition(".")
    if len(whole) == 4 and len(fraction) in (1, 2):
        if unit == "quarter":
            return _build_period(unit, int(whole), int(fraction))
        # A spreadsheet shows October, 2019.10, as 2019.1.
        return _build_period("month", int(whole), int(fraction.ljust(2, "0")))
    if len(whole) <= 2 and len(fraction) in (3, 4):
        return _build_period("month", int(fraction.ljust(4, "0")), int(whole))
    if len(whole) == 4 and not fraction:
        return _wrap_date("year", _build_date(int(whole), 1))
    if len(whole) == 5 and unit == "quarter" and re.fullmatch(YEAR + "[1-4]", whole):
        return _build_period(unit, int(whole[:4]), int(whole[4]))
    # From 1961 on, so that a mistyped year such as 20190 is no date.
    if len(whole) == 5 and 22282 <= int(whole) <= 73050:
        return _wrap_date("day", date(1899, 12, 30) + timedelta(days=int(whole)))
    if len(whole) == 6 and not fraction.strip("0"):
        return _build_period(unit if unit in ("quarter", "week") else "month", int(whole[:4]), int(whole[4:]))
    if len(whole) == 8 and not fraction.strip("0"):
        return _wrap_date("day", _build_date(int(whole[:4]), int(whole[4:6]), int(whole[6:])))
    return None


def _build_period(unit: str, year: int, number: int) -> ParsedPeriod | None:
    if unit != "week":
        return _wrap_date(unit, _build_date(year, 3 * number - 2 if unit == "quarter" else number))
    try:
        return _wrap_date(unit, date.fromisocalendar(year, number, 1)) if _build_date(year, 1) else None
    except ValueError:
        return None


def _expand_year(year: int) -> int:
    return year + (2000 if year < 45 else 1900)


def _build_date(year: int, month: int, day: int = 1) -> date | None:
    try:
        return date(year, month, day) if FIRST_YEAR <= year < LAST_YEAR else None
    except ValueError:
        return None


def _wrap_date(unit: str, day: date | None) -> ParsedPeriod | None:
    return _wrap_dates(unit, day, day, day)


def _wrap_dates(unit: str, dmy: date | None, mdy: date | None, ymd: date | None) -> ParsedPeriod | None:
    return ParsedPeriod(unit, dmy, mdy, ymd) if dmy or mdy or ymd else None


@cache
def _load_localized_months() -> dict[str, int]:
    from babel import Locale

    months_by_name = defaultdict(set, mrz={3})
    for language in _LANGUAGES.split():
        for context in "format", "stand-alone":
            for width in "wide", "abbreviated":
                for month, name in Locale.parse(language).months[context][width].items():
                    word = fold_text(name).rstrip(".")
                    months_by_name[word].add(month)
                    if language in ("de", "fr", "es", "it", "pt", "nl"):
                        months_by_name[word[:3]].add(month)
    return {word: min(months) for word, months in months_by_name.items() if len(months) == 1}
