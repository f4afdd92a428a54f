"""The analyst's adjustments and targets, matched to a dataset's markets and groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.observations import ADJUSTMENTS, TARGETS
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.ingest.market_names import match_market, resolve_markets
from tourcast_dagster.postprocessing.adjustments import Adjustment, apply_assumptions, is_probable_total
from tourcast_dagster.postprocessing.aggregation import Targets
from tourcast_dagster.store.tables import build_dataset_frame


@dataclass(frozen=True, eq=False)
class AnalystInputs:
    """The rows may also name markets of other datasets."""

    adjustments: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=ADJUSTMENTS))
    targets: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=TARGETS))

    def select_dataset(self, dataset: str) -> "AnalystInputs":
        applies = pl.col("dataset").is_null() | (pl.col("dataset").str.to_lowercase() == dataset.lower())
        return AnalystInputs(self.adjustments.filter(applies), self.targets.filter(applies))


def apply_adjustment_rows(
    live: OriginResult, points: Mapping[str, Floats], dataset: Dataset, rows: pl.DataFrame
) -> tuple[dict[str, Floats], pl.DataFrame, list[str]]:
    """Return the adjusted `points`, the `adjustments` table, and an error message for each rejected row."""
    panel = live.panel
    names = [*points, *dataset.groups, ALL_MARKETS]
    accepted, errors = [], []
    for market, first, last, percent, value, reason, _ in rows.rows():
        adjustment = Adjustment(tuple(resolve_markets(market, dataset, points)), first, last, percent, value)
        name = match_market(market or ALL_MARKETS, names)
        if is_probable_total(points, panel, adjustment):
            errors.append(
                f"The value {value:,.0f} for {name} from {first} was not applied: it looks like a total, but a value "
                f"is for each {panel.frequency}. Divide it, or give a percent."
            )
        else:
            accepted.append((adjustment, (name, first, last, percent, value, reason)))
    result, effects = apply_assumptions(points, panel, [adjustment for adjustment, _ in accepted])
    applied = [(*row, effect) for (_, row), effect in zip(accepted, effects, strict=True) if effect is not None]
    return result, build_dataset_frame("adjustments", applied), errors


def resolve_targets(rows: pl.DataFrame, dataset: Dataset, markets: Sequence[str]) -> Targets:
    names = [*markets, ALL_MARKETS, *dataset.groups]
    targets: defaultdict[tuple[str, bool], dict[tuple[int, int | None], float]] = defaultdict(dict)
    for market, year, quarter, target, _ in rows.rows():
        if name := match_market(market or ALL_MARKETS, names):
            targets[name, name not in markets][year, quarter] = target
    return targets
