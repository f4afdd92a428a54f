"""Evaluation panels of real monthly arrivals, with columns `market, month, arrivals`, from 2005."""

from collections.abc import Sequence
from datetime import date
from functools import cache

import polars as pl

from benchmarks import DATA
from benchmarks.late_panels import simulate_late_reopening
from benchmarks.published_files import read_observations
from tourcast_dagster.domain.countries import find_country_code

MAIN_GROUP, FIRST_HOLDOUT, FINAL_HOLDOUT = "Main panels", "Set aside at first", "Set aside to the end"
LATE_GROUP, SIMULATED_GROUP = "Real markets that came back late", "Simulated late reopenings"
ERAS = {
    "normal": ("2017-12", "2018-06", "2018-12"),
    "recovery": ("2021-09", "2022-03", "2022-09"),
    "after": tuple(f"{year}-{month:02}" for year in (2023, 2024) for month in (3, 6, 9, 12)),
}
_ORIGINS = tuple(origin for era in ERAS.values() for origin in era)
HORIZON = 12
_START = date(2005, 1, 1)
_MIN_HISTORY_MONTHS = 36
_PACIFIC = ("AUS", "CHN", "HKG", "IDN", "JPN", "KOR", "MYS", "NZL", "PHL", "SGP", "THA", "TWN", "VNM")


@cache
def load_panels() -> dict[str, dict[str, pl.DataFrame]]:
    main = {
        name: pl.read_csv(DATA / "panels" / f"{name}.csv", try_parse_dates=True)
        for name in ("us_inbound", "us_outbound", "europe")
    }
    eurostat = _select_markets(
        read_observations("eurostat", DATA / "macro" / "eurostat" / "estat_tour_occ_arm_2026-05.tsv")
    )
    main_countries = {find_country_code(code) for code in main["europe"]["market"].unique()}
    other_europe = eurostat.filter(
        pl.col("market").is_in(
            [name for name in eurostat["market"].unique() if find_country_code(name) not in main_countries]
        )
    )
    ntto = _select_markets(read_observations("ntto_inbound", DATA / "us" / "ntto_i94_cor_monthly_2026-06.xlsx"))
    smaller_markets = (
        ntto.filter(~pl.col("market").is_in(main["us_inbound"]["market"].unique().to_list()))
        .group_by("market")
        .agg(pl.col("arrivals").filter(pl.col("month").dt.year() == 2019).sum())
        .sort("arrivals", "market", descending=True)["market"]
        .to_list()
    )
    groups = {
        MAIN_GROUP: main,
        FIRST_HOLDOUT: {
            "other_europe": other_europe.filter(variable="arrivals"),
            "us_inbound_22_to_100": ntto.filter(pl.col("market").is_in(smaller_markets[1:80:2])),
            "china_outbound": _read_china_outbound(),
        },
        FINAL_HOLDOUT: {
            "other_europe_domestic": other_europe.filter(variable="arrivals:DOM:I551-I553"),
            "us_inbound_101_to_140": ntto.filter(pl.col("market").is_in(smaller_markets[80:120])),
        },
    }
    real = {
        group: {name: _normalize_panel(frame) for name, frame in frames.items()} for group, frames in groups.items()
    }
    return real | _build_late_panels(real[MAIN_GROUP], _normalize_panel(ntto), smaller_markets)


def _build_late_panels(
    main: dict[str, pl.DataFrame], ntto: pl.DataFrame, smaller_markets: list[str]
) -> dict[str, dict[str, pl.DataFrame]]:
    market, us_reopening = pl.col("market"), date(2021, 10, 1)
    pacific = [name for name in ntto["market"].unique() if find_country_code(name) in _PACIFIC]
    return {
        LATE_GROUP: {
            "us_inbound_pacific": ntto.filter(market.is_in(pacific)),
            "us_outbound_pacific": main["us_outbound"].filter(market.is_in(["Asia", "Oceania"])),
        },
        SIMULATED_GROUP: {
            "us_inbound_2022_03": simulate_late_reopening(main["us_inbound"], us_reopening, date(2022, 2, 1)),
            "us_inbound_2022_10": simulate_late_reopening(main["us_inbound"], us_reopening, date(2022, 9, 1)),
            "us_inbound_2023_02": simulate_late_reopening(main["us_inbound"], us_reopening, date(2023, 1, 1)),
            "us_smaller_2022_07": simulate_late_reopening(
                ntto.filter(market.is_in(smaller_markets[:40:2])), us_reopening, date(2022, 6, 1)
            ),
            "us_outbound_2022_08": simulate_late_reopening(main["us_outbound"], date(2021, 2, 1), date(2022, 7, 1)),
            "europe_2022_05": simulate_late_reopening(main["europe"], date(2021, 4, 1), date(2022, 4, 1)),
        },
    }


def build_cases(panel: pl.DataFrame, origin_months: Sequence[str] = _ORIGINS) -> pl.DataFrame:
    """Return `market, origin, horizon, actual` for each case with sufficient history and all `HORIZON` actuals."""
    origins = pl.DataFrame({"origin": origin_months})
    month, origin = pl.col("month").dt, pl.col("origin").str.to_date("%Y-%m").dt
    steps = (month.year() - origin.year()) * 12 + month.month().cast(pl.Int32) - origin.month().cast(pl.Int32)
    horizon, case_key = pl.col("horizon"), ("market", "origin")
    is_in_horizon = horizon.is_between(1, HORIZON)
    return (
        panel.join(origins, how="cross")
        .with_columns(horizon=steps.cast(pl.Int64))
        .filter(
            is_in_horizon,
            horizon.is_between(0, HORIZON).sum().over(case_key) == HORIZON + 1,
            (horizon <= 0).sum().over(case_key) >= _MIN_HISTORY_MONTHS,
            pl.col("arrivals").filter(is_in_horizon).sum().over(case_key) > 0,
        )
        .select(*case_key, "horizon", actual="arrivals")
        .sort(*case_key, "horizon")
    )


def _select_markets(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(kind="market").rename({"period": "month", "value": "arrivals"})


def _read_china_outbound() -> pl.DataFrame:
    """Read the 20 destinations of the second Tourism Forecasting Competition."""
    wide = pl.read_excel(
        DATA / "search" / "baidu" / "competition2" / "arrivals.xlsx", sheet_id=2, infer_schema_length=0
    )
    month = wide.columns[0]
    return wide.unpivot(index=month, variable_name="market", value_name="arrivals").with_columns(
        month=pl.col(month).str.to_date("%YM%m")
    )


def _normalize_panel(frame: pl.DataFrame) -> pl.DataFrame:
    numeric = frame.select("market", "month", pl.col("arrivals").cast(pl.Float64, strict=False))
    return numeric.drop_nulls().filter(pl.col("month") >= _START).sort("market", "month")
