"""The forecast tables of a derived ratio. Every row is the formula on its operands' aggregates, draw by draw."""

import numpy as np
import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.postprocessing.comparisons import find_references
from tourcast_dagster.postprocessing.forecast_paths import compute_bounds
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.linked_measures.derived import Derivation
from tourcast_dagster.postprocessing.linked_measures.formula_values import FormulaValues
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.postprocessing.sample_paths import INTERVAL_COLUMNS
from tourcast_dagster.postprocessing.spans import build_span_frame, compute_span_coverage
from tourcast_dagster.postprocessing.timelines import MAX_IMPUTED_FRACTION
from tourcast_dagster.store.tables import cast_to_schema

_NULL_COLUMNS = ("target", "gap_to_target", "target_probability")


def build_ratio_tables(derivation: Derivation, derived: DatasetPaths, dataset: Dataset) -> dict[str, pl.DataFrame]:
    """Return the same tables as `build_forecast_tables`. `dataset` has the fiscal year and the baseline year."""
    paths, panel, layout = derived.paths, derived.paths.panel, derivation.layout
    spans = build_span_frame(panel.frequency, derivation.first, derivation.count, dataset.fiscal_year_start)
    coverage = compute_span_coverage(panel.frequency, derivation.first, derivation.count, spans)
    names = [*((market, False) for market in panel.actuals), *((group, True) for group in panel.hierarchy.groups)]
    ceiling, group_frames, span_frames = panel.measure.upper_bound or np.inf, [], []
    for name, is_group in names:
        values = derivation.compute_values((layout.groups if is_group else layout.markets)[name])
        rows = _build_span_rows(values, spans, coverage, dataset.baseline_year, ceiling)
        span_frames.append(rows.with_columns(market=pl.lit(name), is_group=is_group))
        if is_group:
            rows = _build_period_rows(values, ceiling)
            group_frames.append(rows.with_columns(group=pl.lit(name), model=pl.lit(paths.model), as_of=panel.as_of))
    unadjusted = np.concatenate([derived.unadjusted[market] for market in paths.points])
    tables = {
        "forecasts": build_forecast_frame([paths]).with_columns(unadjusted=unadjusted),
        "group_forecasts": pl.concat(group_frames or [cast_to_schema("group_forecasts")]),
        "outlook": pl.concat(span_frames).with_columns(**dict.fromkeys(_NULL_COLUMNS, pl.lit(None, pl.Float64))),
    }
    return {name: frame.with_columns(real_forecast=pl.lit(None, pl.Float64)) for name, frame in tables.items()}


def _summarize_forecasts(points: Floats, unadjusted: Floats, draws: Floats, ceiling: float) -> dict[str, Floats]:
    points = np.nan_to_num(points)
    bounds = compute_bounds(np.where(np.isnan(draws), points, draws), points)
    columns = {"forecast": points, "unadjusted": np.nan_to_num(unadjusted)}
    columns |= dict(zip(INTERVAL_COLUMNS, bounds, strict=True))
    return {name: np.minimum(values, ceiling) for name, values in columns.items()}


def _build_period_rows(values: FormulaValues, ceiling: float) -> pl.DataFrame:
    start, periods = values.origin_count, values.frequency.list_periods(values.first, values.count)
    points, unadjusted = (values.compute_points(field=field)[start:] for field in ("forecast", "unadjusted"))
    return pl.DataFrame(_summarize_forecasts(points, unadjusted, values.compute_draws(), ceiling)).with_columns(
        origin=periods[start - 1].item(),
        period=pl.Series(periods[start:]),
        horizon=pl.int_range(1, pl.len() + 1),
        actual_to_date=pl.lit(None, pl.Float64),
    )


def _build_span_rows(
    values: FormulaValues, spans: pl.DataFrame, coverage: Floats, baseline_year: int | None, ceiling: float
) -> pl.DataFrame:
    """Return the spans in which every operand is active throughout. A past one must be defined, and without gaps."""
    is_actual = np.arange(values.count) < values.origin_count
    is_forecast = ~is_actual @ coverage > 0
    points, future = values.compute_points(coverage), coverage[:, is_forecast]
    columns = {name: np.full(len(points), np.nan) for name in INTERVAL_COLUMNS}
    columns |= {"forecast": points.copy(), "unadjusted": points.copy()}
    unadjusted, draws = values.compute_points(future, "unadjusted"), values.compute_draws(future)
    for name, forecasts in _summarize_forecasts(points[is_forecast], unadjusted, draws, ceiling).items():
        columns[name][is_forecast] = forecasts
    is_known = (values.compute_imputed_fraction(coverage) <= MAX_IMPUTED_FRACTION) & ~np.isnan(points)
    is_published = (~values.is_active @ coverage == 0) & (is_forecast | is_known)
    references = find_references(spans.select("year", "quarter").rows(), baseline_year)
    prior_year, baseline = np.where(
        (references >= 0) & is_published[references], columns["forecast"][references], np.nan
    )
    columns |= {
        "is_forecast": is_forecast,
        "actual_to_date": values.compute_points(coverage * is_actual[:, None]),
        "estimated": np.zeros(len(points)),
        "prior_year": prior_year,
        "growth": columns["forecast"] / np.where(prior_year > 0, prior_year, np.nan) - 1,
        "baseline_share": columns["forecast"] / np.where(baseline > 0, baseline, np.nan),
    }
    return spans.hstack(pl.DataFrame(columns, nan_to_null=True)).filter(is_published)
