"""Decoding of delimited text files, and splitting them into cells."""

import csv
import io
import re
from collections import Counter
from itertools import chain, islice

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.grid import (
    MAX_FILE_BYTES,
    OLE,
    WHITESPACE,
    ZIP,
    Grid,
    check_file_size,
    check_shape,
    find_indents,
    trim_cells,
)

_UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Excel's most common Windows code pages. With cp1251 as a candidate, `España` in cp1252 is detected as Cyrillic.
_CODE_PAGES = ["cp1252", "cp932", "cp949", "gb18030"]


def decode_text(file: File, encoding: str | None) -> tuple[str, str | None]:
    """Return the text, and its code page if that was detected rather than given as `encoding`."""
    # Not charset_normalizer, which prefers a code page to valid UTF-8 for names such as `Púertó Ríkó`.
    from chardet import detect

    check_file_size(file)
    if file.content.startswith((b"%PDF", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff", ZIP, OLE)):
        raise TourcastError(f"{file.name} is a PDF, an image or an archive, not text. Give the table as CSV.")
    # Unicode remains a candidate, since `encoding` may have been saved for an earlier file.
    candidates = _UNICODE_ENCODINGS + ([encoding] if encoding else _CODE_PAGES)
    try:
        codec = detect(
            file.content,
            max_bytes=MAX_FILE_BYTES,
            include_encodings=candidates,
            compat_names=False,
            no_match_encoding=None,
        )["encoding"]
        # Python's `undefined` codec always raises UnicodeError.
        text = file.content.decode(codec or "undefined").replace("\x00", "")
    except (ValueError, LookupError):
        raise TourcastError(
            f"{file.name} is not a CSV, Excel or Parquet file, or is not encoded as {encoding or 'UTF-8'}. "
            "Save it as CSV UTF-8, or pass its encoding with --encoding."
        ) from None
    start = text[:2000].lstrip(WHITESPACE)
    if not text.strip(WHITESPACE):
        raise TourcastError(f"{file.name} is empty.")
    if re.match(r"<(!doctype|!--|html|head|body|table|meta|\?xml)", start, re.IGNORECASE):
        raise TourcastError(
            f"{file.name} is a web page (HTML or XML), not a table. "
            "Download the data again, or open the file in Excel and save it as .xlsx or CSV."
        )
    return text.lstrip("\ufeff"), None if encoding or codec in _UNICODE_ENCODINGS else codec


def _detect_separator(text: str) -> str:
    """Return the separator that splits the most lines into the same number of fields."""
    sample = re.sub(r'"[^"]*"', "", "\n".join(islice(io.StringIO(text[:2_000_000], newline=None), 200)))

    def count_consistent_lines(lines: str, separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines.split("\n") if separator in line)
        return max(counts.values(), default=0)

    candidate = max("\t;|", key=lambda separator: count_consistent_lines(sample, separator))
    if _is_inside_comma_fields([line for line in sample.split("\n") if line], candidate):
        return ","
    # A comma between digits may be part of a number.
    comma_lines = count_consistent_lines(re.sub(r"(?<=\d),(?=\d)", "", sample), ",")
    lines = count_consistent_lines(sample, candidate)
    return candidate if lines >= comma_lines and 2 * lines > count_consistent_lines(sample, ",") else ","


def _is_inside_comma_fields(lines: list[str], candidate: str) -> bool:
    """Whether the lines with `candidate` all have as many commas as a header above them that lacks it."""
    indices = [index for index, line in enumerate(lines) if candidate in line]
    comma_counts = {lines[index].count(",") for index in indices}
    return len(comma_counts) == 1 and indices[0] > 0 and min(comma_counts) == lines[indices[0] - 1].count(",") > 0


def read_delimited(name: str, text: str, encoding: str | None, separator: str | None = None) -> Grid:
    if re.match(r'\s*(\{\s*"|\[\s*[\[{])', text):
        raise TourcastError(f"{name} is JSON, not a table. Give the data as CSV, Excel or Parquet.")
    check_shape(name, max(text.count("\n"), text.count("\r")) - 1, 1)
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        text = text[declared.end() :]
    # `separator` may have been saved for an earlier file.
    if separator is None or separator not in text:
        separator = declared[1] if declared and declared[1] not in '" \r' else _detect_separator(text)
    check_shape(name, 1, text[:2_000_000].partition("\n")[0].partition("\r")[0].count(separator))
    cells, field_counts = _split_cells(name, text, separator)
    height, width = len(field_counts), int(field_counts.max(initial=1))
    check_shape(name, height, width)
    # Transpose ragged rows to column-major order. Missing cells index the appended null.
    column = np.arange(width, dtype=np.int32)[:, None]
    row_starts = np.cumsum(field_counts, dtype=np.int32) - field_counts
    indices = np.where(column < field_counts, row_starts + column, len(cells))
    text_cells = trim_cells(cells.extend_constant(None, 1)).gather(indices.ravel())
    # The `csv` module drops the leading spaces of an unquoted cell.
    unquoted = pl.Series([text]).str.extract_all(rf'(?m)^ +[^"\r\n\x{{{ord(separator):x}}}]+')[0]
    indents = find_indents(pl.concat([cells, unquoted]))
    return Grid(
        name,
        text_cells,
        height,
        detected_encoding=encoding,
        separator=separator,
        field_counts=field_counts,
        indents=indents,
    )


def _split_cells(name: str, text: str, separator: str) -> tuple[pl.Series, np.ndarray]:
    """Return all cells and each row's field count. Unlike Polars, `csv` accepts ragged rows and stray quotes."""
    # An unclosed quote consumes this sentinel row.
    sentinel = "\x00"
    rows = csv.reader(chain(io.StringIO(text, newline=""), [sentinel]), delimiter=separator, skipinitialspace=True)
    chunks: list[pl.Series] = []
    cells: list[str] = []
    field_counts: list[int] = []
    try:
        for row in rows:
            if len(cells) > 100_000:
                check_shape(name, len(field_counts), len(row))
                chunks.append(pl.Series(cells, dtype=pl.String))
                cells = []
            cells += row
            field_counts.append(len(row))
    except csv.Error:
        raise TourcastError(
            f"{name}: a cell that extends to line {rows.line_num} is too long. Look for an unclosed quotation mark."
        ) from None
    if row != [sentinel]:
        raise TourcastError(f"{name}, row {len(field_counts)}: a quotation mark is not closed. Close or remove it.")
    return pl.concat([*chunks, pl.Series(cells[:-1], dtype=pl.String)]), np.array(field_counts[:-1], np.int32)
