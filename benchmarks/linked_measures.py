"""Backtests of Hawaii's visitor spending and hotel occupancy, linked to its visitors and alone."""

from dataclasses import replace
from datetime import date

import polars as pl

from benchmarks import DATA
from benchmarks.markdown import print_table
from tourcast_dagster.config.settings import DEFAULT_MODEL, Settings
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.parsing import parse_file
from tourcast_dagster.pipeline.file_forecast import DATASET, build_file_request
from tourcast_dagster.pipeline.forecast_steps import (
    DatasetRequest,
    ForecastRequest,
    fit_models,
    read_tables,
    write_backtests,
)
from tourcast_dagster.tabular.options import ReadOptions

_ARRIVALS, _DAYS, _SPEND = (
    ("visitor_trends", {"Indicator": indicator, "Destination": "Statewide"})
    for indicator in ("Visitor arrivals", "Visitor days", "Expenditure")
)
_OCCUPANCY = (
    "hotel_performance",
    {"Indicator": "Occupancy", "Category": ["Statewide- All", "Oahu- All", "Kauai- All"]},
)
_PERCENTAGE = {"unit": "%", "total_market": "Statewide- All"}
DATASETS = {
    "arrivals": (_ARRIVALS, {}),
    "days": (_DAYS, {"ratio_to": "arrivals"}),
    "spend_alone": (_SPEND, {}),
    "spend_deflated": (_SPEND, {"deflator": 2.5}),
    "spend_linked": (_SPEND, {"ratio_to": "days"}),
    "spend_linked_deflated": (_SPEND, {"ratio_to": "days", "deflator": 2.5}),
    "occupancy_alone": (_OCCUPANCY, _PERCENTAGE),
    "occupancy_linked": (_OCCUPANCY, _PERCENTAGE | {"ratio_to": "days"}),
}
# No horizon includes the closure of 2020, which nothing forecast.
AS_OF_DATES = [date(year, 3 + year % 2 * 6, 1) for year in (2015, 2016, 2017, 2018, 2021, 2022, 2023, 2024, 2025)]


def build_request() -> ForecastRequest:
    datasets = {name: {"horizon": 12, **options} for name, (_, options) in DATASETS.items()}
    settings, requests = Settings.model_validate({"workers": 1, "datasets": datasets}), dict[str, DatasetRequest]()
    for name, ((file_name, where), _) in DATASETS.items():
        file = File(f"{file_name}.csv", (DATA / "hawaii" / f"{file_name}.csv").read_bytes())
        rows = parse_file("demand", file, ReadOptions.model_validate({"where": where})).rows
        single = settings.model_copy(update={"datasets": {DATASET: settings.datasets[name]}})
        item = build_file_request(single, [DEFAULT_MODEL], rows).datasets[DATASET]
        archive = replace(item.archive, with_subtotals=False)
        requests[name] = DatasetRequest(
            archive, build_panel(archive, item.panel.as_of), item.models, AS_OF_DATES, False
        )
    return ForecastRequest(settings, requests, lambda activity, fraction: None)


def main() -> None:
    request = build_request()
    write_backtests(request, fit_models(request))
    tables = read_tables(request.tables, ("backtests", "level_backtests"))
    total = tables["level_backtests"].filter(market=ALL_MARKETS, span="period")
    actual = pl.col("actual")
    for title, cases in (("Markets", tables["backtests"]), ("All markets", total)):
        scores = (
            cases.drop_nulls("actual")
            .group_by("dataset", maintain_order=True)
            .agg(
                pl.len(),
                wape=(100 * (pl.col("forecast") - actual).abs().sum() / actual.sum()).round(2),
                coverage=(100 * actual.is_between("lower_80", "upper_80").mean()).round(0),
            )
        )
        print_table(title, ("dataset", "cases", "WAPE, %", "in the 80% interval, %"), scores.rows())


if __name__ == "__main__":
    main()
