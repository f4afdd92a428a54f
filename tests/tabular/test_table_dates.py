from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.user_series import DEMAND
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.values.date_formats import parse_period

MONTHS = [date(2018 + index // 12, index % 12 + 1, 1) for index in range(26)]
QUARTERS = MONTHS[::3]
DAYS = [date(2019, 12, 20) + timedelta(index) for index in range(50)]
MONDAYS = [date(2020, 11, 2) + timedelta(7 * index) for index in range(20)]
MONTH_NAMES = [
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "Jän Feb Mrz Apr Mai Jun Jul Aug Sept Okt Nov Dez",
    "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "ene feb mar abr may jun jul ago sep oct nov dic",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "jan feb mrt apr mei jun jul aug sep okt nov dec",
    "styczeń luty marzec kwiecień maj czerwiec lipiec sierpień wrzesień październik listopad grudzień",
    "Ocak Şubat Mart Nisan Mayıs Haziran Temmuz Ağustos Eylül Ekim Kasım Aralık",  # noqa: RUF001
    "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь",
]


def read_periods(texts, heading="when", **options):
    """Return the frequency, and the periods in file order."""
    text = f"{heading};n\n" + "".join(f"{cell};{number}\n" for number, cell in enumerate(texts))
    rows = DEMAND.parse(File("dates.csv", text.encode()), ReadOptions(**options)).rows.sort("value")
    return rows["frequency"][0], rows["period"].to_list()


def compute_month_end(day):
    return (day + timedelta(31)).replace(day=1) - timedelta(1)


def format_dates(pattern, days):
    return [
        pattern.format(
            d=day,
            end=compute_month_end(day),
            q=(day.month + 2) // 3,
            serial=(day - date(1899, 12, 30)).days,
            later=day + timedelta(6),
        )
        for day in days
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        *("{d:%Y-%m}", "{d:%Y/%m}", "{d.year}-{d.month}", "{d:%YM%m}", "{d.year}m{d.month}", "{d:%Y-M%m}", "{d:%Y%m}"),
        *("{d:%m/%Y}", "{d:%m.%Y}", "{d:%Y.%m}", "{d:%m/%y}", "{d:%y-%m}", "{d:%b %Y}", "{d:%Y %B}", "{d:%b-%y}"),
        *(
            "{d:%y-%b}",
            "{d:%b}'{d:%y}",
            "{d:%b%Y}",
            "{d:%B, %Y} (p)",
            "{d:%Y-%m}*",
            "{d.year}年{d.month}月",
            "{serial}",
        ),
        *("{d}", "{end}", "{d:%Y-%m}-15", "{d:%d/%m/%Y}", "{d:%m/%d/%Y}", "{d:%d.%m.%y}", "{d.month}/1/{d:%y}"),
        *("{end:%d/%m/%y}", "{d:%y-%m-%d}", "{d:%Y%m%d}", "{d}T00:00:00+09:00", "{end} 23:59:59", "{d:%Y%m}.0"),
    ],
)
def test_month_formats_are_parsed(pattern):
    assert read_periods(format_dates(pattern, MONTHS)) == ("month", MONTHS)


@pytest.mark.parametrize("names", MONTH_NAMES)
def test_localized_month_names_are_parsed(names):
    assert read_periods([f"{names.split()[day.month - 1]} {day.year}" for day in MONTHS]) == ("month", MONTHS)


@pytest.mark.parametrize(
    "pattern",
    [
        "{d.year}-Q{q}",
        "Q{q} {d.year}",
        "{d.year}Q{q}",
        "{q}Q{d:%y}",
        "Q{q}/{d:%y}",
        "{d.year} T{q}",
        "{q}. Quartal {d.year}",
        "{d}",
        "{d:%Y-%m}",
    ],
)
def test_quarter_formats_are_parsed(pattern):
    assert read_periods(format_dates(pattern, QUARTERS)) == ("quarter", QUARTERS)


def test_quarters_are_inferred_from_end_dates_headings_and_ranges():
    assert read_periods([compute_month_end(day) for day in MONTHS[2::3]]) == ("quarter", QUARTERS[:8])
    assert read_periods(format_dates("{d.year}-{q}", QUARTERS), heading="Quarter") == ("quarter", QUARTERS)
    assert read_periods(["Jan-Mar 2018", "Apr-Jun 2018"]) == ("quarter", QUARTERS[:2])


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "{d}",
            "{d.year}/{d.month}/{d.day}",
            "{d:%d/%m/%Y}",
            "{d:%m/%d/%y}",
            "{d:%d-%m-%y}",
            "{d:%d %b %Y}",
            "{serial}",
        ),
        *("{d:%d-%b-%y}", "{d:%A, %B %d, %Y}", "{d:%d%b%Y}", "{d:%Y%m%d}", "{d} 08:30", "{d:%m/%d/%Y} 12:00:00 AM"),
        *(
            "{d}T23:30:00.000-05:00",
            "{d} 00:00:00 UTC",
            "{d.year}年{d.month}月{d.day}日",
            "{serial}.5",
            "{d:%a %d.%m.%Y}",
        ),
    ],
)
def test_day_formats_are_parsed_in_descending_order(pattern):
    assert read_periods(format_dates(pattern, DAYS[::-1])) == ("day", DAYS[::-1])


