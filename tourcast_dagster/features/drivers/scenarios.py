"""A scenario's change to drivers by a percent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

from tourcast_dagster.config.spans import Change
from tourcast_dagster.domain.errors import suggest_choice
from tourcast_dagster.features.drivers.assembly import Elasticity, Feature
from tourcast_dagster.features.drivers.inputs import normalize_driver_name
from tourcast_dagster.models.interface import Role


def find_elasticity(driver: Feature, name: str) -> Elasticity | None:
    """Return the elasticity of `driver` with respect to the driver or input `name`, or None if it is independent."""
    elasticities = {**driver.elasticities, driver.name: Elasticity(1.0, driver.path.unknown_from)}
    return {normalize_driver_name(key): value for key, value in elasticities.items()}.get(normalize_driver_name(name))


def apply_change(drivers: Sequence[Feature], change: Change, demand_end: date) -> list[Feature]:
    """Return one market's `drivers` under `change`. Partly covered periods change pro rata."""
    return [_change_driver(driver, change, demand_end) for driver in drivers]


def _change_driver(driver: Feature, change: Change, demand_end: date) -> Feature:
    if (elasticity := find_elasticity(driver, change.change)) is None:
        return driver
    # The user's values after `demand_end`, such as scheduled seats, are plans. So is any series that extends further
    # past demand than a publication lag could explain.
    is_planned = driver.role is Role.USER or elasticity.unknown_from > demand_end + timedelta(days=185)
    first = max(change.first, min(elasticity.unknown_from, demand_end) if is_planned else elasticity.unknown_from)
    series = driver.path.series
    coverage = series.frequency.compute_coverage(series.start, len(series), first, change.last)
    factors = (1 + coverage * change.percent / 100) ** elasticity.exponent
    return replace(driver, path=replace(driver.path, series=replace(series, values=series.values * factors)))


def describe_unknown_driver(drivers: Iterable[Feature], name: str) -> str:
    choices = sorted({choice for driver in drivers for choice in (driver.name, *driver.elasticities)})
    if not choices:
        return f"the dataset has no drivers. Add '{name}' as one, or set `change` to 'demand'."
    return f"'{name}' is part of no driver. {suggest_choice(normalize_driver_name(name), choices)}"
