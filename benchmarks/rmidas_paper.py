"""The RMIDAS paper's Tables 2 to 4 for US arrivals, replicated, and its search models on Baidu series.

    python -m benchmarks.rmidas_paper [normal] [recovery] [search]

No US Google Trends history is available, so M5, M6, M8 and M9 run only in `search`.
See docs/benchmarks/papers-rmidas-bayesbag.md.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import format_comparison, print_table
from benchmarks.paper_backtests import NO_DISRUPTIONS, compute_mean_score, run_backtest
from benchmarks.published_files import RECEIVED_ON, build_demand_histories, load_economic_histories, read_observations
from benchmarks.walk_forward import build_series
from tourcast_dagster.config.dataset import Dataset, MarketSettings
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.evaluation.accuracy import compute_accuracy
from tourcast_dagster.evaluation.comparison import compute_model_comparison
from tourcast_dagster.evaluation.diebold_mariano import compute_diebold_mariano
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.vintages import Vintage

MARKETS = ("Mexico", "Canada", "United Kingdom", "Japan", "South Korea", "Brazil")
# The paper's MAPE in each market and at each horizon shown, then its MAPE, RMSE and MASE over all of them.
NORMAL = {
    "M1": (5.58, 3.53, 6.14, 5.67, 7.62, 7.82, 6.75, 6.10, 6.20, 4.13, 6.06, 43_805, 0.766),
    "M2": (5.69, 5.40, 6.06, 5.10, 9.65, 12.95, 4.40, 6.57, 7.79, 9.95, 7.47, 54_563, 0.935),
    "M3": (5.69, 5.16, 6.31, 5.72, 12.28, 12.74, 4.93, 7.15, 8.06, 11.21, 7.98, 57_476, 1.018),
    "M4": (5.19, 4.75, 4.54, 4.22, 6.67, 7.49, 5.31, 5.53, 5.50, 5.07, 5.48, 47_677, 0.710),
    "M5": (4.93, 4.59, 4.57, 4.28, 6.94, 6.61, 5.19, 5.42, 5.41, 4.84, 5.32, 47_130, 0.695),
    "M6": (5.62, 4.44, 4.33, 4.18, 6.73, 6.43, 5.19, 5.34, 5.22, 4.88, 5.29, 49_121, 0.691),
    "M7": (4.84, 3.88, 3.75, 4.35, 6.13, 5.18, 4.78, 4.60, 4.71, 4.50, 4.69, 42_790, 0.610),
    "M8": (4.93, 3.83, 3.59, 4.54, 6.01, 4.82, 4.75, 4.50, 4.71, 4.40, 4.62, 41_852, 0.600),
    "M9": (4.75, 3.50, 3.42, 4.06, 6.12, 4.61, 4.69, 4.44, 4.33, 4.08, 4.41, 39_674, 0.577),
}  # fmt: skip
RECOVERY = {
    "M1": (21.41, 48.42, 51.24, 37.78, 47.45, 53.87, 30.79, 41.95, 41.01, 55.31, 43.36, 89_549, 0.576),
    "M2": (31.70, 65.74, 70.58, 52.37, 55.85, 70.25, 38.00, 45.80, 56.01, 74.86, 57.75, 113_831, 0.687),
    "M3": (23.84, 51.65, 51.88, 33.81, 41.36, 58.73, 31.70, 42.77, 43.00, 52.72, 43.55, 95_956, 0.588),
    "M4": (15.50, 29.43, 42.40, 26.50, 22.42, 39.85, 29.31, 30.50, 28.39, 31.14, 29.35, 60_634, 0.395),
    "M5": (14.60, 27.46, 40.55, 23.61, 24.01, 43.10, 27.77, 29.04, 28.39, 31.18, 28.89, 57_721, 0.381),
    "M6": (15.14, 29.55, 43.55, 28.80, 26.74, 44.03, 28.46, 29.60, 30.37, 34.54, 31.30, 62_521, 0.405),
    "M7": (13.31, 21.14, 32.44, 26.87, 17.34, 29.92, 24.33, 25.32, 21.08, 23.67, 23.50, 49_264, 0.291),
    "M8": (15.84, 21.86, 29.67, 22.13, 19.99, 26.79, 23.84, 24.16, 20.20, 23.34, 22.71, 52_222, 0.300),
    "M9": (14.53, 21.50, 32.40, 20.95, 20.90, 28.57, 23.75, 23.98, 19.85, 24.14, 23.14, 51_654, 0.300),
}  # fmt: skip
# The one-step MAPE of M1 in each market, which shows whether the data is the same.
NORMAL_NAIVE = (6.59, 3.97, 6.04, 5.37, 8.13, 10.41)
RECOVERY_NAIVE = (14.55, 27.25, 37.24, 36.50, 31.61, 37.59)
# By the Baidu file's name: the column of arrivals, and the country.
DESTINATIONS = {
    "australia": ("Australia", "AUS"), "austria": ("Austria", "AUT"), "cambodia": ("Cambodia", "KHM"),
    "canada": ("Canada", "CAN"), "chile": ("Chile", "CHL"), "chinese_taipei": ("Chinese Taipei", "TWN"),
    "czech": ("Czech", "CZE"), "hawaii": ("Hawaii", "USA"), "hong_kong": ("Hong Kong SAR", "HKG"),
    "indonesia": ("Indonesia", "IDN"), "japan": ("Japan", "JPN"), "korea": ("Korea (ROK)", "KOR"),
    "macao": ("Macao, China", "MAC"), "maldives": ("Maldives", "MDV"), "mexico": ("Mexico", "MEX"),
    "new_zealand": ("New Zealand", "NZL"), "singapore": ("Singapore", "SGP"), "thailand": ("Thailand", "THA"),
    "turkey": ("Turkey", "TUR"), "usa": ("USA", "USA"),
}  # fmt: skip
REGRESSIONS = {
    "ardl": "M4", "ardl_search": "M5", "midas": "M6", "rumidas": "",
    "rmidas": "M7", "rmidas_monthly_search": "M8", "rmidas_weekly_search": "M9",
}  # fmt: skip


@dataclass(frozen=True)
class Phase:
    title: str
    first_period: date
    last_period: date
    horizons: tuple[int, ...]
    naive_model: str
    regression_options: Mapping[str, object]
    paper_scores: Mapping[str, Sequence[float]]
    paper_naive_mapes: Sequence[float]

    def run_phase_backtest(self, archive: Archive, models: Sequence[str], as_paper: bool) -> pl.DataFrame:
        options = {
            self.naive_model: NO_DISRUPTIONS,
            "sarima": NO_DISRUPTIONS | {"log": True},
            "ets": NO_DISRUPTIONS | {"log": True},
        }
        options |= dict.fromkeys(REGRESSIONS, self.regression_options)
        return run_backtest(
            archive, models, self.first_period, self.last_period, self.horizons[-1], options if as_paper else {}
        )


PHASES = {
    "normal": Phase(
        "2018-2019", date(2018, 1, 1), date(2019, 12, 1), (1, 6, 12, 18), "snaive",
        NO_DISRUPTIONS | {"calendar": False}, NORMAL, NORMAL_NAIVE,
    ),
    "recovery": Phase(
        "2021", date(2021, 1, 1), date(2021, 12, 1), (1, 2, 3, 6), "naive",
        {"crisis": "dummies", "calendar": False}, RECOVERY, RECOVERY_NAIVE,
    ),
}  # fmt: skip


def build_us_archive() -> Archive:
    dataset = Dataset(markets=MARKETS, remainder="", country="USA", competitors=("CAN",), drivers=("worldbank", "emv"))
    arrivals = read_observations("ntto_inbound", DATA / "us" / "ntto_i94_cor_monthly_2026-06.xlsx")
    emv = build_snapshot_histories(
        "emv", read_observations("emv", DATA / "us" / "emv_infectious_daily_2025-04.csv"), RECEIVED_ON
    )
    # Mexico's land visitors are included from 2005.
    demand = build_demand_histories("ntto_inbound", arrivals, date(2005, 1, 1))
    return build_archive("us", dataset, demand, load_economic_histories() | emv)


def build_china_archive() -> Archive:
    directory = DATA / "search" / "baidu" / "competition2"
    arrivals = pl.read_excel(directory / "arrivals.xlsx", sheet_name="data for forecasting", infer_schema_length=0)
    arrivals = arrivals.with_columns(month=pl.nth(0).str.to_date("%YM%m")).filter(pl.col("month").dt.year() >= 2011)
    markets, drivers = {}, dict(load_economic_histories())
    for name, (column, _) in DESTINATIONS.items():
        demand = build_series(Frequency.MONTH, arrivals["month"], arrivals[column])
        markets[name] = (Vintage(RECEIVED_ON, (demand,), 20),)
        weeks = pl.read_excel(directory / "baidu_weekly" / f"{name}.xlsx")
        for query in weeks[:, 2:]:
            series = build_series(Frequency.WEEK, weeks["date"], query.cast(pl.Float64, strict=False))
            drivers[SeriesKey("trends", name, query.name, Frequency.WEEK)] = (Vintage(RECEIVED_ON, (series,), 1),)
    countries = {name: MarketSettings(country=country) for name, (_, country) in DESTINATIONS.items()}
    dataset = Dataset(markets_are="destinations", country="CHN", market=countries, drivers=("worldbank", "trends"))
    return Archive.from_markets(dataset, markets, drivers=drivers)


def substitute_one_step_forecasts(rows: pl.DataFrame) -> pl.DataFrame:
    """Use each month's one-step forecast at every horizon, as a recursion with observed demand lags would."""
    key = ["market", "model", "period"]
    ex_post = rows.filter(mode="ex_post")
    one_step = ex_post.filter(horizon=1).select(*key, "forecast")
    return ex_post.drop("forecast").join(one_step, on=key).with_columns(mode=pl.lit("real_lags"))


