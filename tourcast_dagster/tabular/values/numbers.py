"""Parsing of a block of number cells, resolving from all of them whether 1.234 has a decimal point."""

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular.grid import Grid

MISSING = (
    r"(?i)^(?:[-\u2010-\u2015\u2212.…:*?/_x ]+|n[./]? ?[adp]\.?|nan|nat|null|none|nil|missing|tb[acd]|<na>|\\n"
    r"|k\. ?a\.|c|not available|no data|suppressed|withheld|\.\.[a-z]"
    r"|confidential|#[a-z/0]+[!?]?|:\s*[a-z@]{1,3}|[(\[](?:[a-z]|na)[)\]])$"
)
ERROR_VALUE = r"(?i)^(#(N/A|NV|N/B|N/D|DIV/0!|[A-Z_¡¿]{3,12}[!?])|Err:\d{3})$"
# Statistics offices mark a withheld value with a letter of their own choice.
_WITHHELD = r"^[A-Za-z]$"
_GROUPING = r"[ \u00a0\u202f\u2009'\u2019]"
_DIGITS = (
    rf"\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?|[.,]\d+|\d{{1,3}}(?:{_GROUPING}\d{{3}})+(?:[.,]\d+)?"
    r"|\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?|\d{1,3}(?:\.\d{3})+(?:,\d+)?"
)
_FLAG = r"[*†‡¹²³⁰⁴-⁹⁽⁾ᵃ-ᵛʳ]+|[bdeprsu]{1,3}|[EPRF]|\((?:[a-zA-Z]{1,4}\.?|\d)\)|\[\w{1,8}\]"
_SIGN = r"[-+\u2212\u2013]"
NUMBER = (
    rf"^'?(?P<open>\()?(?P<sign>{_SIGN})?\s?(?:[$€£¥]\s?)?(?P<late_sign>{_SIGN})?(?P<digits>{_DIGITS})"
    rf"(?P<last_sign>-)?\s?[%$€£¥]?\)?\s?(?P<flag>{_FLAG})?$"
)
MAX_VALUE = 1e30
_AMBIGUOUS = r"^[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_POINT = r"^[^.]*\.\d*(?:[eE].*)?$|^[^.]*,.*,[^.]*$"
_DECIMAL_COMMA = r"^[^,]*,\d*(?:[eE].*)?$|^[^,]*\..*\.[^,]*$"


def normalize_width(texts: pl.Expr) -> pl.Expr:
    """Convert full-width digits and punctuation, as typed on Chinese and Japanese keyboards, to ASCII."""
    ascii_characters = "0123456789.,-%"
    return texts.str.replace_many([chr(ord(mark) + 0xFEE0) for mark in ascii_characters], list(ascii_characters))


def read_numbers(
    grid: Grid, indices: np.ndarray, notes: list[str], decimal: str | None = None, counts: bool = False
) -> pl.DataFrame:
    """Return the `value` and `flag` of the cells at `indices`. `counts` means that integers are expected."""
    texts = grid.text.gather(indices)
    cells = pl.DataFrame({"cell_index": indices, "text": texts}).with_columns(
        value=pl.when(~pl.col("text").str.contains(".", literal=True)).then(pl.col("text").cast(float, strict=False)),
        flag=pl.lit(None, pl.String),
    )
    cells = cells.with_columns(pl.when(pl.col("value").is_finite()).then("value"))
    if grid.numbers is not None:
        cells = cells.with_columns(value=pl.coalesce(grid.numbers.gather(indices), "value"))
    is_formatted = cells["value"].is_null() & texts.is_not_null()
    if is_formatted.any():
        has_hundreds = texts.filter(~is_formatted).str.contains(r"^\d{3}$").any()
        has_thousands = texts.filter(~is_formatted).str.contains(r"^\d{4,}$").any()
        formatted = _tokenize_numbers(grid, cells.filter(is_formatted))
        mark = _resolve_decimal_mark(grid, formatted, notes, decimal, counts, has_hundreds and not has_thousands)
        positions = is_formatted.arg_true()
        cells = cells.with_columns(
            cells["value"].scatter(positions, _parse_values(formatted, mark)),
            cells["flag"].scatter(positions, formatted["flag"]),
        )
    if len(too_large := cells.filter(pl.col("value").abs() > MAX_VALUE)):
        raise _build_error(grid, too_large, f"exceeds {MAX_VALUE:g}. Correct it.")
    return cells.select("value", "flag")


