import io
import zipfile
from datetime import date

import pytest
import xlsxwriter

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.user_lists import ADJUSTMENTS, EVENTS, TARGETS


def read_rows(source, content, **options):
    file = File("list", content.encode() if isinstance(content, str) else content)
    return source.parse(file, source.options(**options)).rows.drop("dataset", strict=False).rows()


@pytest.mark.parametrize(
    "text",
    [
        "market,from,to,kind,known_on\nNA,2020-03,2022-02,temporary,2020-03-20\n,2025-04-01,,ongoing,\n",
        "Events\n\nType;Date known;End date;Start date;Country;Note\nTemporary;20.03.2020;28.02.2022;01.03.2020;NA;x\n"
        "ON-GOING;;open;01.04.2025;All markets;\n\nKept by the research team\n",
        "markte,first,last,kind,announced\nNA,Mar 2020,Feb-22,temporary,3/20/2020\nall,2025-Q2,-,ongoing,\n",
    ],
)
def test_events_are_parsed_in_any_spelling(text):
    assert read_rows(EVENTS, text) == [
        ("NA", date(2020, 3, 1), date(2022, 2, 28), "temporary", date(2020, 3, 20)),
        (None, date(2025, 4, 1), None, "ongoing", None),
    ]


@pytest.mark.parametrize(
    ("end", "last"),
    [
        ("2026-03", date(2026, 3, 31)),
        ("2026-Q2", date(2026, 6, 30)),
        ("2026", date(2026, 12, 31)),
        ("2026-W10", date(2026, 3, 8)),
    ],
)
def test_an_end_is_the_last_day_of_its_period(end, last):
    assert read_rows(ADJUSTMENTS, f"from,to,percent\n2026,{end},5\n") == [(None, date(2026, 1, 1), last, 5, None, "")]


def test_single_period_is_both_start_and_end():
    expected = [("Japan", date(2026, 3, 1), date(2026, 3, 31), -10, None, "")]
    assert read_rows(ADJUSTMENTS, "market,month,adjustment\nJapan,2026-03,-10%\n") == expected


def test_an_adjustment_is_a_percent_or_a_value():
    text = (
        'Market,From,To,Change (%),Value,Comment\nA,2026,2026,+7.5,,=1+1\nB,2026,2026,,"12,000",\nC,2026,2026,,-5%,\n'
    )
    assert [row[3:] for row in read_rows(ADJUSTMENTS, text)] == [(7.5, None, "=1+1"), (None, 12000, ""), (-5, None, "")]


def test_percent_formats_and_merged_cells_are_applied():
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        workbook.add_worksheet("Read me").write("A1", "Notes from the team")
        sheet = workbook.add_worksheet("Sheet2")
        sheet.write_row("A1", ["market", "month", "percent"])
        sheet.merge_range("A2:A3", "Japan")
        for row, (number, number_format) in enumerate(
            [(-0.07, "0%"), (0.125, "+0.0%;-0.0%"), (0.5, "0.0"), (8, '0"%"')], 1
        ):
            sheet.write(row, 1, "2026-03")
            sheet.write(row, 2, number, workbook.add_format({"num_format": number_format}))
    rows = read_rows(ADJUSTMENTS, content.getvalue())
    assert [(row[0], row[3]) for row in rows] == [("Japan", -7), ("Japan", 12.5), (None, 0.5), (None, 8)]


@pytest.mark.parametrize(
    "text",
    [
        "market,year,quarter,target\nJapan,2026,,1200\nJapan,2026,3,400\n,2026,,9000\n",
        "Budget;Quarter;Fiscal year;Country\n1 200;;FY2026;Japan\n400;Q3;2025/26;Japan\n9000,0;Full year;FY26;Total\n",
        "market,period,arrivals\nJapan,2026,1200\nJapan,2026-Q3,400\nJapan,2026,1200\nAll markets,2026,9000\n",
        "Targets\nMarket,2026,Q3 2026\nJapan,1200,400\nAll markets,9000,\n",
    ],
)
def test_targets_are_parsed_in_any_layout(text):
    rows = read_rows(TARGETS, text)
    assert len(rows) == 3
    assert set(rows) == {("Japan", 2026, None, 1200), ("Japan", 2026, 3, 400), (None, 2026, None, 9000)}


@pytest.mark.parametrize(
    ("source", "header"), [(EVENTS, "market,from,to,kind"), (ADJUSTMENTS, "from,to,percent"), (TARGETS, "year,target")]
)
def test_a_header_alone_is_an_empty_list(source, header):
    assert read_rows(source, header) == []


