"""Infer from a user's file whether its measure is averaged, and whether it is a percentage."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.measure import MAX_FRACTION, PERCENT_FORMAT, PERCENT_UNIT
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.ingest.hierarchy_search.name_hints import is_other_measure_name, is_total_name
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.tabular.keywords import GENERIC_VALUE, VALUE, fold_text, has_keyword, is_average_of_markets

_PERCENT = re.compile(r"%|\b(per ?cent(age)?|pct|prozent|porcentaje|pourcent(age)?|percentuale)\b")
_OCCUPANCY = re.compile(r"\b(occ|occupancy|occupation|ocupacion|ocupacao|occupazione|load factor)\b|auslastung|稼働率")
_RATE = re.compile(
    r"\b(rates?|adr|revpar|average|avg|mean|ratio|price|length of stay|taux|tasa|tasso|taxa|promedio|moyenne)\b"
    r"(?! (plan|code|type|class|category|band)\b)"
    r"|\bper (person|visitor|guest|room|trip|stay|capita)\b|durchschnitt|平均|率"
)
_MAX_PERCENTAGE = 100 * MAX_FRACTION
_MAX_PERIODS, _MIN_PERIODS = 120, 12
# The search for an unnamed average solves one regression per series.
_MAX_SEARCHED_SERIES = 40
# An average's residual on all the other series, as a fraction of its residual on the closest single one.
_MAX_RESIDUAL_RATIO = 0.4
# Series that differ by more than this factor are not one rate in several markets.
_MAX_LEVEL_RATIO = 10
_CHOICES = 'Set aggregate = "mean" if the values are rates or averages, or aggregate = "sum" if they are counts.'


@dataclass(frozen=True)
class MeasureReading:
    # The settings, with the inferred `aggregate`, `unit` and `scale` where they were not declared.
    dataset: Dataset
    note: str | None = None
    # Set if the evidence is contradictory, and the settings do not decide.
    question: str | None = None


def infer_measure(vintages: Mapping[SeriesKey, Vintage], dataset: Dataset) -> MeasureReading:
    """Publishers' series have no layout, and are counts unless `dataset` declares otherwise."""
    labels = {key.market: vintage.layout.measure for key, vintage in vintages.items() if vintage.layout}
    if not labels or dataset.aggregate == "sum":
        return MeasureReading(dataset)
    series = {key.market: vintage.windows[0] for key, vintage in vintages.items()}
    maximum = max(float(np.nanmax(item.values)) for item in series.values())
    percent, occupancy, rate = (_find_label(labels, pattern) for pattern in (_PERCENT, _OCCUPANCY, _RATE))
    label, total = percent or rate or occupancy, _find_total(series, dataset)
    note = None
    if dataset.build_measure().is_additive:
        if label and not percent and total and _is_sum(series, total):
            return MeasureReading(dataset, question=f"'{label}' suggests a rate, but '{total}' is a sum. {_CHOICES}")
        if occupancy and not (percent or rate) and maximum > _MAX_PERCENTAGE:
            problem = f"'{label}' suggests a percentage, but the values reach {maximum:,.0f}."
            return MeasureReading(dataset, question=f"{problem} {_CHOICES}")
        if not (label or (total and _lies_among_members(series, total, is_declared=bool(dataset.total_market)))):
            return MeasureReading(dataset, question=_ask_for_aggregation(series, maximum))
        reason = f"they are labelled '{label}'" if label else f"'{total}' lies among the other series"
        note = f'The values are averaged, never summed, because {reason}. If they are counts, set aggregate = "sum".'
    updates: dict[str, object] = {"aggregate": "mean"}
    if dataset.unit is None and (percent or occupancy) and maximum <= _MAX_PERCENTAGE:
        updates["unit"] = PERCENT_UNIT
    is_fraction = maximum <= MAX_FRACTION and (occupancy or not percent or PERCENT_FORMAT in percent)
    if updates.get("unit", dataset.unit) == PERCENT_UNIT and is_fraction and "scale" not in dataset.model_fields_set:
        updates["scale"] = 100.0
    is_total_open = total is None and dataset.total_market is None and not dataset.markets
    return MeasureReading(dataset.model_copy(update=updates), note, _ask_for_total(series) if is_total_open else None)


