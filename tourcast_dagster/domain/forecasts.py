"""The baseline forecast of one market, and the distribution of its errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from tourcast_dagster.domain.series import Floats

# Followed by a driver's name: the key of the default forecast without that driver.
WITHOUT_DRIVER = "without "

# An array that pydantic stores as a JSON list.
FloatArray = Annotated[
    Floats,
    PlainValidator(lambda values: np.asarray(values, dtype=float)),
    PlainSerializer(lambda values: values.tolist(), return_type=list[float]),
]


@dataclass(frozen=True, eq=False)
class ErrorDistribution:
    """The inputs of intervals and sample paths. Arrays have one value per horizon step, except `correlation`."""

    # The structural forecast, in demand units. Other models' intervals widen with their distance from it.
    center: FloatArray
    # Errors are proportional to the forecast plus this offset.
    offset: FloatArray
    # Standard deviations of log demand below and above the forecast.
    sd_lower: FloatArray
    sd_upper: FloatArray
    # The additional fraction of the forecast that a full recovery would add.
    recovery_headroom: FloatArray
    # The fraction of the error variance that carries over into later periods.
    persistence: FloatArray
    # The correlation between markets of transient errors, and of persistent errors.
    correlation: FloatArray
    # From 0 to 1: the probability that a closed market does not reopen.
    closure_probability: float = 0.0
    # The ceiling of demand, declared or inferred.
    upper_bound: FloatArray = field(default_factory=lambda: np.full(1, np.inf))


@dataclass(frozen=True, eq=False)
class MarketForecast:
    # The weighted mean of the members' forecasts, or `distribution.center` if `member_weights` is empty.
    median: FloatArray
    distribution: ErrorDistribution
    # The indices of the disrupted periods in the market's demand series.
    disrupted: list[int]
    # The normalized weight of each member that was fitted successfully.
    member_weights: Mapping[str, float]
    # A description of the latest recent level shift, such as "level -20% from 2024-01".
    latest_break: str | None = None
    # One value per period of the market's demand series: the demand that the members were fitted to.
    cleaned_demand: FloatArray = field(default_factory=lambda: np.empty(0))
    # Over the history and the horizon: the factor of moving holidays and other calendar effects.
    calendar: FloatArray = field(default_factory=lambda: np.empty(0))
