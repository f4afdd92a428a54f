"""The default model's accuracy and coverage on real arrivals and the Tourism competition, against R and Chronos-2.

A case is one market at one origin, 12 months ahead. Its error is the sum of absolute errors over the sum of actuals.
A cell is the mean over a panel's cases in one era, and a ratio is the geometric mean over cells.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import numpy as np
import polars as pl

import tourcast_dagster
from benchmarks import DATA, competition
from benchmarks.markdown import print_table
from benchmarks.panels import ERAS, HORIZON, MAIN_GROUP, build_cases, load_panels
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.baseline import forecast_baseline
from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS, MEMBER_NAMES, Parameters
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.execution import Fit
from tourcast_dagster.models.structural.parameters import ShockParameters
from tourcast_dagster.pipeline.file_forecast import DATASET, build_file_request, build_file_settings
from tourcast_dagster.pipeline.forecast_steps import fit_models
from tourcast_dagster.postprocessing.sample_paths import INTERVAL_COLUMNS, QUANTILES, compute_intervals, sample_paths
from tourcast_dagster.sources.user_series import read_demand_frame
from tourcast_dagster.tabular.options import ReadOptions

# R's and Chronos-2's forecasts of the main panels, if precomputed.
PEER_DIRECTORY = DATA.parent / "peers"
PEERS = {"snaive": "seasonal naive", "r_ets": "R `ets`", "r_arima": "R `auto.arima`", "chronos2": "Chronos-2"}
CASE_KEY, ROW_KEY = ["market", "origin"], ["market", "origin", "horizon"]
_COVERAGE_COLUMNS = ["panel", "origin", "kind", "covered_80", "covered_95"]
_PRE_PANDEMIC_ORIGINS = [f"{year}-{month:02}" for year in range(2011, 2019) for month in (6, 12)]
_OTHER_MODELS = ("snaive", "theta", "ets", "sarima")
ERA = pl.col("origin").replace_strict({origin: era for era, origins in ERAS.items() for origin in origins})


def run_backtests(panel: pl.DataFrame, actuals: pl.DataFrame, models: Sequence[str] = ()) -> dict[str, OriginResult]:
    """Return the result of each origin, from the engine that `tourcast backtest` runs."""
    settings = build_file_settings(Dataset(horizon=HORIZON), {}, 1)
    demand = read_demand_frame(panel, ReadOptions()).rows
    request = build_file_request(settings, [DEFAULT_MODEL, *models], demand)
    origins = actuals["origin"].unique().sort()
    as_of_dates = [Frequency.MONTH.shift_period(date.fromisoformat(f"{origin}-01"), 1) for origin in origins]
    dataset_request = replace(request.datasets[DATASET], backtest_dates=as_of_dates, has_live_forecast=False)
    results = fit_models(replace(request, datasets={DATASET: dataset_request})).backtests[DATASET]
    return dict(zip(origins, results, strict=True))


def build_forecast_rows(
    forecasts: Mapping[str, OriginResult], actuals: pl.DataFrame, model: str = DEFAULT_MODEL
) -> pl.DataFrame:
    blocks = []
    for market, origin in actuals.select(CASE_KEY).unique(maintain_order=True).rows():
        points = forecasts[origin].fits[model][market].forecast
        blocks.append(np.vstack([points, compute_intervals(forecasts[origin], model, market, points)]))
    values = pl.DataFrame(np.hstack(blocks).T, schema=["forecast", *INTERVAL_COLUMNS], orient="row")
    return actuals.select(ROW_KEY).hstack(values).with_columns(model=pl.lit(model))


def compute_total_coverage(
    forecasts: Mapping[str, OriginResult], actuals: pl.DataFrame
) -> Iterator[tuple[str, str, float, float]]:
    """Yield the origin, kind, and 80% and 95% coverage of each total over months or markets."""

    def compute_coverage(draws: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
        bounds = np.quantile(draws, QUANTILES, axis=0)
        is_covered = (bounds[::2] <= actual) & (actual <= bounds[1::2])
        return is_covered[0].mean(), is_covered[1].mean()

    for (origin,), rows in actuals.partition_by("origin", as_dict=True).items():
        forecast, total_paths, total_actual = forecasts[origin], 0.0, 0.0
        for (market,), case in rows.partition_by("market", as_dict=True).items():
            paths = sample_paths(forecast, market, forecast.fits[DEFAULT_MODEL][market].forecast)
            actual = case["actual"].to_numpy()
            total_paths, total_actual = total_paths + paths, total_actual + actual
            yield origin, "a market's 12 months", *compute_coverage(paths.sum(axis=1), actual.sum())
        yield origin, "all markets' month", *compute_coverage(total_paths, total_actual)
        yield origin, "all markets' 12 months", *compute_coverage(total_paths.sum(axis=1), total_actual.sum())


def load_peer_rows(name: str, panel: pl.DataFrame, cache_directory: Path) -> pl.DataFrame:
    if (stored_path := PEER_DIRECTORY / f"{name}.csv.gz").exists():
        return pl.read_csv(stored_path, infer_schema_length=None).filter(pl.col("model") != "actual")
    if not (cache_path := cache_directory / f"{name}.csv").exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        _forecast_chronos(panel).write_csv(cache_path)
    return pl.read_csv(cache_path)


def _forecast_chronos(panel: pl.DataFrame) -> pl.DataFrame:
    """Run Chronos-2 with its defaults on each market's history, with gaps interpolated."""
    from chronos import Chronos2Pipeline

    keys, histories = build_cases(panel).select(ROW_KEY), []
    for market, origin in keys.select(CASE_KEY).unique(maintain_order=True).rows():
        history = panel.filter(pl.col("month") <= date.fromisoformat(f"{origin}-01"), market=market)
        histories.append(history.upsample("month", every="1mo")["arrivals"].interpolate().to_numpy().astype(np.float32))
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    quantiles, _ = pipeline.predict_quantiles(histories, HORIZON, [0.5, 0.1, 0.9], batch_size=64)
    values = np.maximum(np.vstack([market_quantiles[0].numpy() for market_quantiles in quantiles]), 0).astype(float)
    return keys.hstack(pl.DataFrame(values, ["forecast", *INTERVAL_COLUMNS[:2]], orient="row")).with_columns(
        model=pl.lit("chronos2")
    )