def _find_label(labels: Mapping[str, str], pattern: re.Pattern[str]) -> str | None:
    """Return a label that matches `pattern`, if every series has one: its measure, or else its own name."""

    def is_match(text: str) -> bool:
        return bool(pattern.search(fold_text(text).replace("_", " ")))

    # Under a heading such as `nights`, names such as `Corporate rate` are markets.
    names = set() if any(has_keyword(label, VALUE - GENERIC_VALUE) for label in labels.values()) else set(labels)
    for texts in (set(labels.values()), names):
        if texts and all(map(is_match, texts)):
            return min(texts)
    return None


def _find_total(series: Mapping[str, Series], dataset: Dataset) -> str | None:
    if dataset.total_market is not None:
        return match_market(dataset.total_market, series) if dataset.total_market else None
    averages = [name for name in series if is_average_of_markets(name)]
    default = averages[0] if len(averages) == 1 else None
    return next((name for name in series if is_total_name(name, has_total_size=True)), default)


def _stack_recent_values(target: Series, others: list[Series]) -> tuple[Floats, Floats]:
    """Return the last known values of `target`, and period x series of `others`."""
    recent = target.slice_periods(len(target) - _MAX_PERIODS)
    matrix = np.reshape([item.get_window(recent.start, len(recent)) for item in others], (len(others), len(recent))).T
    is_known = ~np.isnan(recent.values) & ((~np.isnan(matrix)).sum(axis=1) >= 2)
    return recent.values[is_known], matrix[is_known]


def _is_sum(series: Mapping[str, Series], total: str) -> bool:
    values, members = _stack_recent_values(series[total], [series[name] for name in series if name != total])
    return len(values) > 0 and np.allclose(np.nansum(members, axis=1), values, rtol=0.01)


def _lies_among_members(series: Mapping[str, Series], total: str, is_declared: bool) -> bool:
    """A sum is never below its largest member, and an average is between its smallest and its largest."""
    others = [series[name] for name in series if name != total and not is_other_measure_name(name)]
    values, members = _stack_recent_values(series[total], others)
    if len(values) < _MIN_PERIODS:
        return False
    low, high = np.nanmin(members, axis=1), np.nanmax(members, axis=1)
    if np.mean((low <= values) & (values < high)) < 0.9 or high.sum() > _MAX_LEVEL_RATIO * low.sum():
        return False
    # Counts may have a column of their unweighted mean too.
    if is_average_of_markets(total) and np.allclose(np.nanmean(members, axis=1), values, rtol=0.002, atol=0.5):
        return is_declared
    # A name such as `National` may be a market's, so it also requires fixed weights.
    return is_declared or is_total_name(total, has_total_size=False) or _is_weighted_mean(values, members)


def _is_weighted_mean(values: Floats, members: Floats) -> bool:
    """Whether non-negative weights that sum to 1 explain `values` far better than any one scaled member does."""
    is_complete = ~np.isnan(members).any(axis=1)
    values, members = values[is_complete], members[is_complete]
    if len(values) < max(_MIN_PERIODS, 3 * members.shape[1]):
        return False
    weights = np.linalg.lstsq(members, values)[0]
    slopes = values @ members / np.maximum(np.square(members).sum(axis=0), 1e-300)
    single_residual = np.linalg.norm(values[:, None] - slopes * members, axis=0).min()
    is_close = np.linalg.norm(values - members @ weights) < _MAX_RESIDUAL_RATIO * single_residual
    is_proportional = single_residual < 1e-9 * np.linalg.norm(values)
    return bool(is_close and not is_proportional and weights.min() > -0.02 and abs(weights.sum() - 1) < 0.02)


def _find_weighted_mean(series: Mapping[str, Series]) -> str | None:
    for name in series if len(series) <= _MAX_SEARCHED_SERIES else ():
        if _is_weighted_mean(*_stack_recent_values(series[name], [series[other] for other in series if other != name])):
            return name
    return None


def _ask_for_total(series: Mapping[str, Series]) -> str | None:
    """Return a question if a series that is not named like a total is a weighted mean of the others."""
    name = _find_weighted_mean(series)
    return name and (
        f"'{name}' is a weighted average of the other series. "
        f'Set total_market = "{name}" if it is their total, or total_market = "" if it is a market.'
    )


def _ask_for_aggregation(series: Mapping[str, Series], maximum: float) -> str | None:
    """Return a question if unlabelled values in the range of a percentage include their own weighted mean."""
    is_fractional = maximum <= _MAX_PERCENTAGE and any((item.values % 1 > 0).any() for item in series.values())
    name = _find_weighted_mean(series) if is_fractional else None
    return name and f"'{name}' is a weighted average of the other series. {_CHOICES}"
