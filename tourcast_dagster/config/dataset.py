"""The settings of a dataset and of its markets."""

import re
from datetime import date
from typing import Any, Literal

from pydantic import Field, field_validator

from tourcast_dagster.config.section import Section
from tourcast_dagster.config.spans import Scenario, Window
from tourcast_dagster.domain.measure import PERCENT_UNIT, Measure

MAX_HORIZON = 1100


class MarketSettings(Section):
    start: date | None = Field(None, description="Ignore demand before this date, as after a change in counting.")
    end: date | None = Field(None, description="The market closed on this day: its demand is zero from then on.")
    country: str | None = Field(None, description="The market's country, where its name is not one.")
    upper_bound: float | None = Field(None, gt=0, description="This market's ceiling, in place of the dataset's.")
    keywords: tuple[str, ...] = Field((), description="Seed search queries, in place of the built-in one.")


class Dataset(Section):
    source: str = Field("demand", description="Where demand comes from.")
    variable: str | None = Field(None, description="The measure, where the source holds several.")
    markets: tuple[str, ...] = Field((), description="The markets to forecast. Without it, all that the source has.")
    remainder: str = Field(
        "Other markets", description="The name for the source's total less the markets. Empty leaves it out."
    )
    total_market: str | None = Field(
        None, description="The series that is the total of the others. Empty declares that there is none."
    )
    additive: bool = Field(True, description="`false` if the markets overlap, as islands do: they are never summed.")
    aggregate: Literal["sum", "mean"] | None = Field(
        None, description="`sum` for a count, `mean` for a rate such as occupancy. Without it, it is inferred."
    )
    weight_dataset: str | None = Field(
        None, description="The dataset that weights an averaged measure, such as rooms for occupancy."
    )
    ratio_to: str | None = Field(
        None, description="The dataset that this one follows: it is that one times a ratio, which is forecast."
    )
    deflator: float | str | None = Field(
        None, description="For money: a price driver such as `cpi`, or a yearly percent. Real values are forecast."
    )
    upper_bound: float | None = Field(None, gt=0, description="The ceiling of each market's value in one period.")
    label: str | None = Field(None, description="What the measure is called, such as `Visitor spending`.")
    unit: str | None = Field(
        None, description="Its unit, such as `$` or `nights`. `%` implies an average, bounded by 100."
    )
    scale: float = Field(1.0, gt=0, description="How many units a value of 1 stands for: `1e6` for data in millions.")
    markets_are: Literal["origins", "destinations"] = Field(
        "origins", description="Whether a market is where visitors come from or where they go."
    )
    country: str | None = Field(None, description="The country at the other end: the destination, for origins.")
    competitors: tuple[str, ...] = Field((), description="Competing destinations, for the substitute price.")
    drivers: tuple[str, ...] = Field(("drivers",), description="Driver sources, in order of preference.")
    driver_roles: dict[str, Literal["capacity", "proxy", "search", "price", "income", "flag", "other"]] = Field(
        {}, description="The role of a driver, by its name, which selects its prior. Usual names imply a role."
    )
    queries: bool = Field(False, description="Treat your own drivers as search queries, as for Baidu Index files.")
    screening: Literal["correlation", "bma", "lasso"] = Field(
        "correlation", description="How queries are chosen for the search index."
    )
    models: tuple[str, ...] = Field(("snaive",), description="Models to run beside the default.")
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON, description="Periods to forecast past the latest one.")
    backtests: int = Field(24, ge=0, le=2000, description="How many past as-of dates to backtest.")
    ex_post: bool = Field(False, description="Also backtest with the drivers' real future values.")
    fiscal_year_start: int = Field(1, ge=1, le=12, description="The month in which a year of the outlook begins.")
    baseline_year: int | None = Field(None, ge=1900, le=2200, description="The year that recovery is measured against.")
    read: dict[str, Any] = Field(
        {}, description="How your files are read for this dataset: the options of `[sources.demand]`, but `dataset`."
    )
    market: dict[str, MarketSettings] = Field({}, description="Settings of single markets.")
    groups: dict[str, tuple[str, ...]] = Field({}, description="Named groups of markets.")
    levels: tuple[str, ...] | None = Field(
        None,
        description='The label columns to group by, such as `["state", "state,purpose"]`. By default each by itself.',
    )
    windows: dict[str, Window] = Field({}, description="Named spans over which accuracy is also reported.")
    scenarios: dict[str, Scenario] = Field({}, description="Named what-ifs.")

    @field_validator("levels", mode="before")
    @classmethod
    def _wrap_single_level(cls, levels: Any) -> Any:
        return (levels,) if isinstance(levels, str) else levels

    @field_validator("windows")
    @classmethod
    def _validate_window_names(cls, windows: dict[str, Window]) -> dict[str, Window]:
        if "all" in windows:
            raise ValueError("the name 'all' is taken by the window of all periods. Choose another.")
        return windows

    @field_validator("deflator", mode="before")
    @classmethod
    def _parse_deflator(cls, value: Any) -> Any:
        if isinstance(value, str) and re.fullmatch(r"[-+]?\d*\.?\d+ ?%?", value.strip()):
            value = float(value.strip().removesuffix("%"))
        is_percent = type(value) in (int, float) and -50 <= value <= 1000
        if not (value is None or is_percent or (isinstance(value, str) and value.strip())):
            raise ValueError(f"expected a driver's name, or a yearly percent from -50 to 1000; got {value!r}.")
        return value

    def build_measure(self) -> Measure:
        """Return the measure that the settings declare or imply."""
        is_percentage = self.unit == PERCENT_UNIT
        return Measure(
            aggregation=self.aggregate or ("mean" if is_percentage or self.weight_dataset else "sum"),
            weight_dataset=self.weight_dataset,
            upper_bound=self.upper_bound or (100 / self.scale if is_percentage else None),
            market_upper_bounds={
                name: market.upper_bound for name, market in self.market.items() if market.upper_bound
            },
            label=self.label,
            unit=self.unit,
            scale=self.scale,
        )

    def get_market_settings(self, name: str) -> MarketSettings:
        return self.market.get(name, _DEFAULT_MARKET_SETTINGS)


_DEFAULT_MARKET_SETTINGS = MarketSettings.model_construct()
