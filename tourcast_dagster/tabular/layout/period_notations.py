"""Rewriting of period notations that only the whole grid identifies: eras, publishers' codes and rarer languages."""

import pickle
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.keywords import fold_text
from tourcast_dagster.tabular.layout.cell_types import TEXT, classify_cells, is_time
from tourcast_dagster.tabular.values.date_formats import MONTH_ABBREVIATIONS

# The Gregorian year before each era's year 1.
_ERA_OFFSETS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_NAMED_ERA = re.compile(r"(令和|平成|昭和|民國|民国|^[rh](?=\d\d?(?:年|\.\d))) ?(\d{1,3}|元)(?!\d)")
_MINGUO_YEAR = r"^1[0-4]\d ?(年|/[01]?\d(/\d\d?)?$)"
_BUDDHIST_OFFSET = -543
_THAI = r"[ก-๛]"
_MIN_MONTHS = 3
_MAX_TEXTS = 20_000


def normalize_periods(grid: Grid) -> tuple[Grid, np.ndarray]:
    """Return `grid` with its periods in notations that `parse_period` reads, and its cell types."""
    marked = grid.text.filter(grid.text.str.contains(rf"年|令和|平成|民[國国]|KW|^[RH]\d+\.|^1\d\d/|{_THAI}")).unique()
    grid = _replace_texts(grid, _convert_eras(marked) | _convert_quarter_codes(grid, marked))
    types = classify_cells(grid)
    if _has_unknown_periods(types) and (translations := _translate_months(grid, types)):
        grid = _replace_texts(grid, translations)
        types = classify_cells(grid)
    return grid, types


def _replace_texts(grid: Grid, replacements: dict[str, str]) -> Grid:
    return replace(grid, text=grid.text.replace(replacements)) if replacements else grid


def _convert_eras(texts: pl.Series) -> dict[str, str]:
    """Convert the years of the Japanese eras and of Taiwan's Minguo calendar, in which 112 is 2023."""
    is_minguo = texts.str.contains(f"{_MINGUO_YEAR}|民[國国]").any()
    converted = {}
    for text in texts:
        folded = fold_text(text)
        if is_minguo and re.match(rf"\d\d ?(年|/\d\d?$)|{_MINGUO_YEAR}", folded):
            folded = f"民國{folded}"
        gregorian = _NAMED_ERA.sub(lambda era: str(_ERA_OFFSETS[era[1]] + int(era[2].replace("元", "1"))), folded)
        if gregorian != folded:
            # `2023.1` would be read as October.
            converted[text] = gregorian.replace(".", "-")
    return converted


def _convert_quarter_codes(grid: Grid, texts: pl.Series) -> dict[str, str]:
    """`2025KW04` is a quarter (kwartaal) at Statistics Netherlands, and a week (Kalenderwoche) in German."""
    codes = texts.filter(texts.str.contains(r"^\d{4} ?KW ?\d\d?\*?$"))
    if codes.is_empty() or not codes.str.contains(r"KW ?0?[1-4]\*?$").all():
        return {}
    is_dutch = codes.str.slice(0, 4).n_unique() > 1 or grid.text.str.contains(r"^(Perioden|\d{4}(MM|JJ)\d\d)$").any()
    return {code: code.replace("KW", "Q") for code in codes} if is_dutch else {}


def _has_unknown_periods(types: np.ndarray) -> bool:
    """Whether the grid has hardly any periods, or text among the periods of its main row or column."""
    times = is_time(types)
    if not times.any():
        return True
    lines = types[times.sum(axis=1).argmax()], types[:, times.sum(axis=0).argmax()]
    line = max(lines, key=lambda line: is_time(line).sum())
    indices = np.flatnonzero(is_time(line))
    # Twelve or more adjacent periods are complete, and text around them is headings and notes.
    line = line[indices[0] : indices[-1]] if len(indices) >= 12 else line
    return bool((line == TEXT).sum() >= max(2, is_time(line).sum() / 12))


def _translate_months(grid: Grid, types: np.ndarray) -> dict[str, str]:
    """Translate the month names of the locale that matches the most months. One name alone may be a market."""
    is_candidate = ((types == TEXT) | is_time(types)).T.ravel()
    texts = grid.text.filter(is_candidate).unique(maintain_order=True)
    texts = (
        texts.filter(
            texts.str.len_chars() <= 30,
        )
        if len(texts) <= _MAX_TEXTS
        else texts.clear()
    )
    splits = {text: list(_split_month_name(text)) for text in texts}
    names = {name for candidates in splits.values() for _, name, _ in candidates}
    if len(names) < _MIN_MONTHS:
        return {}
    matches = [{name: months[name] for name in names.intersection(months)} for months in _load_month_names()]
    best = max(matches, key=lambda months: len(set(months.values())))
    if len(set(best.values())) < _MIN_MONTHS:
        return {}
    return {
        text: f"{before} {MONTH_ABBREVIATIONS[best[name] - 1]} {_convert_buddhist_year(after, name)}".strip()
        for text, candidates in splits.items()
        for before, name, after in candidates
        if name in best
    }


def _split_month_name(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield the digits before a possible month name, its key, and the digits after. `tháng 1` contains a digit."""
    for pattern in r"(\d*)(\D+)(\d*)", r"(\d{4}|)(\D+\d\d?)[ /-]*(\d{4}|)":
        if match := re.fullmatch(pattern, text):
            yield match[1], _compute_month_key(match[2]), match[3]


def _compute_month_key(name: str) -> str:
    return re.sub(r"[\s.,/'*-]", "", fold_text(name))


def _convert_buddhist_year(year: str, month_name: str) -> str:
    """Thai dates have years of the Buddhist era, in which 2566, or 66, is 2023."""
    if re.search(_THAI, month_name) and re.fullmatch(r"25\d\d|[4-9]\d", year):
        return str(2500 + int(year[-2:]) + _BUDDHIST_OFFSET)
    return year


@cache
def _load_month_names() -> list[dict[str, int]]:
    """Return the month numbers by name key, for each of Babel's locales."""
    from babel import localedata

    locales = []
    for identifier in sorted(localedata.locale_identifiers()):
        # `localedata.load` would keep every locale's complete data in memory.
        data = pickle.loads(Path(localedata.resolve_locale_filename(identifier)).read_bytes())
        widths = [
            context.get(width) for context in data.get("months", {}).values() for width in ("wide", "abbreviated")
        ]
        names = [item for width in widths if isinstance(width, dict) for item in width.items()]
        months = {_compute_month_key(name): month for month, name in names if not name.isdigit()}
        # Tables often shorten the names to three letters.
        prefixes = {key[:3]: month for key, month in months.items() if key.isascii()}
        unique = {p: month for p, month in prefixes.items() if all(m == month for k, m in months.items() if k[:3] == p)}
        locales.append(unique | months)
    return locales
