"""ARIMA and seasonal ARIMA (Box and Jenkins, 1970), of a given or a searched order."""

from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.arima.estimation import fit_arima
from tourcast_dagster.models.arima.order import Order
from tourcast_dagster.models.arima.order_search import search_arima
from tourcast_dagster.models.arima.prediction import ArimaFit
from tourcast_dagster.models.interface import Fitted, Market, Model, ModelOptions, Summary, each_market
from tourcast_dagster.models.regression.design import Scale

_RegularOrder = Annotated[int, Field(ge=0, le=24)]
_SeasonalOrder = Annotated[int, Field(ge=0, le=3)]
_DifferenceOrder = Annotated[int, Field(ge=0, le=2)]


class OrderOptions(ModelOptions):
    order: tuple[_RegularOrder, _DifferenceOrder, _RegularOrder] | None = Field(
        None, description="`[p, d, q]`. Without it, the order is searched for."
    )
    constant: bool | None = Field(
        None, description="Whether a given order has a mean or drift. Without it, only when there is no difference."
    )

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        for key in ("constant", "seasonal_order"):
            if self.order is None and getattr(self, key, None) is not None:
                raise ValueError(f"'{key}' applies to a given order: set 'order' too, or leave both out")
        return self


class SeasonalOrderOptions(OrderOptions):
    seasonal_order: tuple[_SeasonalOrder, _DifferenceOrder, _SeasonalOrder] | None = Field(
        None, description="`[P, D, Q]`, beside `order`. Without it, a given order has no seasonal part."
    )


class ArimaOptions(OrderOptions):
    log: bool = Field(False, description="Fit the logarithm of demand.")


class SarimaOptions(ArimaOptions, SeasonalOrderOptions):
    pass


def fit_or_search_arima(
    values: Floats, season: int, options: OrderOptions, regressors: Floats | None = None
) -> ArimaFit:
    """Fit `options.order`, or search for an order if it is None."""
    if options.order is None:
        return search_arima(values, season, regressors)
    seasonal: tuple[int, int, int] = getattr(options, "seasonal_order", None) or (0, 0, 0)
    order = Order(*options.order, *seasonal, season)
    constant = order.d + order.D == 0 if options.constant is None else options.constant
    return fit_arima(values, order._replace(constant=constant), regressors)


def summarize_arima(fit: ArimaFit, scale: Scale) -> Summary:
    name = fit.order.name + (", in logs" if scale.log else "")
    return Summary(name, fit.likelihood.aic, fit.likelihood.bic, {**fit.arma_coefficients, "sigma": fit.sigma})


def _fit_market(market: Market, options: ArimaOptions, seasonal: bool) -> Fitted:
    season = market.demand.frequency.season if seasonal else 1
    scale = Scale.from_values(market.demand.values, options.log)
    fit = fit_or_search_arima(scale.transform(market.demand.values), season, options)
    forecast = scale.invert(fit.forecast(market.horizon))
    return Fitted(lambda _: forecast, summarize_arima(fit, scale))


ARIMA = Model(each_market(partial(_fit_market, seasonal=False)), ArimaOptions)
SARIMA = Model(each_market(partial(_fit_market, seasonal=True)), SarimaOptions)