def print_phase(phase: Phase) -> None:
    archive, regressions = build_us_archive(), ["ardl", "rumidas", "rmidas"]
    paper_ids = {phase.naive_model: "M1", "sarima": "M2", "ets": "M3", **REGRESSIONS}
    rows = phase.run_phase_backtest(archive, [phase.naive_model, "sarima", "ets", *regressions], as_paper=True)
    replicated_scores = compute_accuracy(pl.concat([rows, substitute_one_step_forecasts(rows)], how="diagonal"), {})
    # Separate runs keep the regressions out of the default model's blend.
    runs = [phase.run_phase_backtest(archive, models, as_paper=False) for models in (regressions, [DEFAULT_MODEL])]
    default_scores = compute_accuracy(pl.concat(runs), {})
    case_count = len(MARKETS) * rows.filter(model=phase.naive_model, mode="ex_ante", market=MARKETS[0]).height

    def format_row(label: str, scores: pl.DataFrame, model: str, mode: str, paper_id: str = "") -> list[str]:
        model_scores = scores.filter(model=model, mode=mode)
        values = [compute_mean_score(model_scores, "mape", market=market) for market in MARKETS]
        values += [compute_mean_score(model_scores, "mape", horizon=horizon) for horizon in phase.horizons]
        values += [compute_mean_score(model_scores, metric) for metric in ("mape", "rmse", "mase")]
        format_specs = [".2f"] * (len(values) - 2) + [",.0f", ".3f"]
        failure_rate = 1 - model_scores.drop_nulls("horizon")["count"].sum() / case_count
        paper_values = phase.paper_scores.get(paper_id, [None] * len(values))
        return [label, *map(format_comparison, values, paper_values, format_specs), f"{failure_rate:.0%}"]

    table_rows = [
        format_row(f"{paper_ids[model]} `{model}`", replicated_scores, model, "ex_ante", paper_ids[model])
        for model in (phase.naive_model, "sarima", "ets")
    ]
    for model in regressions:
        name = f"{paper_ids[model]} `{model}`".strip()
        table_rows += [
            format_row(f"{name}, ex post", replicated_scores, model, "ex_post", paper_ids[model]),
            format_row(f"{name}, ex post, real lags", replicated_scores, model, "real_lags", paper_ids[model]),
            format_row(f"{name}, ex ante", replicated_scores, model, "ex_ante"),
            format_row(f"`{model}`, default settings, ex ante", default_scores, model, "ex_ante"),
        ]
    real_lags = compute_accuracy(substitute_one_step_forecasts(runs[1].with_columns(mode=pl.lit("ex_post"))), {})
    table_rows += [
        format_row(f"`{DEFAULT_MODEL}`, ex ante (beside M9, ex post)", default_scores, DEFAULT_MODEL, "ex_ante", "M9"),
        format_row(f"`{DEFAULT_MODEL}`, ex ante, real lags (beside M9)", real_lags, DEFAULT_MODEL, "real_lags", "M9"),
    ]
    header = ["model", *MARKETS, *(f"h = {horizon}" for horizon in phase.horizons), "MAPE", "RMSE", "MASE", "failed"]
    print_table(f"{phase.title}: MAPE by market and by horizon, ours (the paper's)", header, table_rows)
    naive_scores = replicated_scores.filter(model=phase.naive_model, mode="ex_ante", horizon=1)
    naive_mapes = [compute_mean_score(naive_scores, "mape", market=market) for market in MARKETS]
    naive_row = list(map(format_comparison, naive_mapes, phase.paper_naive_mapes))
    print_table(f"{phase.title}: one-step MAPE of `{phase.naive_model}`", MARKETS, [naive_row])
    print_diebold_mariano(phase, rows.filter(mode="ex_post", horizon=1))