@pytest.mark.parametrize(
    "pattern", ["{d:%G-W%V}", "{d:%GW%V}", "KW {d:%V/%G}", "{d:%G-W%V}-1", "{d}/{later}", "{d:%d/%m/%Y}"]
)
def test_week_formats_are_parsed(pattern):
    assert read_periods(format_dates(pattern, MONDAYS)) == ("week", MONDAYS)


@pytest.mark.parametrize("shift", range(7))
def test_weeks_keep_their_weekday(shift):
    days = [day + timedelta(shift) for day in MONDAYS if day.month != 1]
    assert read_periods(days) == ("week", days)


def test_heading_identifies_week_numbers_and_end_dates():
    assert read_periods(format_dates("{d:%G%V}", MONDAYS), heading="Week") == ("week", MONDAYS)
    assert read_periods(format_dates("{d:%G};{d:%V}", MONDAYS), heading="Year;Week") == ("week", MONDAYS)
    assert read_periods(format_dates("{later}", MONDAYS), heading="Week ending") == ("week", MONDAYS)


def test_ambiguous_field_order_requires_date_order():
    texts = format_dates("{d:%d/%m/%Y}", MONTHS[:6])
    with pytest.raises(TourcastError, match=r"cell A3.*01/02/2018.*--date-order dmy"):
        read_periods(texts)
    assert read_periods(texts, date_order="dmy") == read_periods(texts, heading="Month") == ("month", MONTHS[:6])
    assert read_periods(texts, date_order="mdy") == ("day", [date(2018, 1, day) for day in range(1, 7)])


def test_mixed_field_orders_are_rejected():
    with pytest.raises(TourcastError, match=r"cell A4.*01/15/2019"):
        read_periods(["13/01/2019", "14/01/2019", "01/15/2019"])


def test_day_month_swap_by_a_spreadsheet_is_undone():
    texts = [f"{day:%Y-%d-%m} 00:00:00" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in DAYS]
    assert read_periods(texts) == ("day", DAYS)


def test_local_midnights_exported_in_utc_stay_in_their_month():
    assert read_periods([f"{day - timedelta(1)}T{22 if 3 < day.month < 11 else 23}:00:00Z" for day in MONTHS]) == (
        "month",
        MONTHS,
    )


@pytest.mark.parametrize("pattern", ["{d:%b-%d}", "{d:%d/%m}", "{d:%d %b}"])
@pytest.mark.parametrize("count", [20, 90, 365])
def test_days_without_a_year_are_rejected(pattern, count):
    with pytest.raises(TourcastError, match="year"):
        read_periods(format_dates(pattern, [date(2019, 1, 10) + timedelta(index) for index in range(count)]))


def test_too_few_or_irregular_dates_require_frequency():
    assert read_periods(["2019-03-01"]) == read_periods(["2019-03"]) == ("month", [date(2019, 3, 1)])
    with pytest.raises(TourcastError, match="--frequency"):
        read_periods(["2019-03-14"])
    assert read_periods(["2019-03-01"], frequency="day") == ("day", [date(2019, 3, 1)])
    uneven = ["2019-01-03", "2019-01-19", "2019-02-01", "2019-02-20"]
    with pytest.raises(TourcastError, match="--frequency"):
        read_periods(uneven)
    assert read_periods(uneven, frequency="month", duplicates="sum") == ("month", [date(2019, 1, 1), date(2019, 2, 1)])


def test_a_season_of_a_few_months_a_year_is_monthly():
    summers = [day for day in MONTHS if 6 <= day.month <= 8]
    assert read_periods(summers) == ("month", summers)


@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)), st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%Y%m%d"]))
def test_full_dates_round_trip(day, pattern):
    assert parse_period(day.strftime(pattern)) == ("day", day, day, day)
