"""Limits on the rectangle that a sheet's cells span, since fastexcel allocates all of it, however few are filled."""

import math
import re
from collections.abc import Iterable, Iterator

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular.grid import MAX_CELLS, check_shape, format_column_letters

# A rectangle above this size must have at least one cell in `_MAX_SPARSITY` filled.
_MAX_SPARSE_CELLS = 3_200_000
_MAX_SPARSITY = 50

# The one-based row and column at which a block of filled cells ends, and its cell count.
_Block = tuple[int, int, int]


def check_xlsx_extent(name: str, sheet: bytes) -> None:
    if not _has_safe_dimension(sheet):
        cells = re.finditer(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,9})(\d{1,99})"[^>]*(?<!/)>(?!</(?:\w+:)?c>)', sheet)
        _check_blocks(name, ((int(cell[2]), _parse_column_letters(cell[1]), 1) for cell in cells))


def check_ods_extents(name: str, content: bytes) -> None:
    for table in re.split(rb"<table:table[ >]", content)[1:]:
        _check_blocks(name, _list_ods_blocks(table))


def _list_ods_blocks(table: bytes) -> Iterator[_Block]:
    row_number = column_number = row_count = 0
    for tag in re.finditer(rb"<table:(?:covered-)?table-(row|cell)(?=[\s/>])([^>]*)>", table):
        repeats = re.search(rb'number-(?:rows|columns)-repeated="(\d+)"', tag[2])
        count = int(repeats[1]) if repeats else 1
        if tag[1] == b"row":
            row_number, column_number, row_count = row_number + count, 0, count
        else:
            column_number += count
            if b"office:value" in tag[2] or b"table:formula" in tag[2]:
                yield row_number, column_number, row_count * count


def _check_blocks(name: str, blocks: Iterable[_Block]) -> None:
    lowest, rightmost, filled_count = (0, 0), (0, 0), 0
    for row, column, count in blocks:
        lowest, rightmost = max(lowest, (row, column)), max(rightmost, (column, row))
        filled_count += count
    height, width = lowest[0], rightmost[0]
    if height * width > max(_MAX_SPARSE_CELLS, _MAX_SPARSITY * filled_count) and height <= 2**20 and width <= 2**14:
        corners = dict.fromkeys(f"{format_column_letters(c - 1)}{r}" for r, c in (lowest, rightmost[::-1]))
        raise TourcastError(
            f"{name} has a stray cell far from its table: a sheet reaches to cell {' and '.join(corners)}, but only "
            f"{filled_count:,} cells are filled. Delete the rows and columns beyond the table."
        )
    check_shape(name, height, width)


def _has_safe_dimension(sheet: bytes) -> bool:
    """Whether the declared dimension is proportionate to the XML's size, and no cell address is longer."""
    corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', sheet[:4096])
    limit = min(MAX_CELLS, max(_MAX_SPARSE_CELLS, len(sheet) // 10))
    if corner is None or math.prod((_parse_column_letters(corner[1]), int(corner[2]))) > limit:
        return False
    return not re.search(rb'<c r="(?:[A-Z]{%d}|[A-Z]+\d{%d})' % (len(corner[1]) + 1, len(corner[2]) + 1), sheet)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
