"""The series that a dataset's models received, as the table `features`."""

from dataclasses import replace

import polars as pl

from tourcast_dagster.domain.series import Series
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.frames import build_series_frame

_DEMAND_FEATURES = ("demand", "cleaned_demand")
_LABELS = dict.fromkeys(("market", "feature", "driver", "role", "frequency"), pl.String())


def build_feature_tables(live: OriginResult) -> dict[str, pl.DataFrame]:
    """Return `features`, and the intermediate `feature_roles` that the queries in `sql/features/` join to it."""
    rows: list[tuple[object, ...]] = []
    series_list: list[Series] = []
    for market, demand in live.panel.demand.items():
        rows += [(market, name, None, None, demand.frequency.value, demand.last) for name in _DEMAND_FEATURES]
        series_list += [demand, replace(demand, values=live.baseline[market].cleaned_demand)]
        if drivers := live.drivers.markets.get(market):
            for known, extended in zip(drivers.known, drivers.future.drivers, strict=True):
                name, role = known.name, known.role.value
                # A query or a user's driver may itself be named "demand".
                feature = f"{name} ({role})" if name in _DEMAND_FEATURES else name
                rows.append((market, feature, name, role, known.series.frequency.value, known.series.last))
                series_list.append(extended.series)
    labels = pl.DataFrame(rows, _LABELS | {"last_known": pl.Date()}, orient="row")
    values = build_series_frame({str(index): series for index, series in enumerate(series_list)}, "index")
    features = values.hstack(labels[values["index"].cast(pl.UInt32)]).with_columns(
        as_of=live.panel.as_of, is_forecast=pl.col("period") > pl.col("last_known")
    )
    return {
        "features": features,
        "feature_roles": labels.drop_nulls("role").select("market", "feature", "driver", "role"),
    }
