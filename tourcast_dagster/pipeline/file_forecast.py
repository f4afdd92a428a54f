"""Forecasts and backtests of one table of demand: the shared steps on an in-memory archive and table store."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.domain.hierarchy import MARKET_LEVEL, SUBTOTAL_LEVEL
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.dataset_archive import build_archive, describe_undated_drivers, fill_event_dates
from tourcast_dagster.ingest.histories import build_scenario_histories, build_snapshot_histories, pack_snapshot
from tourcast_dagster.ingest.model_settings import check_models
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.value_bounds import check_last_period
from tourcast_dagster.pipeline.flow import StepExecutor
from tourcast_dagster.pipeline.forecast_steps import DatasetRequest, ForecastRequest, ProgressCallback, read_tables
from tourcast_dagster.pipeline.problems import format_failed_fits
from tourcast_dagster.postprocessing.forecast_paths import build_base_paths
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.interval_frames import add_interval_columns
from tourcast_dagster.postprocessing.level_frames import PERIOD_SPAN, build_level_forecasts
from tourcast_dagster.postprocessing.linked_measures.real_values import add_real_forecast
from tourcast_dagster.postprocessing.linked_measures.restoration import RestoredResult
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.publish.manifest import build_manifest
from tourcast_dagster.publish.marts.release_tables import build_release_tables
from tourcast_dagster.store.releases import Release
from tourcast_dagster.store.tables import Tables, cast_to_schema, get_table_schema

DATASET = "demand"


@dataclass(frozen=True, eq=False)
class FileResult:
    tables: Tables
    # One message for each kind of failed fit and each unusable driver.
    warnings: list[str]
    # The assumptions that the result depends on.
    notes: Sequence[str] = ()


def build_file_settings(dataset: Dataset, model_options: Mapping[str, Any], workers: int | None) -> Settings:
    if dataset.ratio_to or dataset.weight_dataset:
        key = "ratio_to" if dataset.ratio_to else "weight_dataset"
        raise TourcastError(f"`{key}` names a second dataset, which requires a workspace. Start with `tourcast init`.")
    return Settings(datasets={DATASET: dataset}).model_copy(update={"models": model_options, "workers": workers})


def build_file_request(
    settings: Settings,
    models: Sequence[str],
    demand: pl.DataFrame,
    drivers: pl.DataFrame | None = None,
    events: pl.DataFrame | None = None,
    report_progress: ProgressCallback = lambda activity, fraction: None,
) -> ForecastRequest:
    """Request `settings.datasets[DATASET]` from parsed observations, as of the day after the last period."""
    check_models(models, settings.models)
    frequency, last_period = demand.drop_nulls("value").select(pl.first("frequency"), pl.max("period")).row(0)
    as_of = Frequency(frequency).shift_period(last_period, 1)
    if events is not None:
        events = fill_event_dates(events, as_of).with_columns(pl.col("known_on").clip(upper_bound=as_of))
    markets = build_snapshot_histories(settings.datasets[DATASET].source, demand, as_of)
    driver_series = None if drivers is None else build_snapshot_histories("drivers", drivers, as_of)
    archive = build_archive(DATASET, settings.datasets[DATASET], markets, driver_series, events, with_subtotals=True)
    if drivers is not None and "scenario" in drivers.columns:
        from tourcast_dagster.pipeline.shared_scenarios import assign_scenarios

        scenario_series = build_scenario_histories("drivers", pack_snapshot(drivers, as_of), {"": as_of})
        archive = assign_scenarios({DATASET: archive}, {}, scenario_series, as_of)[DATASET]
    dataset_request = DatasetRequest(archive, build_panel(archive, as_of), models, backtest_dates=())
    return ForecastRequest(settings, {DATASET: dataset_request}, report_progress)


def check_file_last_period(request: ForecastRequest, content: bytes) -> str | None:
    """Raise or return a warning if the last period of the demand, whose file has `content`, looks like a mishap."""
    return check_last_period(request.datasets[DATASET].archive.demand, content)


def compute_forecasts(request: ForecastRequest, interval_levels: Sequence[int] = ()) -> FileResult:
    """Return `forecasts`, with the rows of every requested model, and further intervals at `interval_levels`."""
    _validate_interval_levels(interval_levels, request.datasets[DATASET].archive.dataset)
    executor, warnings = _fit_models(request)
    live = executor.execute_step("model_fits").live[DATASET]
    item = request.datasets[DATASET]
    model_paths = [reconcile_paths(live, model) for model in item.models]
    frame = build_forecast_frame(model_paths).with_columns(dataset=pl.lit(DATASET), unadjusted="forecast")
    price_indices = live.transform.price_indices if isinstance(live, RestoredResult) else {}
    frame = cast_to_schema("forecasts", add_real_forecast(frame, price_indices))
    frame = frame if price_indices else frame.drop("real_forecast")
    frame = add_interval_columns(frame, [live], item.models, interval_levels)
    if _has_group_rows(request):
        by_level = pl.concat(build_level_forecasts(paths, 1) for paths in model_paths if paths.points)
        by_level = add_interval_columns(by_level, [live], item.models, interval_levels)
        frame = _append_group_rows(frame, by_level, item.archive, item.panel)
    return FileResult({"forecasts": frame}, warnings)


def _append_group_rows(frame: pl.DataFrame, by_level: pl.DataFrame, archive: Archive, panel: Panel) -> pl.DataFrame:
    """Return `frame` with the groups' rows of `by_level`, and with `level`, which makes a name's prefix redundant."""
    labels = {name: group.label for name, group in archive.level_groups.items()}
    groups = by_level.filter(span=PERIOD_SPAN).with_columns(
        pl.col("market").replace(labels), dataset=pl.lit(DATASET), unadjusted="forecast"
    )
    is_subtotal = pl.col("market").is_in(panel.hierarchy.subtotals)
    markets = frame.with_columns(
        level=pl.when(is_subtotal).then(pl.lit(SUBTOTAL_LEVEL)).otherwise(pl.lit(MARKET_LEVEL))
    )
    return pl.concat([markets, groups], how="diagonal_relaxed").select(markets.columns)


def compute_all_tables(request: ForecastRequest) -> FileResult:
    """Return every published table, for a report or a workbook. `forecasts` has the first model's rows."""
    executor, warnings = _fit_models(request)
    names = executor.execute_step("model_fits").table_names
    names += executor.execute_step("features") + executor.execute_step("forecasts")
    as_of, datasets = request.datasets[DATASET].panel.as_of, request.settings.datasets
    release = Release(Path(), build_manifest(Settings(datasets=datasets), str(as_of), 1, as_of, ""))
    tables = build_release_tables([read_tables(request.tables, names)], datasets, release, [])
    return FileResult(tables, warnings)


