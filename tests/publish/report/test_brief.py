from datetime import date

import polars as pl
import pytest

from tests.table_fixtures import build_table, build_test_tables
from tourcast_dagster.publish.report.brief import build_brief, format_credits, list_demand_warnings
from tourcast_dagster.publish.report.views import build_views

MINUS = "\N{MINUS SIGN}"


def build_first_brief(tables):
    return build_brief(build_views(tables)[0])


def test_the_lead_gives_this_year_and_next():
    # 150k a month until June 2026, then 165k: 1.89m after 1.80m, then 1.98m.
    assert (
        build_first_brief(build_test_tables()).lead
        == "Total demand is forecast at 1.89m in 2026, up 5.0%, and 1.98m in 2027, up 4.8%."
    )


def test_a_long_horizon_does_not_push_this_year_out_of_the_brief():
    assert [span["span_label"] for span in build_views(build_test_tables(horizon=66))[0].spans] == [
        "2025",
        "2026",
        "2027",
    ]


def test_an_averaged_measure_is_not_called_a_total():
    lead = build_first_brief(build_test_tables(aggregate="mean", level=80.0)).lead
    assert lead.startswith("The average of all markets is forecast at 63")


def test_one_market_is_named_in_place_of_the_total():
    assert build_first_brief(build_test_tables(["Japan"])).lead.startswith("Japan is forecast at 1.26m in 2026")


@pytest.mark.parametrize(
    ("horizon", "lead"),
    [
        # 150 a day until 29 February, then 165: 60 x 150 + 31 x 165.
        (40, "Total demand is forecast at 6,600 over the 40 days after 29 Feb 2024, and 14.1k in 2024 Q1."),
        (10, "Total demand is forecast at 1,650 over the 10 days after 29 Feb 2024."),
    ],
)
def test_without_a_whole_year_the_lead_gives_the_horizon_total(horizon, lead):
    assert build_first_brief(build_test_tables(frequency="day", past=60, horizon=horizon, level=100.0)).lead == lead


def test_a_change_is_split_into_its_causes_and_its_markets():
    parts = {"new_actuals": 10_000, "reforecast": -40_000, "adjustments": 0, "revisions": 0}
    now = {"earlier_release": "2026-06-01-10", "is_previous": True, "earlier_forecast": 1_920_000, "change": -30_000}
    budget = now | {"earlier_release": "2026-01-01-9", "earlier_label": "Budget", "is_previous": False, "change": 5_000}
    rows = [
        {"market": "All markets", "is_group": True} | now | parts,
        {"market": "All markets", "is_group": True} | budget | parts,
        {"market": "Peru", "is_group": False} | now | parts,
    ]
    tables = build_test_tables() | {
        "forecast_changes": build_table("forecast_changes", rows, year=2026, span_label="2026")
    }
    assert build_first_brief(tables).sections["What changed"] == [
        f"2026 is down 30.0k (1.6%) since the last release: "
        f"{MINUS}40.0k from the re-forecast and +10.0k from new actuals.",
        f"Largest changes to 2026: Peru ({MINUS}30.0k).",
        "2026 is up 5,000 (0.3%) since “Budget”.",
    ]


def test_only_the_newest_actuals_are_surprises_even_after_a_second_run_on_them():
    tables = build_test_tables()
    # The release from June's own origin is an earlier run of this month.
    history = [{"market": "Japan", "origin": date(2026, month, 1)} for month in (4, 5, 6)]
    tables["forecast_history"] = build_table("forecast_history", history)
    scored = (pl.col("market") == "Japan") & pl.col("period").is_between(date(2026, 5, 1), date(2026, 6, 1))
    tables["timeline"] = tables["timeline"].with_columns(
        last_forecast=pl.when(scored).then(70_000.0), is_surprise=scored
    )
    assert build_first_brief(tables).sections["Surprises"] == [
        "1 of 1 new actual fell outside the 95% range.",
        "Japan, Jun 2026: 100k against a forecast of 70.0k.",
    ]


def test_targets_and_adjustments_are_stated():
    tables = build_test_tables()
    this = (pl.col("market") == "All markets") & (pl.col("span_label") == "2027")
    tables["outlook"] = tables["outlook"].with_columns(
        target=pl.when(this).then(2e6),
        gap_to_target=-20_000.0,
        target_probability=0.41,
        unadjusted=pl.col("forecast") - this * 15_000,
    )
    tables["adjustments"] = build_table("adjustments", [{"market": "Peru", "reason": "New route"}])
    lines = build_first_brief(tables).sections["Behind the figures"]
    assert "2027 is 20.0k below its target of 2.00m. The chance of reaching it is 40%." in lines
    assert "The analyst adjusted Peru for “New route”, moving 2027 by +15.0k." in lines


def test_a_market_without_a_forecast_is_named():
    tables = build_test_tables(["Japan", "Peru", "Chad"])
    tables["forecasts"] = tables["forecasts"].filter(pl.col("market") != "Chad")
    assert (
        "No forecast could be made for Chad, which the totals leave out."
        in build_first_brief(tables).sections["The data"]
    )


def test_a_demand_fault_is_a_warning_and_a_driver_fault_is_a_note():
    used = {"frequency": "month", "last_period": date(2026, 3, 1), "message": None}
    rows = [
        used | {"source": "ntto", "holds": "demand", "market": "Peru", "status": "stale", "credit": "NTTO"},
        used | {"source": "oecd", "holds": "drivers", "market": "PER", "status": "failed", "credit": "OECD."},
        {"source": "imf", "holds": "drivers", "status": "no data", "credit": "IMF"},
    ]
    tables = build_test_tables() | {"data_status": build_table("data_status", rows)}
    assert list_demand_warnings(tables) == ["The source ntto is overdue for Peru, with nothing after Mar 2026."]
    assert build_first_brief(tables).sections["The data"][1:] == [
        "Driver data could not be updated: oecd.",
        "Driver data is missing: imf.",
    ]
    assert format_credits(tables) == "Sources: NTTO; OECD."


def test_a_gap_in_one_market_is_a_gap_in_the_total_and_not_a_dip():
    tables = build_test_tables()
    gap = (pl.col("market") == "Peru") & (pl.col("period") == date(2025, 3, 1))
    tables["timeline"] = tables["timeline"].with_columns(value=pl.when(~gap).then("value"))
    line = build_views(tables)[0].build_subject_timeline(date(2025, 2, 1))
    assert line["value"].head(3).to_list() == [150_000, None, 150_000]


@pytest.mark.parametrize(
    ("adjusted", "ending"), [(["Japan", "Peru"], ", against 9.0% for the model alone."), (["Peru"], ".")]
)
def test_adjustments_are_compared_only_on_the_same_markets(adjusted, ending):
    rows = [{"market": "Japan", "model": "tourcast", "mape": 4.0}, {"market": "Peru", "model": "tourcast", "mape": 6.0}]
    rows += [{"market": market, "model": "unadjusted", "mape": 9.0} for market in adjusted]
    tables = build_test_tables() | {"accuracy": build_table("accuracy", rows, mode="live", window="all", count=3)}
    line = build_first_brief(tables).sections["Behind the figures"][-1]
    assert line == f"In the median market, 6 published forecasts missed by 5.0% on average{ending}"
