"""Every model and source by name. A target's module is imported on first use.

A model name that is not listed here is a plug-in: see `models.plugins`.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, cast

if TYPE_CHECKING:
    from tourcast_dagster.models.interface import Model
    from tourcast_dagster.sources.interface import Source


@dataclass(frozen=True)
class ModelEntry:
    # `module:attribute`, relative to this package.
    target: str
    summary: str
    # The optional package that the model imports, and the extra that installs it.
    extra: tuple[str, str] | None = None


@dataclass(frozen=True)
class SourceEntry:
    target: str
    holds: Literal["demand", "drivers", "list"]
    summary: str
    credit: str = "Your own data"
    # How a newer snapshot merges into a series: it replaces it, appends periods, or adds one more window.
    vintages: Literal["replace", "extend", "windows"] = "replace"


_TORCH = ("torch", "neural")

MODELS = {
    "structural": ModelEntry(
        "default_model.members:STRUCTURAL", "Level, growth, season and feasts. Part of the default; needs demand only."
    ),
    "airline": ModelEntry(
        "default_model.members:AIRLINE", "SARIMA(0,1,1)(0,1,1) in logs. Part of the default; needs three seasons."
    ),
    "smoothing": ModelEntry(
        "default_model.members:SMOOTHING", "ETS(M,Ad,M). Part of the default; needs three seasons."
    ),
    "pooled": ModelEntry(
        "default_model.members:POOLED", "Last year, grown with all markets. Part of the default; needs one year."
    ),
    "naive": ModelEntry("models.baselines:NAIVE", "Repeats the last value. Needs one period."),
    "snaive": ModelEntry("models.baselines:SEASONAL_NAIVE", "Repeats the last season. Needs one season."),
    "theta": ModelEntry("models.ets.theta:THETA", "The theta method on seasonally adjusted demand. Needs demand only."),
    "ets": ModelEntry("models.ets.model:ETS", "Exponential smoothing, its form chosen by AICc. Needs demand only."),
    "arima": ModelEntry(
        "models.arima.model:ARIMA", "Non-seasonal ARIMA, of a given or searched order. Needs demand only."
    ),
    "sarima": ModelEntry(
        "models.arima.model:SARIMA", "Seasonal ARIMA, of a given or searched order. Needs demand only."
    ),
    "sarimax": ModelEntry("models.regression.sarimax:SARIMAX", "Regression with seasonal ARIMA errors. Needs drivers."),
    "ardl": ModelEntry("models.regression.ardl:ARDL", "Lags of demand, monthly GDP and prices. Needs drivers."),
    "ardl_search": ModelEntry(
        "models.regression.ardl:ARDL_SEARCH", "`ardl` with a search index. Needs drivers and search data."
    ),
    "midas": ModelEntry(
        "models.regression.midas:MIDAS",
        "`ardl` with Almon-weighted weekly search. Needs drivers and weekly search data.",
    ),
    "rumidas": ModelEntry("models.regression.midas:RUMIDAS", "Unrestricted `rmidas`. Needs quarterly GDP."),
    "rmidas": ModelEntry(
        "models.regression.midas:RMIDAS", "One equation per month of the quarter, on raw GDP. Needs quarterly GDP."
    ),
    "rmidas_monthly_search": ModelEntry(
        "models.regression.midas:RMIDAS_MONTHLY_SEARCH", "`rmidas` with a search index. Needs search data too."
    ),
    "rmidas_weekly_search": ModelEntry(
        "models.regression.midas:RMIDAS_WEEKLY_SEARCH", "`rmidas` with weekly search. Needs that too."
    ),
    "adl": ModelEntry(
        "models.regression.adl:ADL", "Distributed lags, reduced from general to specific. Needs drivers."
    ),
    "adl_bagging": ModelEntry("models.regression.adl:ADL_BAGGING", "`adl` over bootstrapped series. Needs drivers."),
    "bayesian_adl": ModelEntry("models.regression.adl:BAYESIAN_ADL", "`adl` with a Minnesota prior. Needs drivers."),
    "bayesbag": ModelEntry("models.regression.adl:BAYESBAG", "`bayesian_adl` over bootstrapped series. Needs drivers."),
    "bma": ModelEntry(
        "models.regression.query_selection:BMA", "Bayesian model averaging over queries. Needs search data or drivers."
    ),
    "lasso": ModelEntry(
        "models.regression.query_selection:LASSO", "Lasso over queries, cross-validated. Needs search data or drivers."
    ),
    "ridge": ModelEntry(
        "models.regression.query_selection:RIDGE", "Ridge over queries, cross-validated. Needs search data or drivers."
    ),
    "random_forest": ModelEntry(
        "models.learners.trees:RANDOM_FOREST", "A random forest on lags of demand. Needs demand only."
    ),
    "xgboost": ModelEntry("models.learners.trees:XGBOOST", "Boosted trees on lags of demand. Needs demand only."),
    "lstm": ModelEntry("models.learners.networks:LSTM", "An LSTM network. Needs the `neural` extra.", _TORCH),
    "gru": ModelEntry("models.learners.networks:GRU", "A GRU network. Needs the `neural` extra.", _TORCH),
    "chronos2": ModelEntry(
        "models.learners.chronos2:CHRONOS2",
        "Pretrained Chronos-2. Needs the `neural` extra and its weights.",
        ("chronos", "neural"),
    ),
}

_NTTO = "US National Travel and Tourism Office"

SOURCES = {
    "ntto_inbound": SourceEntry(
        "sources.publishers.ntto_inbound:SOURCE", "demand", "US arrivals by country of residence", f"{_NTTO}, I-94"
    ),
    "ntto_outbound": SourceEntry(
        "sources.publishers.ntto_outbound:SOURCE", "demand", "US citizens' air departures", f"{_NTTO}, CBP APIS"
    ),
    "eurostat": SourceEntry(
        "sources.publishers.eurostat:SOURCE", "demand", "Arrivals or nights at European accommodation", "Eurostat"
    ),
    "oecd": SourceEntry("sources.publishers.oecd:SOURCE", "drivers", "GDP, consumer prices and production", "OECD"),
    "imf": SourceEntry(
        "sources.publishers.imf:SOURCE",
        "drivers",
        "Exchange rates, prices, production and GDP",
        "International Monetary Fund",
    ),
    "weo": SourceEntry(
        "sources.publishers.weo:SOURCE",
        "drivers",
        "Forecasts of GDP growth and inflation",
        "International Monetary Fund, World Economic Outlook",
        "extend",
    ),
    "worldbank": SourceEntry(
        "sources.publishers.worldbank:SOURCE",
        "drivers",
        "Exchange rates, prices, production and GDP",
        "World Bank, Global Economic Monitor",
    ),
    "emv": SourceEntry(
        "sources.publishers.emv:SOURCE",
        "drivers",
        "The infectious-disease equity market volatility tracker",
        'Baker, Bloom, Davis and Kost, "Policy News and Stock Market Volatility" (2019), www.PolicyUncertainty.com',
    ),
    "trends": SourceEntry("sources.trends.source:SOURCE", "drivers", "Search interest", "Google Trends", "windows"),
    "demand": SourceEntry("sources.user_series:DEMAND", "demand", "Your own demand series", vintages="extend"),
    "drivers": SourceEntry("sources.user_series:DRIVERS", "drivers", "Your own explanatory series", vintages="extend"),
    "events": SourceEntry("sources.user_lists:EVENTS", "list", "Disruptions and breaks that you know of"),
    "adjustments": SourceEntry("sources.user_lists:ADJUSTMENTS", "list", "Your changes to the forecast"),
    "targets": SourceEntry("sources.user_lists:TARGETS", "list", "Your budget or targets"),
}


def load_model(name: str) -> "Model":
    from tourcast_dagster.models.plugins import get_plugin

    if name not in MODELS:
        return get_plugin(name).load_model()
    return cast("Model", resolve_name(f"{__package__}.{MODELS[name].target}"))


def load_source(name: str) -> "Source":
    return cast("Source", resolve_name(f"{__package__}.{SOURCES[name].target}"))
