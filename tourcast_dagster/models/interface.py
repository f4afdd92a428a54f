"""A model's inputs and outputs: `fit(task)`, then `fitted.predict(future)`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import Field, JsonValue

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.series import Bools, Floats, Frequency, Series


class FitError(Exception):
    """The model cannot forecast this market. The message becomes the reason in `model_fits`."""


class Role(StrEnum):
    """A driver's meaning. A market has any number of QUERY and USER drivers, and one of each other role."""

    GDP = "gdp"  # quarterly, as published
    GDP_MONTHLY = "gdp_monthly"
    OWN_PRICE = "own_price"
    SUBSTITUTE_PRICE = "substitute_price"
    WORLD_INCOME = "world_income"
    RELATIVE_PRICE = "relative_price"
    EMV = "emv"
    SENTIMENT = "sentiment"
    SEARCH_INDEX = "search_index"
    SEARCH_WEEK = "search_week"  # four monthly series in order: the index in weeks 1 to 4 of each month
    QUERY = "query"
    USER = "user"


@dataclass(frozen=True, eq=False)
class Driver:
    """An explanatory series in levels, without gaps. Raw GDP is quarterly; the others have demand's frequency."""

    name: str
    role: Role
    series: Series


@dataclass(frozen=True, eq=False)
class Market:
    """One market as of a date. `demand` ends at the origin, may have gaps and zeros, and is never negative."""

    name: str
    demand: Series
    horizon: int
    # One flag for each period of demand.
    disrupted: Bools
    # Holiday and weekday regressors, over the periods of demand and then the horizon.
    calendar: Mapping[str, Floats] = field(default_factory=dict)
    # Each ends at its last known period, which may be before or after the origin.
    drivers: tuple[Driver, ...] = ()


@dataclass(frozen=True, eq=False)
class Future:
    """The market's drivers, in the same order, each extended to the end of the horizon or beyond.

    An ex-post backtest differs from the ex-ante forecast in this alone.
    """

    drivers: tuple[Driver, ...] = ()
    ex_post: bool = False


class ModelOptions(Section):
    disruptions: bool = Field(True, description="Keep disruptions and breaks out of the fit.")


@dataclass(frozen=True, eq=False)
class Task:
    markets: tuple[Market, ...]
    options: Any
    # If set, the model must not use the network.
    offline: bool = False


@dataclass(frozen=True)
class Effect:
    """One driver's estimated effect. `lower` and `upper` bound the long-run elasticity at 95%."""

    driver: str
    coefficient: float | None = None
    elasticity: float | None = None
    lower: float | None = None
    upper: float | None = None
    inclusion: float | None = None


@dataclass(frozen=True)
class Summary:
    specification: str
    aic: float | None = None
    bic: float | None = None
    diagnostics: Mapping[str, JsonValue] = field(default_factory=dict)
    effects: tuple[Effect, ...] = ()


# By the name of a `FittedModel` frame: blocks of rows, each as columns by name. A scalar applies to its whole block.
Details = Mapping[str, Sequence[Mapping[str, Any]]]


@dataclass(frozen=True, eq=False)
class Fitted:
    """`predict` gives one value for each period of the market's horizon, in demand's own unit."""

    predict: Callable[[Future], Floats]
    summary: Summary
    # Only `fit_model` calls this, so details cost the pipeline nothing and are never stored.
    build_details: Callable[[], Details] = dict


@dataclass(frozen=True)
class Model:
    fit: Callable[[Task], Mapping[str, Fitted | FitError]]
    options: type[ModelOptions] = ModelOptions
    # A pooled model receives all markets in one task; any other receives one market per task.
    pooled: bool = False
    uses_drivers: bool = False
    # By default a model receives demand with disruptions and breaks removed, and they are restored in its forecast.
    # If true, it receives raw demand with the `disrupted` flags. A callable decides this from the options.
    models_disruptions: bool | Callable[[Any], bool] = False
    frequencies: tuple[Frequency, ...] = tuple(Frequency)


def each_market(fit: Callable[[Market, Any], Fitted]) -> Callable[[Task], Mapping[str, Fitted]]:
    """Adapt a function that fits one market to `Model.fit`."""
    return lambda task: {market.name: fit(market, task.options) for market in task.markets}