def compute_backtests(
    request: ForecastRequest,
    origins: Sequence[str | date] = (),
    window_size: int | None = None,
    interval_levels: Sequence[int] = (),
) -> FileResult:
    """Return `backtests`, with every column that the accuracy measures require, and `forecasts`, with `actual`."""
    item = request.datasets[DATASET]
    _validate_window_size(window_size, item.archive.dataset)
    _validate_interval_levels(interval_levels, item.archive.dataset)
    dates = sorted({as_of for origin in origins for as_of in _parse_origin_range(origin, item.panel)})
    item = replace(item, backtest_dates=dates or None, has_live_forecast=False, window_size=window_size)
    executor, warnings = _fit_models(replace(request, datasets={DATASET: item}))
    executor.execute_step("backtests")
    frame = request.tables.scan_table("backtests").with_columns(unadjusted="forecast").collect()
    mode_column = ["mode"] if frame["mode"].n_unique() > 1 else []
    columns = [name for name in get_table_schema("forecasts") if name != "real_forecast"]
    forecasts = frame.select(*columns, "actual", *mode_column, mase_scale="scale")
    results = executor.execute_step("model_fits").backtests[DATASET]
    forecasts = add_interval_columns(forecasts, results, item.models, interval_levels)
    tables = {"backtests": frame, "forecasts": forecasts}
    if _has_group_rows(request):
        by_level = tables["level_backtests"] = request.tables.scan_table("level_backtests").collect()
        by_level = add_interval_columns(by_level.rename({"scale": "mase_scale"}), results, item.models, interval_levels)
        tables["forecasts"] = _append_group_rows(forecasts, by_level, item.archive, item.panel)
    return FileResult(tables, warnings, describe_undated_drivers(item.archive.drivers))


