"""Euros per US dollar for each member of the euro area, from the area's rate and the members' former currencies."""

from datetime import date

import polars as pl

# The year of adoption, and the irrevocable rate in former units per euro.
MEMBERS = {
    "AUT": (1999, 13.7603),
    "BEL": (1999, 40.3399),
    "BGR": (2026, 1.95583),
    "CYP": (2008, 0.585274),
    "DEU": (1999, 1.95583),
    "ESP": (1999, 166.386),
    "EST": (2011, 15.6466),
    "FIN": (1999, 5.94573),
    "FRA": (1999, 6.55957),
    "GRC": (2001, 340.750),
    "HRV": (2023, 7.53450),
    "IRL": (1999, 0.787564),
    "ITA": (1999, 1936.27),
    "LTU": (2015, 3.45280),
    "LUX": (1999, 40.3399),
    "LVA": (2014, 0.702804),
    "MLT": (2008, 0.429300),
    "NLD": (1999, 2.20371),
    "PRT": (1999, 200.482),
    "SVK": (2009, 30.1260),
    "SVN": (2007, 239.640),
}


def expand_euro_area(rates: pl.DataFrame, area_code: str) -> pl.DataFrame:
    """Replace the rows of `area_code` in `rates` (per US dollar) with rows for each member.

    Before adoption, a member has its legacy currency at the fixed rate if `rates` contains it, else the area's rate.
    """
    rows = [(code, date(year, 1, 1), rate) for code, (year, rate) in MEMBERS.items()]
    members = pl.DataFrame(rows, schema=["market", "adopted", "fixed"], orient="row")
    legacy_rates = rates.join(members, on="market").filter(pl.col.period < pl.col.adopted).drop_nulls("value")
    legacy_rates = legacy_rates.with_columns(pl.col.value / pl.col.fixed).select(rates.columns)
    area_rates = rates.filter(market=area_code).drop("market").join(members, how="cross").select(rates.columns)
    non_members = rates.filter(~pl.col.market.is_in([area_code, *MEMBERS]))
    return pl.concat([non_members, legacy_rates, area_rates.join(legacy_rates, on=["market", "period"], how="anti")])
