"""Each learner's error over seasonal naive's on the three monthly panels, with default settings.

    python -m benchmarks.learners [MODEL ...]

A case is one market at one origin, 12 months ahead. Its error is the sum of absolute errors over the sum of actuals.
"""

import sys
from datetime import date
from time import process_time

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import print_table
from benchmarks.walk_forward import SeriesPanel, build_monthly_panel

PANELS = ("us_inbound", "us_outbound", "europe")
LEARNERS = ("random_forest", "xgboost", "lstm", "gru", "chronos2")
# No test window includes the pandemic, but the later origins have it in their history.
ERAS = {
    "before": [date(2017, 12, 1), date(2018, 6, 1), date(2018, 12, 1)],
    "after": [date(year, month, 1) for year in (2023, 2024) for month in (3, 6, 9, 12)],
}


def _compute_error(panel: SeriesPanel, model: str, era: str) -> float:
    cases = panel.run_backtest(model, ERAS[era], 12)
    return float(np.mean([np.abs(case.errors).sum() / case.actual.sum() for case in cases]))


def main(models: tuple[str, ...]) -> None:
    panels = {
        name: build_monthly_panel(pl.read_csv(DATA / "panels" / f"{name}.csv", try_parse_dates=True)) for name in PANELS
    }
    cells = [(name, era) for era in ERAS for name in PANELS]
    naive_errors = [_compute_error(panels[name], "snaive", era) for name, era in cells]
    rows = [["`snaive`, error", *(f"{error:.1%}" for error in naive_errors), ""]]
    for model in models:
        started = process_time()
        ratios = [
            _compute_error(panels[name], model, era) / naive_error
            for (name, era), naive_error in zip(cells, naive_errors, strict=True)
        ]
        rows.append([f"`{model}`", *(f"{ratio:.2f}" for ratio in ratios), round(process_time() - started)])
    print_table("Error over seasonal naive's", ["model", *map(", ".join, cells), "CPU seconds"], rows)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or LEARNERS)
