"""What a dataset counts, and how its values aggregate over markets and periods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tourcast_dagster.domain.series import Floats

PERCENT_UNIT = "%"
# The largest value of a proportion. Overbooked hotels report an occupancy slightly above 1.
MAX_FRACTION = 1.1
# The measure label of spreadsheet cells that store a fraction and display a percentage.
PERCENT_FORMAT = "percent format"


@dataclass(frozen=True)
class Measure:
    aggregation: Literal["sum", "mean"] = "sum"
    # The dataset whose values weight a mean over markets and periods.
    weight_dataset: str | None = None
    # The declared ceiling of every market that has none in `market_upper_bounds`.
    upper_bound: float | None = None
    market_upper_bounds: Mapping[str, float] = field(default_factory=dict)
    # Display only: a stored value of 24,500 with the unit "$" and the scale 1e6 is written as $24.5bn.
    label: str | None = None
    unit: str | None = None
    scale: float = 1.0

    @property
    def is_additive(self) -> bool:
        """True for a count, such as arrivals; False for a rate, such as occupancy."""
        return self.aggregation == "sum"

    def get_upper_bound(self, market: str) -> float:
        """Return the declared ceiling of one period's value in `market`, or infinity."""
        return self.market_upper_bounds.get(market, self.upper_bound or np.inf)

    def compute_divisor(self, weights: Floats) -> Floats:
        """Return the divisor that turns weighted sums into aggregates: 1 for a sum, the total `weights` for a mean."""
        return np.ones_like(weights) if self.is_additive else np.where(weights > 0, weights, 1)
