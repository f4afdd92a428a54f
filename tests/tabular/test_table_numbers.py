import io

import pytest
import xlsxwriter
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.formats.loading import read_grid
from tourcast_dagster.tabular.values.numbers import read_numbers


def read_second_column(file, **options):
    grid = read_grid(file)
    return read_numbers(grid, grid.get_cell_indices(range(grid.height), [1]), [], **options)


def parse_cells(texts, separator=";", column="value", **options):
    text = "".join(f'x{separator}"{cell}"\n' for cell in texts)
    return read_second_column(File("numbers.csv", text.encode()), **options)[column].to_list()


@given(
    st.lists(st.integers(-(10**11), 10**11), max_size=8),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE", "es_ES"]),
)
def test_localized_numbers_round_trip(cents, locale):
    numbers = [1234.5, *(amount / 100 for amount in cents)]
    assert parse_cells([format_decimal(number, locale=locale) for number in numbers]) == numbers


def test_signs_currencies_and_exponents_are_parsed():
    texts = ["(12)", "12-", "$1,200.5", "-€3", "45%", "1.2E+3", "+7", ".5", "\uff11\uff12"]
    assert parse_cells(texts) == [-12, -12, 1200.5, -3, 45, 1200, 7, 0.5, 12]


def test_flags_are_separated_from_values():
    texts = ["12 p", "12e", "12 (r)", "12*", "12¹", "12 [3]", "12 (1)", "12"]
    assert parse_cells(texts) == [12] * 8
    assert parse_cells(texts, column="flag") == ["p", "e", "r", "*", "¹", "3", "1", None]


def test_missing_value_markers_are_null():
    marks = [":", "na", "-", "N/A", "n.a.", "..", "…", "NaN", "#DIV/0!", "NULL", "x", ": c", "\u2014", ""]
    assert parse_cells(marks) == [None] * len(marks)


@pytest.mark.parametrize("text", ["12k", "1.2M", "3 bn", "<5", "1,2,3", "12 34", "10-20", "inf", "1e400", "(12"])
def test_invalid_number_error_names_the_cell(text):
    with pytest.raises(TourcastError, match="cell B2"):
        parse_cells(["1", text])


def test_other_numbers_resolve_an_ambiguous_decimal_mark():
    assert parse_cells(["1.234", "2,5"]) == [1234, 2.5]
    assert parse_cells(["1.234", "0.500"], decimal="comma") == [1.234, 0.5]
    assert parse_cells(["1.234", "1.234.567"]) == [1234, 1234567]
    assert parse_cells(["987", *["1.234"] * 12]) == [987, *[1234] * 12]


def test_separator_resolves_an_ambiguous_decimal_mark():
    assert parse_cells(["1.234"], ",") == [1.234]
    assert parse_cells(["1,234"], ",") == [1234]
    assert parse_cells(["12.345"] * 12, counts=True) == [12345] * 12


@pytest.mark.parametrize(("text", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_unresolved_decimal_mark_requires_the_option(text, point, comma):
    with pytest.raises(TourcastError, match=r"cell B2.*--decimal point.*--decimal comma"):
        parse_cells(["5", text])
    assert (parse_cells([text], decimal="point"), parse_cells([text], decimal="comma")) == ([point], [comma])


def test_mixed_decimal_marks_error_names_the_minority_cell():
    with pytest.raises(TourcastError, match=r"cell B3.*12,34"):
        parse_cells(["1.5", "2.5", "12,34"])


def test_decimal_option_affects_only_text_cells_of_a_workbook():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        book.add_worksheet().write_column("B1", [1.234, "1.234", 1.25e-11, "NaN"])
    assert read_second_column(File("a.xlsx", content.getvalue()), decimal="comma")["value"].to_list() == [
        1.234,
        1234,
        1.25e-11,
        None,
    ]
