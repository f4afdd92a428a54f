"""NTTO's I-94 workbook: monthly arrivals in the United States by country of residence."""

from collections.abc import Iterator
from datetime import date

import polars as pl
from pydantic import Field

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.sources.download_options import Url
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.ntto import WorkbookOptions, fetch_workbook
from tourcast_dagster.sources.publishers.parsing import build_observations, parse_period_labels, select_cells
from tourcast_dagster.tabular.formats.loading import list_sheet_names, read_grid
from tourcast_dagster.tabular.grid import Grid

_SHEET = "Monthly"
_NAME_COLUMN, _REGION_COLUMN, _FIRST_MONTH_COLUMN = 1, 2, 3
_TOTAL = "TOTAL ALL COUNTRIES"
_LAG_DAYS = 18
# Canada and Mexico supply their own counts, two releases later. The shortest two months have 59 days.
_LATE_LAG_DAYS = _LAG_DAYS + 59
# The workbook's notes say that Mexico's earlier figures exclude land visitors who stay near the border.
_MEXICO_BREAK_DATE = date(2005, 1, 1)


class Options(WorkbookOptions):
    page_url: Url = Field("https://www.trade.gov/i-94-arrivals-program", description="The page with the workbook link.")
    url: Url = Field(
        "https://www.trade.gov/sites/default/files/2024-06/"
        "Monthly%20Arrivals%202000%20to%20Present%20%E2%80%93%20Country%20of%20Residence%20%28COR%29_1.xlsx",
        description="The workbook, if the page has no link to it. Once you set this, the page is not requested.",
    )


def download_files(request: DownloadRequest, options: Options) -> Iterator[File]:
    yield fetch_workbook(options, ("Monthly Arrivals", "(COR)"))


def parse_file(file: File, options: Options) -> ParseResult:
    grid = _read_monthly_sheet(file)
    months, markets = _parse_month_columns(grid), _parse_market_rows(grid)
    cells = select_cells(grid, markets["row"], months["column"])
    # Some of Mexico's cells are floats just below the whole number.
    table = cells.to_frame(value=cells.parse_numbers().round()).join(markets, on="row").join(months, on="column")
    is_late = pl.col.market.str.contains(f"^(Canada|Mexico|{_TOTAL})")
    is_break = pl.col.market.is_in(["Mexico", _TOTAL]) & (pl.col.period == _MEXICO_BREAK_DATE)
    is_preliminary = pl.col.preliminary & pl.col.value.is_not_null()
    table = table.with_columns(
        lag_days=pl.when(is_late).then(_LATE_LAG_DAYS).otherwise(_LAG_DAYS),
        flag=pl.when(is_break).then(pl.lit("b")).when(is_preliminary).then(pl.lit("p")),
    )
    return ParseResult(build_observations(file.name, table, variable="arrivals", frequency="month"))


def _read_monthly_sheet(file: File) -> Grid:
    sheets = list_sheet_names(file)
    grid = read_grid(file, _SHEET if _SHEET in sheets else None)
    if _SHEET not in sheets or grid.width <= _FIRST_MONTH_COLUMN:
        raise TourcastError(
            f"{file.name} is not NTTO's I-94 workbook, which has the months across a sheet named '{_SHEET}'. "
            "Download 'Monthly Arrivals 2000 to Present - Country of Residence (COR)'."
        )
    title = (grid.get_cell(0, _NAME_COLUMN) or "").lower()
    if "citizenship" in title and "residence" not in title:
        raise TourcastError(f"{file.name} counts by citizenship (COC). Download the one by country of residence (COR).")
    return grid


def _parse_month_columns(grid: Grid) -> pl.DataFrame:
    labels = pl.Series(grid.get_row(0)[_FIRST_MONTH_COLUMN:], dtype=pl.String)
    periods = parse_period_labels(labels)["period"].to_list()
    month_count = max((offset + 1 for offset, period in enumerate(periods) if period), default=1)
    for offset in range(month_count):
        if periods[0] is None or periods[offset] != Frequency.MONTH.shift_period(periods[0], offset):
            raise TourcastError(
                f"{grid.format_location(0, _FIRST_MONTH_COLUMN + offset)}: the header must list consecutive months, "
                f"but reads '{labels[offset] or ''}'. Download the workbook again, and add it unmodified."
            )
    months = pl.DataFrame({"period": periods, "preliminary": labels.str.contains("(?i)prelim|advance")})
    return months.head(month_count).with_columns(column=pl.int_range(month_count) + _FIRST_MONTH_COLUMN)


def _parse_market_rows(grid: Grid) -> pl.DataFrame:
    markets = pl.DataFrame({"market": grid.get_column(_NAME_COLUMN), "region": grid.get_column(_REGION_COLUMN)})
    markets = markets.with_columns(row=pl.int_range(grid.height)).slice(1).drop_nulls("market")
    if _TOTAL not in markets["market"] or markets["region"].is_null().all():
        raise TourcastError(
            f"{grid.title} is not NTTO's table of arrivals: it lacks the row '{_TOTAL}' or the countries' regions. "
            "Download the workbook again, and add it unmodified."
        )
    aggregate = pl.when(pl.col.market == _TOTAL).then(pl.lit(Kind.TOTAL.value)).otherwise(pl.lit(Kind.SUBTOTAL.value))
    kind = pl.when(pl.col.region.is_null()).then(aggregate).otherwise(pl.lit(Kind.MARKET.value))
    return markets.with_columns(kind=kind)


SOURCE = Source(parse_file, Options, download_files)