def _build_error(grid: Grid, cells: pl.DataFrame, problem: str) -> TourcastError:
    return grid.build_cell_error(cells["cell_index"][0], f"'{cells['text'][0][:80]}' {problem}")


def _tokenize_numbers(grid: Grid, cells: pl.DataFrame) -> pl.DataFrame:
    """Split each cell into sign, digits and flag. A missing-value marker has null digits."""
    text = pl.col("text")
    if cells["text"].str.contains(r"^[0-9]+(?:[.,][0-9]+)?$").all():
        return cells.with_columns(digits=text, negative=False)
    groups = normalize_width(text).str.extract_groups(NUMBER.replace(r"\d", "[0-9]"))
    parts = cells.select("cell_index", "text", parts=groups).unnest("parts")
    unclosed = pl.col("open").is_not_null() & ~text.str.contains(")", literal=True)
    if len(
        invalid := parts.filter(
            (pl.col("digits").is_null() & ~text.str.contains(f"{MISSING}|{_WITHHELD}|{ERROR_VALUE[4:]}")) | unclosed
        )
    ):
        raise _build_error(grid, invalid, "is not a number. Enter only the number, or leave the cell empty.")
    return parts.with_columns(
        pl.col("flag").str.strip_chars("()[]"),
        negative=pl.col("open").is_not_null() | (pl.coalesce("sign", "late_sign", "last_sign", pl.lit("+")) != "+"),
    )


def _resolve_decimal_mark(
    grid: Grid, cells: pl.DataFrame, notes: list[str], decimal: str | None, counts: bool, has_hundreds: bool
) -> str:
    digits = pl.col("digits")
    ambiguous = cells.filter(digits.str.contains(_AMBIGUOUS))
    unambiguous = cells.filter(~digits.str.contains(_AMBIGUOUS))
    points, commas = (unambiguous.filter(digits.str.contains(mark)) for mark in (_DECIMAL_POINT, _DECIMAL_COMMA))
    if len(points) and len(commas):
        minority, majority = sorted((points, commas), key=len)
        raise _build_error(grid, minority, f"and '{majority['text'][0]}' have different decimal marks. Use one format.")
    if len(commas):
        notes.append("Numbers were read with a decimal comma.")
    if len(points) or len(commas) or not len(ambiguous):
        return "comma" if len(commas) else "point"
    mark = _infer_decimal_mark(grid, ambiguous, decimal, counts, has_hundreds)
    value = _parse_values(ambiguous[:1], mark)[0]
    notes.append(f"'{ambiguous['text'][0]}' was read as {value:g}. If that is wrong, give --decimal.")
    return mark


def _infer_decimal_mark(
    grid: Grid, ambiguous: pl.DataFrame, decimal: str | None, counts: bool, has_hundreds: bool
) -> str:
    """Infer the decimal mark when every point or comma is followed by exactly three digits."""
    marks = set(ambiguous["digits"].str.slice(-4, 1).unique())
    if decimal is not None:
        return decimal
    # Among many such numbers, a plain 987 shows that the mark is a thousands separator.
    if has_hundreds and len(marks) == 1 and len(ambiguous) >= 12:
        return "point" if marks == {","} else "comma"
    if grid.separator == "," and not (has_hundreds and counts and "." in marks):
        return "point"
    # Semicolons separate the columns because the comma is the decimal mark.
    if marks == {"."} and counts and grid.separator == ";" and len(ambiguous) >= 12:
        return "comma"
    if marks == {","} and counts and grid.separator != ";":
        return "point"
    point, comma = (_parse_values(ambiguous[:1], mark)[0] for mark in ("point", "comma"))
    problem = f"can be {point:g} (--decimal point) or {comma:g} (--decimal comma), and no other number resolves it."
    raise _build_error(grid, ambiguous, f"{problem} Pass the option.")


def _parse_values(cells: pl.DataFrame, mark: str) -> pl.Series:
    thousands = "," if mark == "point" else r"\."
    magnitude = pl.col("digits").str.replace_all(f"{_GROUPING}|{thousands}", "").str.replace(",", ".").cast(float)
    return cells.select(pl.when("negative").then(-magnitude).otherwise(magnitude)).to_series()
