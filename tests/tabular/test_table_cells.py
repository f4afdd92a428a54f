import csv
import io
import zipfile

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular import grid as table_grid
from tourcast_dagster.tabular.formats import workbook as table_workbook
from tourcast_dagster.tabular.formats.loading import read_grid, read_grids


def read_rows(content, **options):
    return read_grid(File("table", content), **options).to_frame().rows()


def build_workbook(**cells):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet("Data")
        for address, value in cells.items():
            sheet.write(address, value)
        hidden = book.add_worksheet("Hidden")
        hidden.write("A1", "working")
        hidden.hide()
    return content.getvalue()


def replace_in_archive(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return result.getvalue()


@given(
    st.lists(st.tuples(*[st.text('ab é"\n,;\t|', min_size=1).map("x{}x".format)] * 3), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
)
def test_csv_writer_output_round_trips(table, separator, line_end, encoding):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=line_end, quoting=csv.QUOTE_ALL).writerows(
        table
    )
    assert read_rows(text.getvalue().encode(encoding)) == table


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("대한민국", "cp949"),
        ("Österreich", "cp1252"),
        ("Côte d'Ivoire", "cp1252"),
        ("España", "cp1252"),
        ("香港的酒店和中国大陆的游客人数", "gb18030"),
        ("アメリカ", "cp932"),
    ],
)
def test_windows_code_pages_are_detected(name, encoding):
    assert read_rows(f"market;n\n{name};1,5\n".encode(encoding))[1] == (name, "1,5")


@pytest.mark.parametrize("name", ["Púertó Ríkó", "Östafrika", "Tây Âu", "Σουδάν", "摩洛哥"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_never_decoded_as_a_code_page(name, encoding):
    text = "market;month;n\n" + "".join(f"{name};2019-{month:02};{977 * month}\n" for month in range(1, 13))
    grid = read_grid(File("table", text.encode(encoding)))
    assert (grid.get_cell(0, 0), grid.get_cell(1, 0), grid.notes) == ("market", name, [])


def test_detected_code_page_is_reported():
    assert "cp1252" in read_grid(File("table", "market;n\nÖsterreich;1\n".encode("cp1252"))).notes[0]


@pytest.mark.parametrize(("name", "encoding"), [("Łódź", "cp1250"), ("Россия", "cp1251"), ("臺灣", "big5")])
def test_encoding_option_selects_the_code_page(name, encoding):
    assert read_rows(f"a,{name}\n".encode(encoding), encoding=encoding) == [("a", name)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_encoding_option_does_not_garble_unicode(encoding):
    assert read_rows("a,Łódź\n".encode(encoding), encoding="cp1250") == [("a", "Łódź")]


@pytest.mark.parametrize("encoding", ["ascii", "hex", "unknown"])
def test_unusable_encoding_option_is_rejected(encoding):
    with pytest.raises(TourcastError, match=f"{encoding}.*--encoding"):
        read_rows("a,Łódź\n".encode("cp1250"), encoding=encoding)


def test_cell_addresses_are_preserved():
    assert read_rows(b'Title, 2019\n\na;b;c\n1;2,5\n3;5" pipe;4\n')[2:] == [
        ("a", "b", "c"),
        ("1", "2,5", None),
        ("3", '5" pipe', "4"),
    ]
    (grid,) = read_grids(File("book.xlsx", build_workbook(C3="x")))
    assert (grid.get_cell(2, 2), grid.format_location(2, 2)) == ("x", "book.xlsx, sheet 'Data', cell C3 (row 3)")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "web page"),
        (b'{"error": "no"}', "JSON"),
        (b"%PDF-1.7", "PDF"),
        (b'a,b\n1,"2\n3,4\n', "row 2: a quotation mark is not closed"),
        (b"PAR1 truncated", "Parquet"),
        (build_workbook(A1="x")[:-100], "damaged"),
        (build_workbook(), "is empty"),
        (replace_in_archive(build_workbook(A1="x"), b"</sheetData>", b""), "damaged"),
        (build_workbook(A1="x", XFD1048576="stray"), "stray cell.*XFD1048576"),
        (
            replace_in_archive(build_workbook(A1=1, B2=2), b'<c r="B2"', b'<c r="B999999999"'),
            "limit of 10,000,000 rows",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_the_cause(content, message):
    with pytest.raises(TourcastError, match=message):
        read_rows(content)


@pytest.mark.parametrize(
    ("module", "limit", "content"),
    [
        (table_grid, "MAX_FILE_BYTES", b"a,b\n" * 9),
        (table_grid, "MAX_ROWS", b"a,b\n" * 9),
        (table_grid, "MAX_COLUMNS", b"a," * 9),
        (table_workbook, "MAX_UNPACKED_BYTES", build_workbook(A1="x")),
    ],
    ids=["bytes", "rows", "columns", "unpacked"],
)
def test_file_above_a_limit_is_rejected(module, limit, content, monkeypatch):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(TourcastError, match="the limit of"):
        read_rows(content)
