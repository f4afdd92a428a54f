"""The formatting of an .xlsx sheet that affects its values: percentage formats, merged ranges and indents."""

import io
import re
import zipfile
from dataclasses import dataclass
from functools import reduce
from pathlib import PurePosixPath
from xml.etree import ElementTree

from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.grid import translate_read_errors

# Excel's own formats `0%` and `0.00%`.
_BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_TEXT_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^<>]* t="(?:s|str|inlineStr)")(?=[^<>]* r="([A-Z]+)(\d+)")(?=[^<>]* s="(\d+)")'
)
_RANGE = re.compile(r"([A-Z]+)(\d+):[A-Z]+(\d+)")


@dataclass(frozen=True)
class Formats:
    # Addresses such as `B3`.
    percent_cells: frozenset[str]
    # The column's letters, and the numbers of the first and last row.
    merged: tuple[tuple[str, int, int], ...]


def read_formats(file: File, sheet: str | None) -> Formats | None:
    """Return the formats of `sheet`, or None if `file` is not .xlsx."""
    if sheet is None or not zipfile.is_zipfile(content := io.BytesIO(file.content)):
        return None
    with translate_read_errors(file.name, "a workbook"), zipfile.ZipFile(content) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return None

        def parse_part(name: str) -> ElementTree.Element:
            return ElementTree.fromstring(archive.read(name))

        cells = parse_part(_find_sheet_part(archive, sheet))
        styles = _find_percent_styles(parse_part("xl/styles.xml")) if "xl/styles.xml" in archive.namelist() else set()
        ranges = (_RANGE.fullmatch(item.get("ref", "")) for item in cells.iterfind(".//{*}mergeCell"))
        return Formats(
            frozenset(cell.get("r", "") for cell in cells.iterfind(".//{*}c") if cell.get("s") in styles),
            tuple((match[1], int(match[2]), int(match[3])) for match in ranges if match),
        )


def _find_sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    workbook, relationships = (
        ElementTree.fromstring(archive.read(name)) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    sheets = {entry.get("name"): entry for entry in workbook.iterfind(".//{*}sheet")}
    relationship_id = next(value for key, value in sheets[sheet].items() if key.endswith("}id"))
    targets = {item.get("Id"): item.attrib["Target"] for item in relationships}
    return str(PurePosixPath("xl", targets[relationship_id])).lstrip("/")


def read_indent_levels(file: File, sheet: str) -> dict[tuple[int, int], int]:
    """Return the indent level of each indented text cell of an .xlsx sheet, by zero-based row and column."""
    if not zipfile.is_zipfile(content := io.BytesIO(file.content)):
        return {}
    with zipfile.ZipFile(content) as archive:
        if not {"xl/workbook.xml", "xl/styles.xml"} <= set(archive.namelist()):
            return {}
        styles = ElementTree.fromstring(archive.read("xl/styles.xml")).iterfind("{*}cellXfs/{*}xf")
        levels = {
            index: level
            for index, style in enumerate(styles)
            for alignment in style.iterfind("{*}alignment")
            if alignment.get("horizontal") != "right" and (level := int(alignment.get("indent", 0)))
        }
        cells = _TEXT_CELL.findall(archive.read(_find_sheet_part(archive, sheet))) if levels else []
    return {
        (int(row) - 1, reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1): level
        for letters, row, style in cells
        if (level := levels.get(int(style), 0))
    }


def read_percent_cells(file: File, sheet: str) -> frozenset[str]:
    return formats.percent_cells if (formats := read_formats(file, sheet)) else frozenset()


def _find_percent_styles(styles: ElementTree.Element) -> set[str]:
    # A quoted or escaped percent sign is a literal, and does not scale the value by 100.
    formats = _BUILT_IN_PERCENT_FORMATS | {
        item.get("numFmtId")
        for item in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|[\\_].', "", item.get("formatCode", ""))
    }
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return {str(index) for index, style in enumerate(cell_styles) if style.get("numFmtId") in formats}
