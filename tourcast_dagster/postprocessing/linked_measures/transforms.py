"""The series that the models fit for a dataset with `ratio_to` or `deflator`: ratios, real values, or real ratios."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.hierarchy import Hierarchy
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.postprocessing.linked_measures.deflators import build_price_indices, deflate_series
from tourcast_dagster.postprocessing.linked_measures.matching import Members, join_forecast
from tourcast_dagster.postprocessing.linked_measures.ratios import compute_ratios


@dataclass(frozen=True, eq=False)
class Transform:
    """One dataset on one as-of date. A market of `observed` is that of `fitted`, times its base and its deflator."""

    observed: Panel
    fitted: Panel
    last_forecast_period: date
    # The panel of the dataset that `ratio_to` names, and by market the markets of it that are the denominator.
    base: Panel | None = None
    base_members: Mapping[str, Members] = field(default_factory=dict)
    # By market. `deflators` is empty if both sides of the ratio are money, whose prices cancel.
    price_indices: Mapping[str, Series] = field(default_factory=dict)
    deflators: Mapping[str, Series] = field(default_factory=dict)

    @property
    def horizons(self) -> dict[str, int]:
        return compute_horizons(replace(self.observed, last_forecast_period=self.last_forecast_period), None)

    def get_first_period(self, horizon: int) -> date:
        return self.observed.frequency.shift_period(self.last_forecast_period, 1 - horizon)

    def get_deflator(self, market: str, horizon: int) -> Floats:
        return self.deflators[market].values[-horizon:] if self.deflators else np.ones(horizon)

    def sum_base(self, members: Members, horizon: int, get_forecast: Callable[[str], Floats]) -> Floats:
        """Sum the actuals and the points or paths of the base's `members`, over the last `horizon` periods."""
        if self.base is None:
            return np.ones(horizon)
        total, first = np.zeros(horizon), self.get_first_period(horizon)
        for name in members:
            forecast = get_forecast(name) if name in self.base.demand else np.empty(0)
            total = total + join_forecast(self.base.actuals[name], forecast, first, horizon)
        return total

    def compute_multipliers(self, base_points: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return, by market, the factors that convert a fitted forecast to the observed unit."""
        sum_base = cache(lambda members, horizon: self.sum_base(members, horizon, base_points.__getitem__))
        return {
            market: self.get_deflator(market, horizon) * sum_base(self.base_members.get(market, ()), horizon)
            for market, horizon in self.horizons.items()
        }


@dataclass(frozen=True, eq=False)
class TransformBuilder:
    """Builds each dataset's transform once per as-of date, from the panels of that date only."""

    archives: Mapping[str, Archive]
    _transforms: dict[tuple[str, date], Transform] = field(default_factory=dict)

    def get_transform(self, name: str, as_of: date) -> Transform:
        """Raise if the dataset, its base or its deflator has no usable data on `as_of`."""
        if (name, as_of) not in self._transforms:
            self._transforms[name, as_of] = self._build_transform(name, as_of)
        return self._transforms[name, as_of]

    def build_fitted_panel(self, name: str, as_of: date) -> Panel:
        """The panel is empty on a date that has no transform, so that backtests skip the date."""
        try:
            return self.get_transform(name, as_of).fitted
        except TourcastError:
            return replace(build_panel(self.archives[name], as_of), demand={})

    def _build_transform(self, name: str, as_of: date) -> Transform:
        if name not in self.archives or not (panel := build_panel(self.archives[name], as_of)).demand:
            raise TourcastError(f"`ratio_to` names the dataset {name}, which has no demand on {as_of}. Add its file.")
        dataset = self.archives[name].dataset
        horizon = min(compute_horizons(panel, dataset.horizon, dataset.fiscal_year_start).values())
        transform = Transform(panel, panel, panel.frequency.shift_period(panel.latest, horizon))
        if dataset.ratio_to:
            base = self.get_transform(dataset.ratio_to, as_of)
            transform = _divide_by_base(transform, base, dataset, f"datasets.{name}.ratio_to: {dataset.ratio_to}")
        if dataset.deflator is None:
            return transform
        indices = build_price_indices(panel, dataset, transform.last_forecast_period, f"datasets.{name}.deflator")
        if dataset.ratio_to and base.price_indices:
            return replace(transform, price_indices=indices)
        fitted = _deflate_panel(transform.fitted, indices)
        return replace(transform, fitted=fitted, price_indices=indices, deflators=indices)


def is_transformed(dataset: Dataset) -> bool:
    return bool(dataset.ratio_to) or dataset.deflator is not None


def _divide_by_base(transform: Transform, base: Transform, dataset: Dataset, setting: str) -> Transform:
    """The ratios get no drivers, which already act through the base."""
    panel, last = transform.observed, base.last_forecast_period
    ratios = compute_ratios(panel, base.observed, setting)
    if last <= panel.latest:
        raise TourcastError(
            f"{setting} is forecast only to {panel.frequency.format_period(last)}, which this dataset's actuals "
            "already reach. Add its newer data, or raise its `horizon`."
        )
    last = min(last, transform.last_forecast_period) if dataset.horizon else last
    fitted = Panel(
        panel.as_of,
        panel.frequency,
        {market: ratio.history for market, ratio in ratios.items()},
        events=panel.events,
        measure=Measure("mean"),
        hierarchy=Hierarchy(tuple(ratios), additive=False),
        last_forecast_period=last,
    )
    observed = replace(panel, is_revised=panel.is_revised or base.observed.is_revised)
    return Transform(observed, fitted, last, base.observed, {market: ratio.members for market, ratio in ratios.items()})


def _deflate_panel(panel: Panel, indices: Mapping[str, Series]) -> Panel:
    """Declared ceilings and the source's totals are nominal, so they apply after reinflation."""
    return replace(
        panel,
        demand={market: deflate_series(series, indices[market]) for market, series in panel.demand.items()},
        measure=replace(panel.measure, upper_bound=None, market_upper_bounds={}),
        total=None,
        subtotals={},
    )
