"""The public Python functions. They convert arguments and frames; `pipeline` and `evaluation` do the work."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from warnings import warn

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.section import validate_section
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.evaluation.backtest_scores import Loss, compute_pair_test, compute_scores
from tourcast_dagster.forecasting.model_selection import resolve_model_names
from tourcast_dagster.ingest.parsing import read_file
from tourcast_dagster.pipeline.file_forecast import (
    FileResult,
    build_file_request,
    build_file_settings,
    check_file_last_period,
    compute_backtests,
    compute_forecasts,
)
from tourcast_dagster.pipeline.file_inputs import (
    build_long_table,
    read_input,
    resolve_demand_options,
    select_shared_options,
)
from tourcast_dagster.pipeline.file_settings import validate_file_settings
from tourcast_dagster.pipeline.forecast_steps import ForecastRequest
from tourcast_dagster.pipeline.model_variants import ModelSelection, compute_variants, parse_variants
from tourcast_dagster.tabular.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

Frame = TypeVar("Frame", pl.DataFrame, "pd.DataFrame")
FilePath = str | PathLike[str]


def read_table(path: FilePath, source: str = "demand", **options: Any) -> pl.DataFrame:
    """Read a file of any source (`demand`, `drivers`, `events`, `ntto_inbound`...) as a long Polars frame.

    `options` are the source's read options, such as `sheet` or `date_order`.

    >>> read_table("visitors.csv").columns
    ['market', 'period', 'value']
    """
    if not isinstance(path, str | PathLike):
        raise TourcastError(f"`path` must be a file path, not a {type(path).__name__}.")
    parsed, messages = read_input(source, Path(path), options)
    for message in messages:
        warn(message, stacklevel=2)
    return build_long_table(source, parsed.rows)


def forecast(
    frame: Frame | FilePath,
    horizon: int | None = None,
    model: ModelSelection = DEFAULT_MODEL,
    *,
    drivers: "pl.DataFrame | pd.DataFrame | FilePath | None" = None,
    events: "pl.DataFrame | pd.DataFrame | FilePath | None" = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    interval_levels: int | Sequence[int] = (),
    workers: int | None = None,
    **settings: Any,
) -> Frame:
    """Forecast a frame or file of demand, and return the `forecasts` columns: pandas for pandas, otherwise Polars.

    `options` holds models' settings, as `{"sarima": {"log": True}}`. `model` may map labels to variants, as
    `{"log": ("sarima", {"log": True}), "default": "sarima"}`. Any other keyword is a setting of a dataset
    (`aggregate`, `source`, `markets`...) or a read option (`value_column`, `date_order`...). A setting that this
    call would ignore raises `TourcastError`. `levels` and `groups` add the groups, `All markets` and a column `level`.
    `interval_levels=[50, 90]` adds `lower_50`, `upper_50`, `lower_90` and `upper_90` to the 80% and 95% intervals.

    >>> forecast("visitors.csv", horizon=2, model="snaive").select("market", "horizon").rows()
    [('North', 1), ('North', 2), ('South', 1), ('South', 2)]
    """
    request = _build_request(frame, model, drivers, events, options, workers, {**settings, "horizon": horizon})
    validate_file_settings(request, "table")
    table = _compute_table(request, model, lambda each: compute_forecasts(each, _convert_to_list(interval_levels)))
    result: Frame = _convert_frame(table, frame)
    return result


def backtest(
    frame: Frame | FilePath,
    origins: str | date | Sequence[str | date] = (),
    horizon: int | None = None,
    model: ModelSelection = (DEFAULT_MODEL, "snaive"),
    *,
    drivers: "pl.DataFrame | pd.DataFrame | FilePath | None" = None,
    events: "pl.DataFrame | pd.DataFrame | FilePath | None" = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    window_size: int | None = None,
    interval_levels: int | Sequence[int] = (),
    workers: int | None = None,
    **settings: Any,
) -> Frame:
    """The same as `forecast`, with `actual` and `mase_scale`, at origins that each hide all later periods.

    `origins` are periods or inclusive ranges; by default the last 24. `window_size` limits each fit to that many of
    the latest periods. An origin sees the rows of `drivers` whose `known_on` has passed; without that column, the
    periods that have ended.

    >>> backtest("visitors.csv", "2018-01..2018-06", 1, "snaive", window_size=36)["origin"].n_unique()
    6
    """
    request = _build_request(frame, model, drivers, events, options, workers, {**settings, "horizon": horizon})
    origin_list, level_list = _convert_to_list(origins), _convert_to_list(interval_levels)
    validate_file_settings(request, "table", origin_list)
    table = _compute_table(request, model, lambda each: compute_backtests(each, origin_list, window_size, level_list))
    result: Frame = _convert_frame(table, frame)
    return result


def score_backtest(frame: Frame, by: str | Sequence[str] = "market") -> Frame:
    """Return the measures of the `accuracy` table for each model and each group of the columns `by`.

    `by=[]` pools all rows. Rows of different `mode`, `level` or `dataset` are never pooled.

    >>> past = backtest("visitors.csv", "2018-01..2018-06", 2, ["naive", "snaive"])
    >>> score_backtest(past, by="horizon").select("horizon", "model", "count").rows()
    [(1, 'naive', 12), (1, 'snaive', 12), (2, 'naive', 12), (2, 'snaive', 12)]
    """
    result: Frame = _convert_frame(compute_scores(_convert_to_polars(frame), _convert_to_list(by)), frame)
    return result


def compare_models(
    frame: Frame, first: str, second: str, loss: Loss = "squared", by: str | Sequence[str] = ("market", "horizon")
) -> Frame:
    """Return the two-sided Diebold-Mariano test of two models of a backtest, for each group of the columns `by`.

    `loss` is `squared`, `absolute`, `percentage`, `scaled` or a function of the arrays `(actual, forecast)`.
    A negative `statistic` means that `first` has the lower loss. It has the Harvey-Leybourne-Newbold correction.

    >>> past = backtest("visitors.csv", "2017-01..2018-12", 1, ["naive", "snaive"])
    >>> compare_models(past, "snaive", "naive", loss="absolute", by=[]).columns
    ['first', 'second', 'count', 'first_loss', 'second_loss', 'statistic', 'p_value']
    """
    table = compute_pair_test(_convert_to_polars(frame), first, second, loss, _convert_to_list(by))
    if null_count := table["p_value"].null_count():
        warn(
            f"`statistic` and `p_value` are null in {null_count} of {len(table)} rows: the loss difference is "
            "constant, or there are too few `origins` for the horizon.",
            stacklevel=2,
        )
    result: Frame = _convert_frame(table, frame)
    return result


def _convert_to_list(value: Any) -> list[Any]:
    return value.split(",") if isinstance(value, str) else [value] if isinstance(value, date | Real) else list(value)


def _build_request(
    frame: Any, model: Any, drivers: Any, events: Any, options: Any, workers: int | None, keywords: dict[str, Any]
) -> ForecastRequest:
    # `market` is a dataset setting if it is a mapping, and a read option if it is a name.
    read_options = {
        key: value
        for key, value in keywords.items()
        if key in ReadOptions.model_fields and not (key == "market" and isinstance(value, Mapping))
    }
    dataset = validate_section(Dataset, {key: value for key, value in keywords.items() if key not in read_options})
    read_options = resolve_demand_options(dataset, read_options)
    demand, messages = read_input(dataset.source, table := _convert_input(frame), read_options)
    drivers, events = (
        None
        if value is None
        else read_input(source, _convert_input(value), select_shared_options(read_options, source))[0].rows
        for source, value in (("drivers", drivers), ("events", events))
    )
    settings = build_file_settings(dataset, options or {}, workers)
    names = [each.model for each in parse_variants(model)] if isinstance(model, Mapping) else resolve_model_names(model)
    request = build_file_request(settings, names, demand.rows, drivers, events)
    content = read_file(table).content if isinstance(table, Path) else b""
    last_period_warning = None if read_options.get("keep_last_period") else check_file_last_period(request, content)
    for message in filter(None, (*messages, last_period_warning)):
        warn(message, stacklevel=3)
    return request


def _compute_table(
    request: ForecastRequest, model: ModelSelection, compute: Callable[[ForecastRequest], FileResult]
) -> pl.DataFrame:
    """Return the forecasts of the requested models or variants, and issue the warnings."""
    result = (
        compute_variants(request, parse_variants(model), compute) if isinstance(model, Mapping) else compute(request)
    )
    for message in result.warnings:
        warn(message, stacklevel=3)
    return result.tables["forecasts"]


def _convert_input(table: Any) -> Path | pl.DataFrame:
    return Path(table) if isinstance(table, str | PathLike) else _convert_to_polars(table)


def _convert_to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    import pandas as pd

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TourcastError(f"Expected a Polars or pandas frame, not a {type(frame).__name__}.")
    table = frame.to_frame(frame.name or "demand") if isinstance(frame, pd.Series) else frame
    has_default_index = table.index.name is None and pd.api.types.is_integer_dtype(table.index)
    table = table.reset_index(drop=has_default_index)
    table = table.rename(columns=lambda label: str(_format_period(label)))
    # Arrow has no type for pandas' periods, nor for a column of mixed objects. The reader takes both as text.
    texts = {
        name: table[name].astype(object).map(_format_period).astype("string")
        for name, dtype in table.dtypes.items()
        if dtype == "object" or isinstance(getattr(getattr(dtype, "categories", None), "dtype", dtype), pd.PeriodDtype)
    }
    return pl.from_pandas(table.assign(**texts))


def _format_period(value: Any) -> Any:
    """Write a pandas period by its calendar dates, since its own label may be fiscal. Other values are unchanged."""
    frequency = value.freqstr if type(value).__name__ == "Period" else ""
    if frequency.startswith("Q"):
        if value.start_time.month % 3 != 1:
            raise TourcastError(
                f"The period {value} ({frequency}) starts on {value.start_time:%Y-%m-%d}, but quarters must start in "
                "January, April, July or October. Give monthly values or calendar quarters."
            )
        return f"{value.start_time.year}-Q{value.start_time.quarter}"
    return f"{value.start_time:%Y-%m-%d}" if frequency.startswith("W") else value


def _convert_frame(result: pl.DataFrame, input_table: object) -> Any:
    """Return `result` as a pandas frame if `input_table` is pandas."""
    return result if isinstance(input_table, pl.DataFrame | pl.LazyFrame | str | PathLike) else result.to_pandas()
