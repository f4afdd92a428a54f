"""The input series of drivers: looked up by location, linked, checked for staleness and extrapolated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.countries import WORLD, find_country_code
from tourcast_dagster.domain.panel import DriverValues, Panel, SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers import extrapolation
from tourcast_dagster.features.drivers.driver_path import DriverPath
from tourcast_dagster.features.drivers.linking import extend_series, link_series, stitch_windows
from tourcast_dagster.features.drivers.outlook import OUTLOOK_VARIABLES, extrapolate_with_outlook
from tourcast_dagster.features.drivers.resampling import (
    get_exclusive_end,
    interpolate_gaps,
    overwrite_days,
    resample_series,
)
from tourcast_dagster.models.interface import Role

USER_SOURCE = "drivers"
MIN_PERIODS = {Frequency.DAY: 28, Frequency.WEEK: 13, Frequency.MONTH: 12, Frequency.QUARTER: 4}

# A user's series with one of these names replaces the computed driver.
PRECOMPUTED_ROLES = (Role.OWN_PRICE, Role.SUBSTITUTE_PRICE, Role.WORLD_INCOME, Role.RELATIVE_PRICE, Role.SEARCH_INDEX)

_ECONOMIC_VARIABLES = ("gdp", "cpi", "exchange_rate", "production")
_INPUT_VARIABLES = (*_ECONOMIC_VARIABLES, "emv", "sentiment", *PRECOMPUTED_ROLES)
_EXTRAPOLATORS: dict[str, extrapolation.Extrapolator] = {
    "gdp": extrapolation.extrapolate_growth,
    "cpi": extrapolation.extrapolate_growth,
    "exchange_rate": extrapolation.extrapolate_random_walk,
    "emv": extrapolation.extrapolate_decay,
    Role.OWN_PRICE: extrapolation.extrapolate_random_walk,
    Role.SUBSTITUTE_PRICE: extrapolation.extrapolate_random_walk,
    Role.RELATIVE_PRICE: extrapolation.extrapolate_random_walk,
}

InputKind = Literal["input", "query", "user"]
Keys = tuple[SeriesKey, ...]
# The labels that a location's series may have, the most specific first. The empty label applies to all markets.
Location = tuple[str, ...]


class InputSpec(NamedTuple):
    """The series of one input, in order of preference. The share of `excluded_keys`, a country's, is subtracted."""

    kind: InputKind
    variable: str
    keys: Keys
    excluded_keys: Keys = ()
    override_keys: Keys = ()


def normalize_driver_name(name: str) -> str:
    """Normalize case and separators: "Exchange rate" becomes `exchange_rate`."""
    return "_".join(name.casefold().replace("-", " ").split())


@lru_cache(maxsize=4096)
def resolve_location(name: str) -> Location:
    """Names are lower case and country codes upper case, so that they cannot collide."""
    folded = name.strip().casefold()
    code = WORLD if folded in ("world", "wld") else find_country_code(name) if name else None
    return (folded, code) if code else (folded,)