def print_diebold_mariano(phase: Phase, rows: pl.DataFrame) -> None:
    losses = rows.with_columns(loss=(pl.col("forecast") / pl.col("actual") - 1).abs())
    losses = losses.pivot("model", index=["market", "period"], values="loss").drop_nulls().sort("period")
    table_rows = []
    for baseline, candidate in (("sarima", "ardl"), ("ardl", "rmidas")):
        parts = (losses.filter(market=market) for market in MARKETS)
        tests = [compute_diebold_mariano(np.asarray(part[candidate] - part[baseline]), 1) for part in parts]
        cells = (f"{test[0]:.2f} (p = {test[1]:.2f})" if test else "-" for test in tests)
        table_rows.append([f"`{candidate}` less `{baseline}`", *cells])
    print_table(f"{phase.title}: one-step Diebold-Mariano tests on percentage errors", ["", *MARKETS], table_rows)


def print_search_models() -> None:
    archive, phase = build_china_archive(), PHASES["normal"]
    runs = [
        phase.run_phase_backtest(archive, ["snaive", "sarima", *REGRESSIONS], True),
        phase.run_phase_backtest(archive, [DEFAULT_MODEL], False),
    ]
    rows = pl.concat(runs)
    # Every model is scored on the cases that all of them forecast.
    rows = rows.filter(pl.len().over("market", "as_of", "period") == rows.n_unique(["model", "mode"]))
    scores, ranks = compute_accuracy(rows, {}), compute_model_comparison(rows, {}).filter(pl.col("horizon").is_null())
    table_rows = []
    for model in ("snaive", "sarima", *REGRESSIONS, DEFAULT_MODEL):
        row = [f"{REGRESSIONS.get(model, '')} `{model}`".strip()]
        for mode in ("ex_post", "ex_ante"):
            model_scores = scores.filter(model=model, mode=mode)
            values = [compute_mean_score(model_scores, "mape", horizon=horizon) for horizon in (1, 12)]
            values.append(compute_mean_score(model_scores, "mape"))
            values.append(ranks.filter(model=model, mode=mode)["mean_rank"].mean())
            row += [format_comparison(value, None) for value in values]
        table_rows.append(row)
    metrics = ("MAPE, h = 1", "h = 12", "all", "mean rank")
    header = ["model", *(f"{mode} {name}" for mode in ("ex post", "ex ante") for name in metrics)]
    cases = rows.filter(model="snaive", mode="ex_ante")
    size = f"{cases['market'].n_unique()} destinations, {cases.height:,} cases"
    print_table(f"Chinese arrivals with Baidu queries, {phase.title}: {size}", header, table_rows)


if __name__ == "__main__":
    for section in sys.argv[1:] or [*PHASES, "search"]:
        print_search_models() if section == "search" else print_phase(PHASES[section])