def test_ambiguous_date_order_requires_option():
    text = "from,to,kind\n01/02/2026,01/03/2026,planned\n"
    with pytest.raises(TourcastError, match=r"cell A2.*--date-order"):
        read_rows(EVENTS, text)
    assert read_rows(EVENTS, text, date_order="mdy")[0][1:3] == (date(2026, 1, 2), date(2026, 1, 3))


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        (EVENTS, "from,to,kind\n2026,2026,temporery\n", "cell C2.*Did you mean 'temporary'"),
        (EVENTS, "from,to,kind\n2026-05,2026-03,planned\n", "cell B2.*before the start"),
        (EVENTS, "from,to,kind\n20260-05,,planned\n", "cell A2.*20260"),
        (EVENTS, "market,from,to,kind\nJapan,,2026,planned\n", "cell B2.*missing"),
        (EVENTS, "market,from,to,kind\nJapan,,,planned\n", "cell B2.*missing"),
        (EVENTS, "market,from,to\nJapan,2026,2026\n", "no column 'kind'"),
        (EVENTS, "where,from,to,kind\nJapan,2026,2026,planned\n", "no column 'market'"),
        (EVENTS, "market,from,over,kind\nJapan,2026-01,2026-02,planned\n", "cell C1.*'to'"),
        (ADJUSTMENTS, "from,percent,value\n2026,5,100\n", "cell C2.*only one"),
        (ADJUSTMENTS, "from,percent,value\n2026,,\n", "cell B2.*neither"),
        (ADJUSTMENTS, "from,percent\n2026,-120\n", "cell B2.*-120"),
        (ADJUSTMENTS, "from,value\n2026,-500\n", "cell B2.*-500"),
        (ADJUSTMENTS, "from,change\n2026,10\n", "cell B2.*percent or a value"),
        (ADJUSTMENTS, "from,value,reason\n2026,12,000,fair\n", "row 2.*more cells"),
        (TARGETS, "market,year,target\nJapan,2026,12,000\n", "row 2.*more cells"),
        (TARGETS, "market,year,target\nJapan,20260,5\n", "cell B2.*20260"),
        (TARGETS, "market,period,target\nJapan,2026-03,5\n", "cell B2.*not a year or a quarter"),
        (TARGETS, "market,year,month,target\nJapan,2026,3,5\n", "cell C2.*not months"),
        (TARGETS, "market,2026,20270\nJapan,5,6\n", "cell C1.*20270"),
        (TARGETS, "year,quarter,target\n2026,5,5\n", "cell B2.*not a quarter"),
        (TARGETS, "market,year,target\nJapan,2026,5\njapan,2026,6\n", "cell C3.*another target"),
        (TARGETS, "market,year,target\nJapan,2026,lots\n", "cell C2.*not a number"),
    ],
)
def test_error_names_cell_and_cause(source, text, message):
    with pytest.raises(TourcastError, match=message):
        read_rows(source, text)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (ADJUSTMENTS, "Dataset,market,from,percent\nnights,Japan,2026,5\n,Japan,2026,6\n"),
        (TARGETS, "market,year,target,dataset\nJapan,2026,5,nights\nJapan,2026,6,\n"),
    ],
)
def test_a_row_may_name_its_dataset(source, text):
    assert source.parse(File("list", text.encode()), source.options()).rows["dataset"].to_list() == ["nights", None]


def build_ods(*rows):
    """A sheet as LibreOffice saves it. A float is shown as a percentage, and None is merged with the cell above."""

    def format_cell(value):
        if value is None:
            return "<table:covered-table-cell/>"
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        kind = "percentage" if isinstance(value, float) else "float"
        return f'<table:table-cell office:value-type="{kind}" office:value="{value}"></table:table-cell>'

    body = "".join(f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="List">{body}</table:table>')
    return content.getvalue()


def test_a_plain_list_is_read_from_opendocument():
    content = build_ods(["market", "month", "percent"], ["Japan", "2026-03", -10])
    assert read_rows(ADJUSTMENTS, content) == [("Japan", date(2026, 3, 1), date(2026, 3, 31), -10, None, "")]


@pytest.mark.parametrize(
    ("heading", "market", "number", "cell"),
    [("percent", "China", 1.5, "C3"), ("value", "China", 0.1, "C3"), ("percent", None, 20, "A3")],
)
def test_ods_list_that_depends_on_cell_formats_is_rejected(heading, market, number, cell):
    content = build_ods(["market", "month", heading], ["Japan", "2026-03", 10], [market, "2026-04", number])
    with pytest.raises(TourcastError, match=f"cell {cell}.*Save the file as .xlsx"):
        read_rows(ADJUSTMENTS, content)