class DriverInputs:
    """Input paths, cached across markets. With `later`, its actual values precede the extrapolation.

    `overrides` are a scenario's values, which replace those of the same inputs after the latest demand.
    """

    def __init__(
        self,
        panel: Panel,
        dataset: Dataset,
        until: date,
        later: Panel | None = None,
        overrides: DriverValues | None = None,
    ) -> None:
        self._frequency, self._latest = panel.frequency, panel.latest
        self._anchor = min(demand.start for demand in panel.demand.values())
        # History beyond the length of demand, or ten years, does not count in `_select_history`.
        self._required_days = min((self._latest - self._anchor).days, 3650)
        # Interpolation at the end of the horizon needs the quarter after it.
        self._until = until + timedelta(days=190)
        self.catalog = _SeriesCatalog(panel, dataset)
        self._later_catalog = _SeriesCatalog(later, dataset) if later else None
        self._overrides = overrides or {}
        self._override_catalog = _SeriesCatalog(replace(panel, drivers=overrides), dataset) if overrides else None
        self._paths: dict[tuple, DriverPath | None] = {}

    def get_path(
        self,
        kind: InputKind,
        variable: str,
        location: Location,
        frequency: Frequency | None = None,
        excluded: Location = (),
    ) -> DriverPath | None:
        """Return an input at `frequency`, by default its own, or None if it is absent, too short or stale."""
        spec = self.catalog.build_spec(kind, variable, location, excluded)
        if not spec.keys:
            return None
        if self._override_catalog:
            spec = spec._replace(override_keys=self._override_catalog.find_keys(kind, variable, location))
        if (spec, frequency) not in self._paths:
            self._paths[spec, frequency] = self._build_path(spec, location, excluded, frequency)
        return self._paths[spec, frequency]

    def _build_path(
        self, spec: InputSpec, location: Location, excluded: Location, frequency: Frequency | None
    ) -> DriverPath | None:
        if (spec, "history") not in self._paths:
            self._paths[spec, "history"] = self._extrapolate_history(spec, self._select_history(spec))
        path = self._paths[spec, "history"]
        if path is None:
            return None
        ex_ante = self._resample_input(path.series, spec, frequency)
        if self._later_catalog is None:
            return DriverPath(ex_ante, path.unknown_from, path.unknown_from, path.source_keys)
        history = path.known_series
        later_spec = self._later_catalog.build_spec(spec.kind, spec.variable, location, excluded)
        for chain in self._later_catalog.build_chains(later_spec):
            if chain.frequency is history.frequency:
                history = extend_series(history, chain, _get_overlap_length(spec, chain.frequency))
        ex_post = self._extrapolate_history(spec, history) or path
        values = self._resample_input(ex_post.series, spec, frequency).values.copy()
        # An interpolated month depends on the next quarter, and must keep the value that the models were fitted on.
        count = max(ex_ante.get_index(path.unknown_from), 0)
        values[:count] = ex_ante.values[:count]
        return DriverPath(
            Series(ex_ante.frequency, ex_ante.start, values), path.unknown_from, ex_post.unknown_from, path.source_keys
        )

    def _resample_input(self, series: Series, spec: InputSpec, frequency: Frequency | None) -> Series:
        anchor = self._anchor if frequency is self._frequency else date(2000, 1, 1)
        return resample_series(series, frequency, anchor, smooth=_is_economic(spec)) if frequency else series

    def _select_history(self, spec: InputSpec) -> Series | None:
        """Return the first chain that is not stale and has at least 75% of the longest one's length."""
        earliest_end = self._latest - timedelta(days=731 if _is_economic(spec) else 366)
        chains = [
            chain
            for chain in self.catalog.build_chains(spec)
            if len(chain) >= MIN_PERIODS[chain.frequency] and get_exclusive_end(chain) > earliest_end
        ]
        spans = [min((get_exclusive_end(chain) - chain.start).days, self._required_days) for chain in chains]
        return next((chain for chain, span in zip(chains, spans, strict=True) if span >= 0.75 * max(spans)), None)

    def _extrapolate_history(self, spec: InputSpec, history: Series | None) -> DriverPath | None:
        if history is None:
            return None
        extrapolator = _EXTRAPOLATORS.get(spec.variable) if spec.kind == "input" else None
        if history.frequency.periods_per_year <= 12 and (outlook := self.catalog.find_outlook(spec)):
            extrapolator = partial(extrapolate_with_outlook, outlook=outlook)
        count = max(history.get_index(self._until) + 1 - len(history), 0)
        extrapolated = (extrapolator or extrapolation.extrapolate_seasonal)(history, count)
        series = Series(history.frequency, history.start, np.concatenate((history.values, extrapolated)))
        for key in reversed(spec.override_keys):
            series = overwrite_days(series, self._overrides[key][-1], self._frequency.shift_period(self._latest, 1))
        return DriverPath(series, get_exclusive_end(history), get_exclusive_end(history), spec.keys)


