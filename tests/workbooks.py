"""Small workbooks in the publishers' layouts, with their quirks. Values are lists; None is an empty cell."""

import io
import zipfile
from datetime import date
from itertools import zip_longest

import xlsxwriter

from tourcast_dagster.domain.series import Frequency

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
REGIONS = ["Europe", "Caribbean", "Asia", "South America", "Central America", "Oceania", "Middle East", "Africa"]
GEM_NAMES = {
    "cpi": "CPI Price, nominal, not seas. adj..xlsx",
    "exchange_rate": "Exchange rate, new LCU per USD extended backward, period average.xlsx",
    "exchange_rate:official": "Official exchange rate, LCU per USD, period average.xlsx",
    "gdp": "GDP at market prices, constant 2010 US$, millions, seas. adj..xlsx",
    "gdp:lcu": "GDP at market prices, constant 2010 LCU, millions, seas. adj..xlsx",
    "production": "Industrial Production, constant 2010 US$, seas. adj..xlsx",
}


def build_workbook(sheets):
    """Return the bytes of an .xlsx file with `{sheet name: rows}`; the output is deterministic."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        book.set_properties({"created": date(2020, 1, 1)})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return buffer.getvalue()


def build_ntto_inbound(countries, first=date(2015, 1, 1)):
    """`{country: monthly arrivals}`. Give Canada and Mexico two values fewer, as NTTO does; totals are computed."""
    count = max(map(len, countries.values()))
    months = [Frequency.MONTH.shift_period(first, step) for step in range(count)]
    header = [month.replace(day=3) if month.year < 2017 else f"{month.year}-{month.month}" for month in months]
    header[-1] = f"{months[-1]:%Y-%m}\nPreliminary"
    overseas = _sum_columns(values for name, values in countries.items() if name not in ("Canada", "Mexico"))
    rows = [
        ["International Visitors--\n 1) Country of Residence", "World \nRegion", *header, None, None, "Notes:"],
        [],
        ["TOTAL ALL COUNTRIES", None, *_sum_columns(countries.values())[: min(map(len, countries.values()))]],
        [],
        ["OVERSEAS", None, *overseas],
        [],
        *([name, "A region", *values] for name, values in countries.items()),
    ]
    numbered = [[index + 1, *row] for index, row in enumerate(rows)]
    return build_workbook({"Monthly": numbered, "Monthly Y-o-Y % Change": [["not", "read"]]})


def build_ntto_outbound(regions, first_year=2015):
    """`{region: monthly departures from January of first_year}` for all eight of `REGIONS`."""
    sheets = {}
    for offset in reversed(range(0, len(regions["Europe"]), 12)):
        year = first_year + offset // 12
        values = [list(regions[name][offset : offset + 12]) for name in REGIONS]
        header = ["Regions", "Janrev" if year == 2017 else "Jan", *MONTHS[1:], "YTD"]
        sheets[f"{year}rev" if year == 2020 else str(year)] = [
            ["U.S. CITIZEN TRAVEL TO INTERNATIONAL REGIONS"],
            ["Released: some day"],
            [],
            header,
            *([f"{name} ", *row] for name, row in zip(REGIONS, values, strict=True)),
            [],
            ["Total Overseas (2)", *(_sum_columns(values) + [0] * 12)[:12]],
            [],
            header,
            *([name, *[1] * 12] for name in REGIONS),
        ]
        sheets[f"{year % 100}-Graph"] = [["A chart"]]
    return build_workbook(sheets)


def build_gem_workbook(countries, first=date(2015, 1, 1), quarterly=False):
    """`{World Bank country name: values}`. Use one of `GEM_NAMES` as its file name, which selects the variable."""
    rows = [["", *countries], []]
    for step, values in enumerate(zip_longest(*countries.values())):
        period = (Frequency.QUARTER if quarterly else Frequency.MONTH).shift_period(first, step)
        label = f"{period.year}Q{period.month // 3 + 1}" if quarterly else f"{period:%YM%m}"
        rows.append([label, *("NA" if value is None else value for value in values)])
    return build_workbook({"annual": [["", *countries]], "quarterly" if quarterly else "monthly": rows})


def build_zip_archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _sum_columns(rows):
    return [sum(value for value in column if isinstance(value, int | float)) for column in zip_longest(*rows)]
