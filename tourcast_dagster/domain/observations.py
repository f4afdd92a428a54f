"""The schemas of parsed observations, and of the user's events, adjustments and targets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import polars as pl


class Kind(StrEnum):
    """A series' role, as a publisher declares it. In a user's file, `TOTAL` only records a name like `Total`."""

    MARKET = "market"
    SUBTOTAL = "subtotal"
    TOTAL = "total"


@dataclass(frozen=True)
class SeriesLayout:
    """Where a series stands in the user's file. The hierarchy is searched for only among series that have one."""

    position: int
    indent: int = 0
    # The labels that identify the series, one for each dimension. A blank cell is "".
    key: tuple[str, ...] = ()
    # Every label that classifies the series, by the heading of its column.
    labels: Mapping[str, str] = field(default_factory=dict)
    # What the file says about the series' values: headings, unit and percent signs, such as `occupancy; %`.
    measure: str = ""

    def to_json(self) -> str:
        return json.dumps([self.position, self.indent, self.key, self.labels, self.measure])

    @classmethod
    def from_json(cls, text: str) -> Self:
        position, indent, key, labels, measure = json.loads(text)
        return cls(position, indent, tuple(key), labels, measure)


# Together with the source, these columns identify a series.
SERIES_KEY = ("market", "variable", "frequency")
# Optional columns of drivers: the date on which a value became known, and the only scenario that it belongs to.
VERSIONS = pl.Schema({"known_on": pl.Date(), "scenario": pl.String()})
VERSION_COLUMNS = "^(known_on|scenario)$"

# The user's demand has a further column, `layout`, with `SeriesLayout.to_json`.
OBSERVATIONS = pl.Schema(
    {
        # Demand and the user's drivers: the name in the file. Publishers' drivers: an ISO 3166 alpha-3 code.
        # Empty for a driver that applies to every market.
        "market": pl.String(),
        "variable": pl.String(),
        "frequency": pl.String(),
        "period": pl.Date(),
        # Null for a period that the file lists as missing.
        "value": pl.Float64(),
        "kind": pl.String(),
        # Days from the end of a period to its usual publication; the same throughout a series.
        "lag_days": pl.Int32(),
        # The publisher's status flag, such as Eurostat's `e`; usually null.
        "flag": pl.String(),
    }
)

# In the three lists a null market means every market, and `first` and `last` are days, both included.
EVENTS = pl.Schema(
    {"market": pl.String(), "first": pl.Date(), "last": pl.Date(), "kind": pl.String(), "known_on": pl.Date()}
)
ADJUSTMENTS = pl.Schema(
    {
        "market": pl.String(),
        "first": pl.Date(),
        "last": pl.Date(),
        "percent": pl.Float64(),
        "value": pl.Float64(),
        "reason": pl.String(),
        # Null unless the user names one, which they need only where several datasets have the market.
        "dataset": pl.String(),
    }
)
# A target names its span as `outlook` does: a year (fiscal, if set) and optionally a quarter of it.
TARGETS = pl.Schema(
    {"market": pl.String(), "year": pl.Int32(), "quarter": pl.Int32(), "target": pl.Float64(), "dataset": pl.String()}
)