class _SeriesCatalog:
    """A panel's driver series, indexed by kind and location label."""

    def __init__(self, panel: Panel, dataset: Dataset) -> None:
        self._series = panel.drivers
        self._rank = {source: rank for rank, source in enumerate(dataset.drivers)}
        self._keys: dict[tuple[InputKind, str], dict[str, list[SeriesKey]]] = defaultdict(lambda: defaultdict(list))
        markets = {name.strip().casefold() for name in panel.demand}
        for key in sorted(panel.drivers, key=lambda key: (key.variable, -key.frequency.periods_per_year, key)):
            has_country_code = key.source not in (USER_SOURCE, "trends") and key.market
            labels = (key.market,) if has_country_code else resolve_location(key.market)
            if key.market == "" and key.variable.casefold() == "production" and key.source == USER_SOURCE:
                labels = ("", WORLD)
            # Queries stored under a market's name do not apply to other markets in the same country.
            if key.source == "trends" and labels[0] in markets:
                labels = labels[:1]
            for kind, variable in self._classify_series(key, dataset):
                for label in labels:
                    self._keys[kind, label][variable].append(key)

    def _classify_series(self, key: SeriesKey, dataset: Dataset) -> list[tuple[InputKind, str]]:
        if key.source == "trends":
            return [("query", key.variable)]
        prefix, _, rest = key.variable.partition(":")
        if key.source != USER_SOURCE:
            return [("input", prefix)]
        if rest.strip() and prefix.strip().casefold() in ("search", "query"):
            return [("query", rest.strip())]
        name = normalize_driver_name(key.variable)
        if name not in _INPUT_VARIABLES:
            return [("query" if dataset.queries else "user", key.variable)]
        # Growth rates under the name of a level cannot be linked or logged, but still explain demand.
        if name not in ("emv", "sentiment") and (self._series[key][-1].values <= 0).any():
            return [("user", key.variable)]
        return [("input", name), ("user", key.variable)]

    def list_names(self, kind: InputKind, location: Location) -> list[str]:
        return sorted({name for label in location for name in self._keys.get((kind, label), ())})

    def find_keys(self, kind: InputKind, variable: str, location: Location) -> Keys:
        candidates = [self._keys.get((kind, label), {}).get(variable, []) for label in location]
        selected = (
            [key for keys in candidates for key in keys] if kind == "input" else next(filter(None, candidates), [])
        )
        return tuple(sorted(dict.fromkeys(selected), key=lambda key: self._rank.get(key.source, len(self._rank))))

    def find_outlook(self, spec: InputSpec) -> Series | None:
        """Return the published growth forecasts of the country whose GDP or CPI `spec` is."""
        if spec.kind != "input" or spec.variable not in OUTLOOK_VARIABLES:
            return None
        keys = self.find_keys("input", OUTLOOK_VARIABLES[spec.variable], resolve_location(spec.keys[0].market))
        return self._series[keys[0]][-1] if keys else None

    def build_spec(self, kind: InputKind, variable: str, location: Location, excluded: Location) -> InputSpec:
        return InputSpec(
            kind,
            variable,
            self.find_keys(kind, variable, location),
            self.find_keys(kind, variable, excluded) if excluded else (),
        )

    def build_chains(self, spec: InputSpec) -> list[Series]:
        """Return every gap-free series that `spec` yields, in order of preference."""
        if spec.kind == "query":
            chains = [run for key in spec.keys for run in stitch_windows(self._series[key])]
        elif _is_economic(spec):
            chains = link_series(
                _resample_to_coarsest([self._compute_level(key, spec.excluded_keys) for key in spec.keys])
            )
        else:
            chains = [self._series[key][-1] for key in spec.keys]
        return [chain for chain in map(interpolate_gaps, chains) if len(chain)]

    def _compute_level(self, key: SeriesKey, excluded_keys: Keys) -> Series:
        series = self._series[key][-1]
        values = np.where(series.values > 0, series.values, np.nan)
        for other in excluded_keys:
            if other._replace(market=key.market) == key and other != key:
                share = self._series[other][-1].get_window(series.start, len(series)) / values
                common = np.flatnonzero(~np.isnan(share))
                # A ratio of two indices is not a share. In currency units, no country exceeds a third of the world.
                if len(common) and np.median(share[common]) < 1 / 3:
                    values = values * (1 - np.interp(np.arange(len(values)), common, np.minimum(share[common], 0.5)))
        return Series(series.frequency, series.start, values).slice_periods()


def _is_economic(spec: InputSpec) -> bool:
    return spec.kind == "input" and spec.variable in _ECONOMIC_VARIABLES


def _get_overlap_length(spec: InputSpec, frequency: Frequency) -> int:
    """Levels are linked at one period, which preserves their growth. Noisy series are linked by a year's sum."""
    return 1 if _is_economic(spec) else round(frequency.periods_per_year)


def _resample_to_coarsest(series_list: Sequence[Series]) -> list[Series]:
    series_list = [series for series in series_list if len(series)]
    if len({series.frequency for series in series_list}) < 2:
        return series_list
    coarsest = min(series_list, key=lambda series: series.frequency.periods_per_year)
    return [
        part
        for series in series_list
        if len(part := resample_series(interpolate_gaps(series), coarsest.frequency, coarsest.start))
    ]
