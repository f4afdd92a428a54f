import polars as pl
import pytest
from openpyxl import load_workbook

from tests.table_fixtures import build_test_tables
from tourcast_dagster.publish.report.headlines import build_headline_rows
from tourcast_dagster.publish.report.notation import Notation
from tourcast_dagster.publish.report.page import write_report
from tourcast_dagster.publish.report.workbook import write_workbook


@pytest.mark.parametrize(
    ("notation", "value", "expected"),
    [
        (Notation("$", 1e6), 24_500, ("$24.5bn", "-$24.5bn", "$24.5bn to $49.0bn")),
        (Notation("%"), 37.7, ("37.7%", "-37.7 pts", "37.7% to 75.4%")),
        (Notation("%", 100), 0.377, ("37.7%", "-37.7 pts", "37.7% to 75.4%")),
        (Notation("nights", 1e3), 412, ("412k nights", "-412k nights", "412k to 824k nights")),
    ],
)
def test_figures_have_their_unit_and_scale(notation, value, expected):
    texts = notation.format_number(value), notation.format_signed(-value), notation.format_interval(value, 2 * value)
    assert texts == expected


def test_the_terminal_omits_a_source_total_that_repeats_all_markets():
    tables = build_test_tables()
    total = tables["outlook"].filter(market="All markets").with_columns(market=pl.lit("Statewide"), is_group=False)
    rows = build_headline_rows(pl.concat([tables["outlook"], total]), tables["markets"])
    assert rows == build_headline_rows(tables["outlook"], tables["markets"])
    assert len({row[1] for row in rows}) == 3


def test_the_terminal_report_and_workbook_write_the_label_and_unit(tmp_path):
    tables = build_test_tables(level=1000.0)
    tables["markets"] = tables["markets"].with_columns(label=pl.lit("Spend <US>"), unit=pl.lit("$"), scale=1e6)
    # 2027 is 12 months of 1.1 times (1,000 + 500) million.
    assert build_headline_rows(tables["outlook"], tables["markets"])[1][3] == "$19.8bn"
    write_report(tables, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Spend &lt;US&gt;: the total is forecast at $18.9bn in 2026" in page and ">$1.5bn</text>" in page
    write_workbook(tables, tmp_path / "report.xlsx")
    cells = [cell for row in load_workbook(tmp_path / "report.xlsx")["Brief"].iter_rows() for cell in row]
    [cell] = [cell for cell in cells if cell.value == pytest.approx(19.8e9)]
    assert cell.number_format == '\\$#,##0.0,,,"bn"'
