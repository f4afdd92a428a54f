"""Tourism demand forecasts, from publishers' files to BI tables."""

from typing import TYPE_CHECKING, Any

from tourcast_dagster.domain.errors import TourcastError

if TYPE_CHECKING:
    from tourcast_dagster.api import backtest, compare_models, forecast, read_table, score_backtest
    from tourcast_dagster.research.fitted_model import FittedModel
    from tourcast_dagster.research.fitting import fit_model

__all__ = [
    "FittedModel",
    "TourcastError",
    "backtest",
    "compare_models",
    "fit_model",
    "forecast",
    "read_table",
    "score_backtest",
]


def __getattr__(name: str) -> Any:
    # `api` is imported lazily: the import takes a second, which would delay `tourcast --help`.
    if name in ("FittedModel", "fit_model"):
        from tourcast_dagster.research import fitting

        return getattr(fitting, name)
    if name in __all__:
        from tourcast_dagster import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
