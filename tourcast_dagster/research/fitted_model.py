"""The result of `fit_model`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import polars as pl

from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.domain.series import Series
from tourcast_dagster.research import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARY_FRAMES = ("coefficients", "elasticities", "feature_importance", "diagnostics")
_SUMMARY_MARKET_COUNT, _SUMMARY_ROW_COUNT = 3, 100


def _define_frame(name: str, description: str) -> Any:
    def get_frame(self: "FittedModel") -> Any:
        frame = self._frames[name]
        return frame.to_pandas() if self._is_pandas else frame.clone()

    return property(get_frame, doc=description)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """One model's estimates for each market. Frames are pandas if the demand was, and otherwise Polars.

    A frame that the model lacks is empty, with its columns.

    >>> fit_model(demand, "snaive").coefficients.shape
    (0, 6)
    """

    model: str
    _frames: Mapping[str, pl.DataFrame]
    _demand: Mapping[str, Series]
    _compute_forecast: Callable[..., Any]
    _is_pandas: bool

    specifications = _define_frame("specifications", "Each market's selected model, in words.")
    coefficients = _define_frame("coefficients", "The selected terms of each equation, with standard errors.")
    elasticities = _define_frame("elasticities", "Each driver's long-run elasticity, with a 95% interval.")
    lag_weights = _define_frame("lag_weights", "The Almon weights, by weeks before the month.")
    fitted_values = _define_frame("fitted_values", "A regression's dependent variable and its one-step fit.")
    residuals = _define_frame("residuals", "`observed` minus `fitted`.")
    diagnostics = _define_frame("diagnostics", "Criteria and tests, each as a numeric `value` or as `text`.")
    posterior_draws = _define_frame("posterior_draws", "Draws of the lags' coefficients and `sigma`, by bag.")
    bag_estimates = _define_frame("bag_estimates", "Each bag's coefficients. Bag 1 is the real series.")
    inclusion_probabilities = _define_frame("inclusion_probabilities", "BMA's probabilities; 0 or 1 for Lasso.")
    feature_importance = _define_frame("feature_importance", "Each feature's share of the trees' loss reduction.")
    components = _define_frame("components", "The default model's factors, which multiply to demand.")
    disruptions = _define_frame("disruptions", "The periods that were flagged as disrupted.")

    def compute_forecast(self, horizon: int | None = None) -> Any:
        """Return `forecast`'s frame for the same arguments. It refits, since drivers are extended to `horizon`.

        >>> len(fit_model(demand, "snaive").compute_forecast(6))
        6
        """
        return self._compute_forecast(**({} if horizon is None else {"horizon": horizon}))

    def plot_forecast(self, horizon: int | None = None, market: str | None = None) -> "Figure":
        """Plot recent demand, the forecast and its intervals. `market` is required if there are several.

        >>> fit_model(demand, "snaive").plot_forecast(12).axes[0].get_title()
        'North: snaive'
        """
        market, forecasts = self._select_market(market), self.compute_forecast(horizon)
        forecasts = (pl.from_pandas(forecasts) if self._is_pandas else forecasts).filter(market=market)
        if "level" in forecasts.columns:
            forecasts = forecasts.unique("period", keep="first", maintain_order=True)
        return plots.plot_forecast(f"{market}: {self.model}", self._demand[market], forecasts)

    def plot_diagnostics(self, market: str | None = None) -> "Figure":
        """Plot a regression's fit, residuals, residual autocorrelation and normal quantiles.

        >>> len(fit_model(demand, "ardl", drivers=drivers).plot_diagnostics().axes)
        4
        """
        market = self._select_market(market)
        if (values := self._frames["fitted_values"].filter(market=market)).is_empty():
            raise TourcastError(f"The model {self.model} has no `residuals` to plot. Use `backtest` for its errors.")
        return plots.plot_diagnostics(f"{market}: {self.model}", self._demand[market], values)

    def _select_market(self, market: str | None) -> str:
        markets = self._frames["specifications"]["market"].to_list()
        if market is None and len(markets) == 1:
            return str(markets[0])
        if market is None or market not in markets:
            raise TourcastError(f"`market` must be one of {format_names(markets)}; got {market!r}.")
        return market

    def _generate_summary(self) -> Iterator[str | pl.DataFrame]:
        specifications = self._frames["specifications"]
        for market, specification in specifications.head(_SUMMARY_MARKET_COUNT).rows():
            yield f"{self.model} for {market}: {specification}"
            for name in _SUMMARY_FRAMES:
                if len(frame := self._frames[name].filter(market=market).drop("market")):
                    yield name + (f" (first {_SUMMARY_ROW_COUNT} rows)" if len(frame) > _SUMMARY_ROW_COUNT else "")
                    yield _format_cells(frame.head(_SUMMARY_ROW_COUNT))
        if (omitted_count := len(specifications) - _SUMMARY_MARKET_COUNT) > 0:
            yield f"Markets not shown: {omitted_count}. The frames have them all."

    def __repr__(self) -> str:
        return "\n\n".join(
            part if isinstance(part, str) else part.to_pandas().to_string(index=False)
            for part in self._generate_summary()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p><b>{escape(part)}</b></p>" if isinstance(part, str) else part.to_pandas().to_html(index=False)
            for part in self._generate_summary()
        )


def _format_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that have any value, as text with four significant digits."""
    return pl.DataFrame(
        {
            column.name: ["" if x is None else f"{x:.4g}" if isinstance(x, float) else str(x) for x in column]
            for column in frame
            if column.null_count() < len(frame)
        }
    )
