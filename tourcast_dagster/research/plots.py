"""A `FittedModel`'s figures. matplotlib is the extra `plot`."""

from typing import Any

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.series import Series

_COLOR, _OBSERVED_COLOR = "tab:blue", "0.25"
_HISTORY_HORIZONS = 4


def plot_forecast(title: str, demand: Series, forecasts: pl.DataFrame) -> Any:
    figure, axes = _create_figure(1, (9, 4))
    recent = slice(-max(_HISTORY_HORIZONS * len(forecasts), 3 * demand.frequency.season), None)
    periods = forecasts["period"].to_numpy()
    axes.plot(demand.periods[recent], demand.values[recent], color=_OBSERVED_COLOR, label="demand")
    axes.plot(periods, forecasts["forecast"], color=_COLOR, marker=".", label="forecast")
    levels = [name.removeprefix("lower_") for name in forecasts.columns if name.startswith("lower_")]
    for index, level in enumerate(levels):
        lower, upper = forecasts[f"lower_{level}"], forecasts[f"upper_{level}"]
        axes.fill_between(
            periods, lower, upper, color=_COLOR, alpha=0.25 / (index + 1), lw=0, label=f"{level}% interval"
        )
    axes.set_title(title, parse_math=False)
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    axes.legend(frameon=False, ncols=2 + len(levels), loc="upper center", bbox_to_anchor=(0.5, -0.1))
    return figure


def plot_diagnostics(title: str, demand: Series, values: pl.DataFrame) -> Any:
    from scipy.stats import probplot
    from statsmodels.tsa.stattools import acf

    figure, ((fit_axes, residual_axes), (correlation_axes, quantile_axes)) = _create_figure(2, (10, 6))
    figure.suptitle(title, parse_math=False)
    # Periods outside the sample are NaN, so that lines break there and lags keep their length.
    values = pl.DataFrame({"period": demand.periods}).join(values, on="period", how="left", maintain_order="left")
    observed, fitted = values["observed"].to_numpy(), values["fitted"].to_numpy()
    residuals = observed - fitted
    known = residuals[~np.isnan(residuals)]
    fit_axes.plot(demand.periods, observed, color=_OBSERVED_COLOR, lw=1, label="observed")
    fit_axes.plot(demand.periods, fitted, color=_COLOR, lw=1, label="fitted")
    fit_axes.set_title("Dependent variable")
    fit_axes.legend(frameon=False)
    residual_axes.plot(demand.periods, residuals, color=_COLOR, lw=1)
    residual_axes.set_title("Residuals")
    correlations = acf(residuals, nlags=min(2 * demand.frequency.season, len(known) // 2), missing="conservative")[1:]
    correlation_axes.bar(np.arange(1, len(correlations) + 1), correlations, color=_COLOR)
    correlation_axes.axhspan(*np.array([-1.96, 1.96]) / np.sqrt(len(known)), color="0.9", zorder=0)
    correlation_axes.set(title="Residual autocorrelation, with the 95% band", xlabel="lag")
    (quantiles, ordered), (slope, intercept, _) = probplot(known)
    quantile_axes.plot(quantiles, ordered, ".", color=_COLOR)
    quantile_axes.plot(quantiles, intercept + slope * quantiles, color=_OBSERVED_COLOR, lw=1)
    quantile_axes.set(title="Normal Q-Q plot", xlabel="normal quantile", ylabel="residual")
    return figure


def _create_figure(grid_size: int, size: tuple[float, float]) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise TourcastError("Plots require matplotlib. Install tourcast with the extra `plot`.") from None

    figure, axes = pyplot.subplots(grid_size, grid_size, figsize=size, layout="constrained")
    # A notebook would otherwise show the figure twice: as an open figure and as the cell's value.
    pyplot.close(figure)
    return figure, axes
