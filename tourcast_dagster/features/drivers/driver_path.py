"""A driver's known and extrapolated values, as one series."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Series


@dataclass(frozen=True, eq=False)
class DriverPath:
    """A series extended past the horizon. `unknown_from` is the first day whose value was not known."""

    series: Series
    unknown_from: date
    # The first extrapolated day. It is later than `unknown_from` only ex post.
    forecast_from: date
    # The input series that the path was computed from.
    source_keys: tuple[SeriesKey, ...]

    @property
    def known_series(self) -> Series:
        return self.series.slice_periods(0, self.series.get_index(self.unknown_from))


def multiply_paths(factors: Sequence[tuple[DriverPath, float]]) -> DriverPath:
    """Multiply (path, exponent) `factors` over their common periods. The result is known where all factors are."""
    paths = [path for path, _ in factors]
    start = max(path.series.start for path in paths)
    arrays = [path.series.values[path.series.get_index(start) :] for path in paths]
    values = np.ones(min(map(len, arrays)))
    for array, (_, exponent) in zip(arrays, factors, strict=True):
        values *= array[: len(values)] ** exponent
    return DriverPath(
        Series(paths[0].series.frequency, start, values),
        min(path.unknown_from for path in paths),
        min(path.forecast_from for path in paths),
        tuple(key for path in paths for key in path.source_keys),
    )
