"""For each example query: the tables that replace those of `build_test_tables()`, and the rows computed by hand.

By default Japan has 100,000 and Peru 50,000 a month to June 2026, and their forecasts are 10% higher.
"""

from datetime import date

from tests.table_fixtures import build_table, build_test_tables

JUNE = date(2026, 6, 1)
TOTAL = {"market": "All markets", "is_group": True, "year": 2026, "span_label": "2026"}
ACCURACY = [
    {"market": "Japan", "mode": "ex_ante", "horizon": 1, "mape": 4.0, "mase": 0.5, "coverage_80": 0.7},
    {"market": "Peru", "mode": "ex_ante", "horizon": 1, "mape": 8.0, "mase": 1.0, "coverage_80": 0.9},
    {"market": "Peru", "mode": "ex_ante", "horizon": None, "mape": 99.0},
    {"market": "Peru", "mode": "ex_post", "horizon": 1, "mape": 99.0},
]
CHANGE = {"earlier_forecast": 100, "revisions": 1, "new_actuals": 2, "reforecast": -4, "adjustments": 8}
STATUSES = [{"last_period": JUNE, "status": "ok"}, {"last_period": date(2026, 1, 1), "status": "stale"}]
HISTORY = [
    {"market": "Japan", "is_final": True, "latest_actual": 100.0},
    {"market": "Japan", "is_final": False, "latest_actual": 100.0},
    {"market": "Mexico", "is_final": True, "latest_actual": None},
    {"market": "Peru", "is_final": True, "latest_actual": 125.0},
]
PUBLISHED = {"release": "r", "period": JUNE, "horizon": 1, "forecast": 110, "lower_80": 95, "upper_80": 120}
TARGETS = [
    {"market": "Japan", "is_forecast": True, "target": 90, "gap_to_target": 10, "target_probability": 0.8},
    {"market": "Peru", "is_forecast": True, "target": 120, "gap_to_target": -20, "target_probability": 0.1},
    {"market": "Chad", "is_forecast": False, "target": 50},
    {"market": "Mexico", "is_forecast": True},
]

CASES = {
    "accuracy_by_horizon": (
        {"accuracy": build_table("accuracy", ACCURACY, model="tourcast", window="all")},
        [("visits", "tourcast", 1, 6, 0.75, 0.8)],
    ),
    "change_waterfall": (
        {"forecast_changes": build_table("forecast_changes", {"is_previous": [True, False]}, **TOTAL, **CHANGE)},
        [
            ("visits", "2026", 1, "Last release", 100),
            ("visits", "2026", 2, "Revised history", 1),
            ("visits", "2026", 3, "New actuals", 2),
            ("visits", "2026", 4, "Re-forecast", -4),
            ("visits", "2026", 5, "Adjustments", 8),
        ],
    ),
    # Of 16 quarters of actuals, from 2024 to 2027, the last 12 are shown.
    "fan_chart": (
        build_test_tables(["Japan"], "quarter", past=16, horizon=1, level=100.0),
        [
            *(
                ("visits", "Japan", date(year, month, 1), 100, None, None, None, None, None, False)
                for year in (2025, 2026, 2027)
                for month in (1, 4, 7, 10)
            ),
            ("visits", "Japan", date(2028, 1, 1), None, 110, 99, 121, 88, 132, False),
        ],
    ),
    "freshness": (
        {"data_status": build_table("data_status", STATUSES, source="demand", credit="Board")},
        [("2026-07-01-1", date(2026, 7, 1), False, "demand", "Board", JUNE, 1)],
    ),
    "market_shares": (
        {},
        [
            ("visits", "2026", "Japan", None, 1_260_000, 2 / 3, 60 / 1800),
            ("visits", "2026", "Peru", None, 630_000, 1 / 3, 30 / 1800),
            ("visits", "2027", "Japan", None, 1_320_000, 2 / 3, 60 / 1890),
            ("visits", "2027", "Peru", None, 660_000, 1 / 3, 30 / 1890),
        ],
    ),
    "published_against_actual": (
        {"forecast_history": build_table("forecast_history", HISTORY, **PUBLISHED)},
        [
            ("visits", "Japan", "r", JUNE, 1, 110, 100, 0.1, True),
            ("visits", "Peru", "r", JUNE, 1, 110, 125, -0.12, False),
        ],
    ),
    "scenarios": (
        {
            "scenario_outlook": build_table(
                "scenario_outlook", {"span": ["year", "quarter"]}, **TOTAL, scenario="strike", forecast=90, effect=-10
            )
        },
        [("visits", "strike", "2026", 90, -10, -0.1)],
    ),
    "targets": (
        {
            "outlook": build_table(
                "outlook", TARGETS, is_group=False, span_label="2026", actual_to_date=40, forecast=100
            )
        },
        [
            ("visits", "Peru", False, "2026", 120, 40, 100, -20, 0.1),
            ("visits", "Japan", False, "2026", 90, 40, 100, 10, 0.8),
        ],
    ),
    "year_outlook": (
        {},
        [
            ("visits", "All markets", "2026", 1_890_000, 1_701_000, 2_079_000, 0.05, None),
            ("visits", "All markets", "2027", 1_980_000, 1_782_000, 2_178_000, 90 / 1890, None),
        ],
    ),
}