def _has_group_rows(request: ForecastRequest) -> bool:
    dataset = request.settings.datasets[DATASET]
    return dataset.levels is not None or bool(dataset.groups)


def _validate_window_size(window_size: int | None, dataset: Dataset) -> None:
    if window_size is None:
        return
    if isinstance(window_size, bool) or not isinstance(window_size, Integral) or window_size < 1:
        raise TourcastError(f"`window_size` must be a positive integer number of periods, not {window_size!r}.")
    if dataset.deflator is not None:
        raise TourcastError("`window_size` cannot be combined with `deflator`. Deflate the input, or remove one.")


def _validate_interval_levels(interval_levels: Sequence[int], dataset: Dataset) -> None:
    for level in interval_levels:
        if isinstance(level, bool) or not isinstance(level, Integral) or not 1 <= level <= 99:
            raise TourcastError(f"`interval_levels` must be integer percentages from 1 to 99, not {level!r}.")
    if interval_levels and (dataset.ex_post or dataset.deflator is not None):
        raise TourcastError("`interval_levels` cannot be combined with `ex_post` or `deflator`. Remove one.")


def _fit_models(request: ForecastRequest) -> tuple[StepExecutor, list[str]]:
    """Execute `model_fits`, and return the executor and the warnings. Raise if every requested fit failed."""
    executor, item = StepExecutor({"request": request}, request.report_progress), request.datasets[DATASET]
    fits = executor.execute_step("model_fits")
    forecasts = [*fits.backtests[DATASET], *fits.live.values()]
    failures = dict.fromkeys(
        (DATASET, model, market, fit.reason or "")
        for forecast in forecasts
        for model in item.models
        for market, fit in forecast.fits[model].items()
        if fit.forecast is None
    )
    warnings = format_failed_fits(failures)
    if item.panel.ended:
        warnings.append(
            f"Not forecast, because there is no data for over a year: {format_names(list(item.panel.ended))}. "
            "To forecast such a market, set its `end` to a future date."
        )
    if item.panel.drivers:
        from tourcast_dagster.features.drivers.market_drivers import describe_unused_drivers

        warnings += describe_unused_drivers(item.drivers.markets)
    if not any(build_base_paths(forecast, model).points for forecast in forecasts for model in item.models):
        raise TourcastError("\n".join(warnings))
    return executor, warnings


def _parse_origin_range(origin: str | date, panel: Panel) -> list[date]:
    """Return the as-of date of one origin, or of every period of the inclusive range `FIRST..LAST`."""
    first_text, separator, last_text = str(origin).partition("..")
    first = _parse_origin(first_text, panel)
    count = panel.frequency.count_steps(first, _parse_origin(last_text, panel)) + 1 if separator else 1
    if count < 1:
        raise TourcastError(f"The origin range {origin} ends before it starts. Write {last_text}..{first_text}.")
    return [panel.frequency.shift_period(first, index) for index in range(count)]


def _parse_origin(origin: str | date, panel: Panel) -> date:
    """Return the as-of date that follows the period containing `origin`."""
    text, frequency = str(origin).strip(), panel.frequency
    try:
        if match := re.fullmatch(r"(\d{4})-?Q([1-4])|(\d{4})-(\d\d?)", text, re.IGNORECASE):
            month = date(int(match[1]), int(match[2]) * 3, 1) if match[1] else date(int(match[3]), int(match[4]), 1)
            day = Frequency.MONTH.shift_period(month, 1) - timedelta(days=1)
        else:
            day = date.fromisoformat(text[:10])
    except ValueError:
        raise TourcastError(f"The origin '{text}' is not a period. Write 2023-06, 2023-Q2 or 2023-06-30.") from None
    first_period = min(series.start for series in panel.demand.values())
    index = frequency.count_steps(first_period, day)
    if not 0 <= index <= frequency.count_steps(first_period, panel.latest):
        span = f"{frequency.format_period(first_period)} to {frequency.format_period(panel.latest)}"
        raise TourcastError(f"The origin {text} is outside the data, which runs from {span}.")
    return frequency.shift_period(first_period, index + 1)