def compute_cell_scores(rows: pl.DataFrame, actuals: pl.DataFrame) -> pl.DataFrame:
    """Return the error and 80% interval score, in percent of demand, and the coverage, by model and era."""
    actual, lower_80, upper_80 = pl.col("actual"), pl.col("lower_80"), pl.col("upper_80")
    score = upper_80 - lower_80 + 10 * pl.max_horizontal(lower_80 - actual, actual - upper_80, 0)
    return (
        rows.join(actuals, on=ROW_KEY)
        .group_by("model", *CASE_KEY)
        .agg(
            error=100 * (pl.col("forecast") - actual).abs().sum() / actual.sum(),
            score=100 * score.sum() / actual.sum(),
            covered_80=actual.is_between(lower_80, upper_80).mean(),
            covered_95=actual.is_between("lower_95", "upper_95").mean(),
        )
        .group_by("model", era=ERA)
        .agg(pl.col("error", "score", "covered_80", "covered_95").mean(), cases=pl.len())
    )


def format_ratio(scores: pl.DataFrame, peer: str, metric: str = "error", **filters: str) -> str:
    pairs = scores.filter(model=DEFAULT_MODEL, **filters).join(scores.filter(model=peer), on=["panel", "era"])
    return f"{np.exp((pairs[metric] / pairs[metric + '_right']).log().mean()):.3f}" if len(pairs) else "-"


def score_panel(
    name: str, panel: pl.DataFrame, forecasts: Mapping[str, OriginResult], cache_directory: Path
) -> pl.DataFrame:
    """Return the cell scores of the default model and the peers on the panel `name`."""
    actuals = build_cases(panel)
    rows = [build_forecast_rows(forecasts, actuals), load_peer_rows(name, panel, cache_directory)]
    return compute_cell_scores(pl.concat(rows, how="diagonal_relaxed"), actuals).with_columns(panel=pl.lit(name))


