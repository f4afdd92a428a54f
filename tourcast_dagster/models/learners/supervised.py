"""Forecasting as supervised learning, for any learner: examples from markets, and forecasts from its predictions.

    default:  log y[t+h] = calendar + baseline(t, h) + unit(t) f(features(t, h))
    paper:    y[t] = f(day of year, day of week, quarter, month, year, market)

The second is from "Modeling and Forecasting U.S. Outbound Travel Demand Across Regions Using Time Series Model and
Machine Learning".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Bools, Dates, Floats
from tourcast_dagster.models.configuration import Configurable
from tourcast_dagster.models.interface import Details, FitError, Fitted, Market, Model, Summary, Task
from tourcast_dagster.models.learners import lag_features
from tourcast_dagster.models.learners.lag_features import TIME_SCALES, TimeScales, decompose_windows, round_features
from tourcast_dagster.models.regression.design import Scale

# The sample size is capped, so that training time does not depend on the number of markets.
_HORIZONS_PER_ORIGIN = 6
_YEARS_OF_ORIGINS = 15
_MIN_EXAMPLES = 12
_VALIDATION_FRACTION = 0.2
# Targets are clipped to this many units, so that one outlier does not determine a split.
_TARGET_BOUND = 3.0
_MARKET_BATCH_SIZE = 250
_MAX_INDICATORS = 100


class LearnerOptions(Configurable):
    pooled: bool = Field(True, description="Learn one model from all markets, rather than one for each.")
    origins: int = Field(1000, ge=20, le=100_000, description="The most past origins to learn from, in all markets.")
    seed: int = Field(42, ge=0, lt=2**31, description="The seed of the sample and of the learner.")


@dataclass(frozen=True, eq=False)
class Inputs:
    # Origin x horizon x feature, and origin x step for a recurrent network.
    features: Floats
    sequences: Floats


@dataclass(frozen=True, eq=False)
class Examples:
    """Oldest origin first. All but `inputs` are origin x horizon."""

    inputs: Inputs
    # NaN where demand is not known.
    targets: Floats
    # A mask of the observed targets in the latest periods, used for early stopping.
    validation: Bools

    @property
    def observed(self) -> Bools:
        return ~np.isnan(self.targets)

    @property
    def training(self) -> Bools:
        return self.observed & ~self.validation


@dataclass(frozen=True, eq=False)
class TrainedModel:
    predict: Callable[[Inputs], Floats]
    description: str
    diagnostics: Mapping[str, float]
    # Returns each feature's share of the reduction in training loss.
    compute_importance: Callable[[], Floats] | None = None


Learner = Callable[[Examples, Any], TrainedModel]
# Each market's forecast, and the summary and `Fitted.build_details` that the markets share.
_GroupFit = tuple[list[Floats], Summary, Callable[[], Details]]


def build_model(learner: Learner, options: type[LearnerOptions]) -> Model:
    def fit_task(task: Task) -> dict[str, Fitted | FitError]:
        markets = sorted(task.markets, key=lambda market: market.name)
        fit_group = _fit_calendar if task.options.paper else _fit_windows
        fits: dict[str, Fitted | FitError] = {market.name: FitError("demand has no observations") for market in markets}
        markets = [market for market in markets if not np.isnan(market.demand.values).all()]
        for group in [markets] if task.options.pooled and markets else [[market] for market in markets]:
            try:
                forecasts, summary, build_details = fit_group(learner, group, task.options)
            except FitError as error:
                fits |= {market.name: error for market in group}
            else:
                for market, values in zip(group, forecasts, strict=True):
                    fits[market.name] = replace(wrap_forecast(values, summary), build_details=build_details)
        return fits

    return Model(fit_task, options, pooled=True)


def wrap_forecast(forecast: Floats, summary: Summary) -> Fitted:
    """Return a `Fitted` whose forecast does not depend on the future drivers."""
    return Fitted(lambda _: forecast, summary)


@dataclass(frozen=True, eq=False)
class _History:
    """Log demand minus the calendar effect, up to the last observation, and the calendar effect after it."""

    market: Market
    scale: Scale
    values: Floats
    future_calendar: Floats

    def get_window(self, origin: int, width: int) -> Floats:
        known = self.values[max(origin + 1 - width, 0) : origin + 1]
        return np.concatenate([np.full(width - len(known), np.nan), known])

    def restore_forecast(self, logs: Floats) -> Floats:
        if not self.scale.log:
            # Every value so far is zero.
            return np.zeros(self.market.horizon)
        return self.scale.invert(logs[: len(self.future_calendar)] + self.future_calendar)[-self.market.horizon :]


def _build_history(market: Market) -> _History:
    scale = Scale.from_values(market.demand.values, log=True)
    logs = scale.transform(market.demand.values)
    effect, end = _estimate_calendar_effect(market, logs), np.flatnonzero(~np.isnan(logs))[-1] + 1
    return _History(market, scale, logs[:end] - effect[:end], effect[end:])


def _estimate_calendar_effect(market: Market, logs: Floats) -> Floats:
    """Estimate it by ridge regression on seasonal differences, per market, because holidays differ by market."""
    season, length = market.demand.frequency.season, len(logs) + market.horizon
    if not market.calendar or len(logs) <= 2 * season:
        return np.zeros(length)
    columns = np.array([values[:length] for values in market.calendar.values()], dtype=float)
    augmented = np.vstack([columns[:, : len(logs)], logs])
    changes = augmented[:, season:] - augmented[:, :-season]
    changes[:, np.isnan(changes[-1])] = np.nan
    changes = np.nan_to_num(
        changes - lag_features.compute_moving_average(changes, 4 * season if season == 7 else season)
    )
    x, y = changes[:-1], changes[-1]
    return np.linalg.solve(x @ x.T + np.eye(len(x)), x @ y) @ columns


def _fit_windows(learner: Learner, markets: Sequence[Market], options: LearnerOptions) -> _GroupFit:
    scales = TIME_SCALES[markets[0].demand.frequency]
    histories = [_build_history(market) for market in markets]
    examples = _sample_examples(histories, scales, options)
    trained = learner(examples, options)
    forecasts = []
    for first in range(0, len(histories), _MARKET_BATCH_SIZE):
        batch = histories[first : first + _MARKET_BATCH_SIZE]
        windows = np.array([history.get_window(len(history.values) - 1, scales.width) for history in batch])
        current = decompose_windows(windows, scales)
        horizons = np.tile(np.arange(1, max(len(history.future_calendar) for history in batch) + 1), (len(batch), 1))
        inputs = Inputs(current.build_features(horizons[:, : scales.max_horizon]), current.build_sequences())
        corrections = trained.predict(inputs)[:, np.minimum(horizons[0], scales.max_horizon) - 1]
        logs = current.compute_baseline(horizons) + current.unit * corrections
        forecasts += [history.restore_forecast(row) for history, row in zip(batch, logs, strict=True)]
    summary = _build_summary(trained, "lags of log demand", examples, markets)
    return forecasts, summary, partial(_build_details, trained, lag_features.list_feature_names(scales))


def _sample_examples(histories: Sequence[_History], scales: TimeScales, options: LearnerOptions) -> Examples:
    rng = np.random.default_rng(options.seed)
    candidates = [_list_origins(history, scales) for history in histories]
    market_indices = np.repeat(np.arange(len(histories)), [len(origins) for origins in candidates])
    origins = np.concatenate(candidates)
    if len(origins) < _MIN_EXAMPLES:
        raise FitError(f"training requires {_MIN_EXAMPLES} periods after the first season; got {len(origins)}")
    first = histories[0].market.demand
    offsets = np.array([first.get_index(history.market.demand.start) for history in histories])
    periods = offsets[market_indices] + origins
    chosen = np.sort(rng.choice(len(origins), min(options.origins, len(origins)), replace=False))
    chosen = chosen[np.argsort(periods[chosen], kind="stable")]
    cases = [(histories[index], origin) for index, origin in zip(market_indices[chosen], origins[chosen], strict=True)]
    # Stratified sample of the horizons whose outcome is in the history.
    max_horizons = np.array([[min(len(history.values) - 1 - origin, scales.max_horizon)] for history, origin in cases])
    shares = (np.arange(_HORIZONS_PER_ORIGIN) + rng.random((len(cases), _HORIZONS_PER_ORIGIN))) / _HORIZONS_PER_ORIGIN
    horizons = (shares * max_horizons).astype(int) + 1
    outcomes = np.array([history.values[origin + row] for (history, origin), row in zip(cases, horizons, strict=True)])
    past = decompose_windows(np.array([history.get_window(origin, scales.width) for history, origin in cases]), scales)
    targets = np.clip((outcomes - past.compute_baseline(horizons)) / past.unit, -_TARGET_BOUND, _TARGET_BOUND)
    inputs = Inputs(past.build_features(horizons), past.build_sequences())
    return _split_examples(inputs, round_features(targets), periods[chosen, None] + horizons)


def _list_origins(history: _History, scales: TimeScales) -> np.ndarray:
    """Return the observed periods with a full season before them and a period after; none for an all-zero series."""
    values = history.values if history.scale.log else history.values[:0]
    known = np.flatnonzero(~np.isnan(values))[scales.cycles[0].length - 1 : -1]
    return known[known >= len(values) - _YEARS_OF_ORIGINS * scales.cycles[-1].length]


def _fit_calendar(learner: Learner, markets: Sequence[Market], options: LearnerOptions) -> _GroupFit:
    if len(markets) > _MAX_INDICATORS:
        raise FitError(f"the paper's configuration pools at most {_MAX_INDICATORS} markets: set `pooled = false`")
    past, future = [], []
    for market, indicator in zip(markets, np.eye(len(markets)), strict=True):
        demand = market.demand
        periods = demand.frequency.list_periods(demand.start, len(demand) + market.horizon)
        features = np.hstack([_build_date_features(periods), np.tile(indicator, (len(periods), 1))])[:, None]
        past.append(features[: len(demand)])
        future.append(features[len(demand) :])
    days = np.concatenate([market.demand.periods for market in markets]).astype(int)
    targets = np.concatenate([market.demand.values for market in markets])
    rows = np.argsort(days, kind="stable")
    rows = rows[~np.isnan(targets[rows])]
    examples = _split_examples(_build_static_inputs(np.concatenate(past)[rows]), targets[rows, None], days[rows, None])
    trained = learner(examples, options)
    forecasts = [trained.predict(_build_static_inputs(features))[:, 0] for features in future]
    names = ["day of year", "day of week", "quarter", "month", "year", *(f"market {each.name}" for each in markets)]
    summary = _build_summary(trained, "the date and the market", examples, markets)
    return forecasts, summary, partial(_build_details, trained, names)


def _build_details(trained: TrainedModel, feature_names: Sequence[str]) -> Details:
    if trained.compute_importance is None:
        return {}
    return {"feature_importance": [{"feature": feature_names, "importance": trained.compute_importance()}]}


def _build_date_features(periods: Dates) -> Floats:
    """Return day of year, day of week (Monday is 0), quarter, month and year."""
    years, months = periods.astype("datetime64[Y]"), periods.astype("datetime64[M]").astype(int) % 12
    day_of_year, weekday = (periods - years).astype(int) + 1, (periods.astype(int) + 3) % 7
    return np.column_stack([day_of_year, weekday, months // 3 + 1, months + 1, years.astype(int) + 1970]).astype(float)


def _build_static_inputs(features: Floats) -> Inputs:
    return Inputs(features, np.empty((len(features), 0)))


def _split_examples(inputs: Inputs, targets: Floats, times: np.ndarray) -> Examples:
    known = ~np.isnan(targets)
    if known.sum() < _MIN_EXAMPLES or not np.ptp(times[known]):
        raise FitError(f"training requires {_MIN_EXAMPLES} observed targets, in at least 2 periods")
    cutoff = max(np.quantile(times[known], 1 - _VALIDATION_FRACTION), times[known].min() + 1)
    return Examples(inputs, targets, known & (times >= cutoff))


def _build_summary(trained: TrainedModel, inputs: str, examples: Examples, markets: Sequence[Market]) -> Summary:
    pooled = f", pooled over {len(markets)} markets" if len(markets) > 1 else ""
    diagnostics = {"examples": int(examples.observed.sum()), **trained.diagnostics}
    return Summary(f"{trained.description} on {inputs}{pooled}", diagnostics=diagnostics)
