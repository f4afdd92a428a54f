"""The countries, variables and search queries to request from the publishers."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.countries import WORLD, WORLD_BASKET, find_country_code
from tourcast_dagster.sources.interface import CachedResponse, DownloadRequest, SearchTarget


def build_demand_request(
    settings: Settings, source: str, today: date, cached_responses: Mapping[str, CachedResponse]
) -> DownloadRequest:
    datasets = [dataset for dataset in settings.datasets.values() if dataset.source == source]
    # A dataset that lists no markets uses all of them.
    are_all_listed = all(dataset.markets for dataset in datasets)
    countries = (
        _list_country_codes(market for dataset in datasets for market in dataset.markets) if are_all_listed else []
    )
    variables = sorted({dataset.variable or "" for dataset in datasets} - {""})
    return DownloadRequest(today, tuple(countries), tuple(variables), cached_responses=cached_responses)


def build_driver_request(
    datasets: Sequence[tuple[Dataset, Sequence[str]]], today: date, cached_responses: Mapping[str, CachedResponse]
) -> DownloadRequest:
    """`datasets` pairs each dataset with its markets."""
    countries = {code for dataset, markets in datasets for code in list_driver_countries(dataset, markets)} - {WORLD}
    searches = []
    for dataset, markets in datasets:
        counterpart = find_country_code(dataset.country) if dataset.country else None
        for market in markets:
            settings = dataset.get_market_settings(market)
            codes = (find_country_code(settings.country or market), counterpart)
            origin, destination = codes if dataset.markets_are == "origins" else codes[::-1]
            if codes[0] or settings.keywords:
                searches.append(SearchTarget(market, origin, destination, settings.keywords))
    return DownloadRequest(today, tuple(sorted(countries)), searches=tuple(searches), cached_responses=cached_responses)


def list_driver_countries(dataset: Dataset, markets: Iterable[str]) -> list[str]:
    names = [dataset.get_market_settings(market).country or market for market in markets]
    return sorted({*_list_country_codes([*names, dataset.country or "", *dataset.competitors]), WORLD, *WORLD_BASKET})


def _list_country_codes(names: Iterable[str]) -> list[str]:
    return sorted({code for name in names if name and (code := find_country_code(name))})