def score_group(group: str, cache_directory: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return every model's cell scores on a group of panels, and the coverage of the default model's totals."""
    scores, totals = [], []
    for name, panel in load_panels()[group].items():
        actuals = build_cases(panel)
        forecasts = run_backtests(panel, actuals)
        scores.append(score_panel(name, panel, forecasts, cache_directory))
        totals += [(name, *row) for row in compute_total_coverage(forecasts, actuals)]
    coverage = pl.DataFrame(totals, _COVERAGE_COLUMNS, orient="row")
    return pl.concat(scores), coverage.group_by("panel", "kind", era=ERA).agg(pl.col("^covered_.*$").mean())


def print_errors(group: str, scores: pl.DataFrame) -> None:
    peers = [peer for peer in PEERS if peer in scores["model"]]
    cells = {(row["era"], row["panel"], row["model"]): row for row in scores.to_dicts()}
    rows = [
        [era, panel, cell["cases"], *(f"{cells[era, panel, model]['error']:.1f}" for model in (*peers, DEFAULT_MODEL))]
        for era in ERAS
        for panel in load_panels()[group]
        if (cell := cells.get((era, panel, DEFAULT_MODEL)))
    ]
    print_table(f"{group}: error, %", ["era", "panel", "cases", *map(PEERS.get, peers), "`tourcast`"], rows)
    metrics = [(f"error, over {PEERS[peer]}", peer, "error") for peer in peers]
    metrics.append(("80% interval score, over Chronos-2", "chronos2", "score"))
    rows = [
        [label, format_ratio(scores, *comparison), *(format_ratio(scores, *comparison, era=era) for era in ERAS)]
        for label, *comparison in metrics
    ]
    print_table(f"{group}: ratios", ["", "all", *ERAS], rows)


def print_coverage(group: str, scores: pl.DataFrame, totals: pl.DataFrame) -> None:
    months = scores.filter(model=DEFAULT_MODEL).with_columns(kind=pl.lit("a market's month"))
    combined = pl.concat([months.select(totals.columns), totals])
    rows = [
        [kind, *(_format_coverage(combined, kind=kind, era=era) for era in ERAS)]
        for kind in combined["kind"].unique().sort()
    ]
    print_table(f"{group}: coverage of the 80% and 95% intervals", ["", *ERAS], rows)


def _format_coverage(coverage: pl.DataFrame, **filters: str) -> str:
    selected = coverage.filter(**filters).select("covered_80", "covered_95")
    return "{:.0%}, {:.0%}".format(*selected.mean().row(0)) if len(selected) else "-"


def print_additional_coverage() -> None:
    """Print the other models' coverage, and that of the annual total at more origins than the normal era's three."""
    scores, totals = [], []
    for name, panel in load_panels()[MAIN_GROUP].items():
        actuals, pre_pandemic = build_cases(panel), build_cases(panel, _PRE_PANDEMIC_ORIGINS)
        forecasts = run_backtests(panel, actuals, _OTHER_MODELS)
        scores += [
            compute_cell_scores(build_forecast_rows(forecasts, actuals, model), actuals) for model in _OTHER_MODELS
        ]
        totals += [(name, *row) for row in compute_total_coverage(run_backtests(panel, pre_pandemic), pre_pandemic)]
    rows = [
        [f"`{model}`", *(_format_coverage(pl.concat(scores), model=model, era=era) for era in ERAS)]
        for model in _OTHER_MODELS
    ]
    print_table("Other models: coverage of the 80% and 95% intervals", ["", *ERAS], rows)
    years = pl.DataFrame(totals, _COVERAGE_COLUMNS, orient="row")
    subsets = [*((name, {"panel": name}) for name in load_panels()[MAIN_GROUP]), ("all", {})]
    kind = {"kind": "all markets' 12 months"}
    rows = [
        [name, len(years.filter(**kind, **subset)), _format_coverage(years, **kind, **subset)]
        for name, subset in subsets
    ]
    print_table("All markets' 12 months, from 2011 to 2018", ["panel", "cases", "80%, 95% coverage"], rows)


def build_ablations() -> dict[str, Parameters]:
    """Return the default parameters with one part at a time disabled."""

    def override_group(group: str, **changes: Any) -> Parameters:
        return replace(DEFAULT_PARAMETERS, **{group: replace(getattr(DEFAULT_PARAMETERS, group), **changes)})

    unreachable = replace(DEFAULT_PARAMETERS.disruptions.isolated_drop, minimum=np.inf)
    ablations = {
        "the whole default": DEFAULT_PARAMETERS,
        "without finding disruptions": override_group(
            "disruptions", isolated_drop=unreachable, shared_drop=unreachable
        ),
        "without the recovery curve": override_group("recovery", enabled=False),
        "without others' recovery": override_group("recovery", pool_markets=False),
        "without the calendar": override_group("calendar", enabled=False),
        "without outliers and jumps": override_group("structural", shocks=ShockParameters(np.inf, np.inf, np.inf)),
    }
    for member in MEMBER_NAMES:
        # The others keep a negligible weight, so that they substitute where this member fails.
        weights = dict.fromkeys(MEMBER_NAMES, 1e-9) | {member: 1.0}
        ablations[f"`{member}` alone"] = override_group("members", weights=weights)
    return ablations


def refit_baseline(result: OriginResult, parameters: Parameters) -> OriginResult:
    markets = forecast_baseline(result.panel, result.horizons, parameters).markets
    fits = {name: Fit(market.median) for name, market in markets.items()}
    return replace(result, baseline=markets, fits={DEFAULT_MODEL: fits})


def read_tourism_demand() -> pl.DataFrame:
    with TemporaryDirectory() as directory:
        return pl.read_csv(competition.write_demand(competition.load_tourism(), Path(directory, "demand.csv")))


def compute_tourism_mase(parameters: Parameters) -> float:
    demand = read_demand_frame(read_tourism_demand(), ReadOptions()).rows
    panel = build_file_request(build_file_settings(Dataset(), {}, 1), [DEFAULT_MODEL], demand).datasets[DATASET].panel
    markets = forecast_baseline(panel, dict.fromkeys(panel.demand, competition.HORIZON), parameters).markets
    rows = [(name, step, value) for name, market in markets.items() for step, value in enumerate(market.median, 1)]
    forecasts = pl.DataFrame(rows, ["market", "horizon", "forecast"], orient="row")
    return competition.compute_mape_and_mase(forecasts, competition.load_tourism())[1]


def print_tourism() -> None:
    forecasts = tourcast_dagster.forecast(read_tourism_demand(), competition.HORIZON, workers=1, additive=False)
    series = list(competition.load_tourism().items())
    rows = []
    for label, subset in (("all", series), ("odd, used in tuning", series[::2]), ("even, set aside", series[1::2])):
        selected = forecasts.filter(pl.col("market").is_in([name for name, _ in subset])).sort("market", "horizon")
        actual = pl.Series(np.concatenate([actual for _, (_, actual) in sorted(subset)]))
        coverage = (
            f"{actual.is_between(selected[lower], selected[upper]).mean():.0%}"
            for lower, upper in (INTERVAL_COLUMNS[:2], INTERVAL_COLUMNS[2:])
        )
        mape, mase = competition.compute_mape_and_mase(selected, dict(subset))
        rows.append([label, len(subset), f"{mape:.2f}", f"{mase:.3f}", ", ".join(coverage)])
    print_table("The Tourism competition", ["series", "count", "MAPE", "MASE", "80%, 95% coverage"], rows)


def print_ablations(cache_directory: Path) -> None:
    rows = []
    defaults = {name: run_backtests(panel, build_cases(panel)) for name, panel in load_panels()[MAIN_GROUP].items()}
    for label, parameters in build_ablations().items():
        panel_scores = []
        for name, panel in load_panels()[MAIN_GROUP].items():
            forecasts = {origin: refit_baseline(result, parameters) for origin, result in defaults[name].items()}
            panel_scores.append(score_panel(name, panel, forecasts, cache_directory))
        scores, mase = pl.concat(panel_scores), compute_tourism_mase(parameters)
        by_era = (format_ratio(scores, "chronos2", era=era) for era in ERAS)
        rows.append([label, format_ratio(scores, "chronos2"), *by_era, f"{mase:.3f}"])
    print_table("Ablations: error over Chronos-2's on the main panels", ["", "all", *ERAS, "Tourism MASE"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=["main", "aside", "coverage", "tourism", "parts"], help="print one set of tables"
    )
    cache_directory = Path(gettempdir(), "tourcast-chronos2")
    parser.add_argument(
        "--keep", type=Path, default=cache_directory, help="the cache directory for Chronos-2's forecasts"
    )
    arguments = parser.parse_args()
    for group in load_panels():
        if arguments.only in (None, "main" if group == MAIN_GROUP else "aside"):
            scores, totals = score_group(group, arguments.keep)
            print_errors(group, scores)
            print_coverage(group, scores, totals)
    if arguments.only in (None, "coverage"):
        print_additional_coverage()
    if arguments.only in (None, "tourism"):
        print_tourism()
    if arguments.only in (None, "parts"):
        print_ablations(arguments.keep)


if __name__ == "__main__":
    main()
