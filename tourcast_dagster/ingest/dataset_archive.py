"""Select a dataset's series from a source, and validate the names in its settings against them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError, format_names, suggest_choice
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Event, SeriesKey
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.levels import Labels, build_level_groups
from tourcast_dagster.ingest.market_names import match_market, resolve_markets
from tourcast_dagster.ingest.measure_inference import infer_measure
from tourcast_dagster.ingest.structure import Structure, find_known_vintages, infer_structure
from tourcast_dagster.ingest.vintages import History, find_vintage


def build_archive(
    name: str,
    dataset: Dataset,
    demand: Mapping[SeriesKey, History],
    drivers: Mapping[SeriesKey, History] | None = None,
    events: pl.DataFrame | None = None,
    with_subtotals: bool = False,
    as_of: date = date.max,
) -> Archive:
    """Build the archive for a live forecast as of `as_of`, and for its backtests."""
    variable = _select_variable(name, dataset, demand, as_of)
    demand = {key: history for key, history in demand.items() if key.variable == variable}
    reading = infer_measure(find_known_vintages(demand, as_of), dataset)
    if reading.question:
        raise _build_question_error(name, reading.question)
    dataset = reading.dataset
    archive = Archive(dataset, demand, drivers or {}, with_subtotals=with_subtotals, as_of=as_of)
    structure = infer_structure(archive, as_of)
    # Backtests are scored at the live forecast's frequency, so they cannot use a superseded one.
    demand = {key: history for key, history in demand.items() if key.frequency == structure.frequency}
    markets = [
        *structure.markets,
        *structure.group_remainders,
        *(structure.subtotals if with_subtotals else ()),
        dataset.remainder,
    ]
    _validate_markets(name, replace(archive, demand=demand), structure)
    _validate_names(name, dataset, markets)
    level_groups = build_level_groups(name, dataset, _get_labels(archive, structure))
    groups = {**dataset.groups, **{group: item.markets for group, item in level_groups.items()}}
    archive, dataset = replace(archive, level_groups=level_groups), dataset.model_copy(update={"groups": groups})
    expanded_events = () if events is None else _expand_events(events, dataset, markets)
    return replace(archive, dataset=dataset, demand=demand, events=expanded_events)


def infer_file_structure(observations: pl.DataFrame, dataset: Dataset) -> Structure:
    """Return the structure of one file of the user's demand, with all of its markets."""
    demand = build_snapshot_histories("demand", observations, date.min)
    reading = infer_measure(find_known_vintages(demand, date.min), dataset)
    structure = infer_structure(Archive(reading.dataset.model_copy(update={"markets": ()}), demand), date.min)
    question = reading.question or (None if dataset.markets else structure.question)
    return replace(structure, question=question, measure_note=reading.note)


def fill_event_dates(events: pl.DataFrame, received_on: date) -> pl.DataFrame:
    """Default `known_on` to the event's last day or `received_on`, whichever is earlier, to prevent look-ahead."""
    return events.with_columns(pl.col("known_on").fill_null(pl.min_horizontal("last", pl.lit(received_on))))


def describe_undated_drivers(drivers: Mapping[SeriesKey, History]) -> list[str]:
    """Return the assumption that backtests make about the user's undated drivers."""
    names = {
        key.variable for key, history in drivers.items() if key.source == "drivers" and not history[-1].dated_values
    }
    message = (
        f"There is no `known_on` column for {format_names(sorted(names))}, so backtests assume that no value was known "
        "before its period ended or its file was added. Add the column to score plans as they stood."
    )
    return [message] if names else []


def _select_variable(name: str, dataset: Dataset, demand: Mapping[SeriesKey, History], as_of: date) -> str:
    variables = sorted({key.variable for key in demand})
    known = {key.variable for key in find_known_vintages(demand, as_of)}
    requested = dataset.variable or (name if name in variables else known.pop() if len(known) == 1 else None)
    if requested is None or requested not in variables:
        problem = f"holds no '{requested}'" if requested else "holds several measures, so name one"
        hint = suggest_choice(requested or "", variables)
        raise TourcastError(f"datasets.{name}.variable: the source `{dataset.source}` {problem}. {hint}")
    return requested


def _get_labels(archive: Archive, structure: Structure) -> Labels:
    """Return the labels of every market. A remainder has none, and exists only if the source has a total."""
    layouts = {name: find_vintage(archive.demand[key], archive.as_of).layout for name, key in structure.markets.items()}
    remainders = [*structure.group_remainders, *([archive.dataset.remainder] if structure.total else [])]
    labels = {name: layout.labels if layout else {} for name, layout in layouts.items()}
    return {name: {} for name in remainders if name} | labels


def _build_question_error(name: str, question: str) -> TourcastError:
    return TourcastError(
        f"The total of {name} is ambiguous. {question}\n"
        f"Settings go under [datasets.{name}] in tourcast.toml, or after --set."
    )


def _validate_markets(name: str, archive: Archive, structure: Structure) -> None:
    dataset, seen = archive.dataset, set()
    if dataset.total_market and not match_market(dataset.total_market, names := [key.market for key in archive.demand]):
        hint = suggest_choice(dataset.total_market, sorted(names))
        raise TourcastError(f"datasets.{name}.total_market: the data has no '{dataset.total_market}'. {hint}")
    if structure.question:
        raise _build_question_error(name, structure.question)
    for market in dataset.markets or structure.markets:
        if not (key := structure.markets.get(market)):
            hint = suggest_choice(market, sorted(key.market for key in archive.demand))
            raise TourcastError(f"datasets.{name}.markets: the data has no '{market}'. {hint}")
        history = archive.demand[key]
        if key in seen or (key == structure.total and dataset.additive and len(dataset.markets) > 1):
            raise TourcastError(f"datasets.{name}.markets: '{market}' would be counted twice. Remove it.")
        seen.add(key)
        if (start := dataset.get_market_settings(market).start) and start > history[-1].windows[0].last:
            raise TourcastError(f"datasets.{name}.market.{market}.start: {start} lies after all of its data.")


def _validate_names(name: str, dataset: Dataset, markets: Collection[str]) -> None:
    for market in dataset.market.keys() - set(markets):
        raise TourcastError(f"datasets.{name}.market: there is no market '{market}'. {suggest_choice(market, markets)}")
    for group, members in dataset.groups.items():
        if group == ALL_MARKETS or group in markets:
            raise TourcastError(f"datasets.{name}.groups: '{group}' already names a market or all of them.")
        for market in members:
            if not match_market(market, markets):
                hint = suggest_choice(market, markets)
                raise TourcastError(f"datasets.{name}.groups.{group}: there is no market '{market}'. {hint}")


def _expand_events(events: pl.DataFrame, dataset: Dataset, markets: Collection[str]) -> tuple[Event, ...]:
    expanded: list[Event] = []
    for row in events.iter_rows(named=True):
        targets = [None] if row["market"] is None else resolve_markets(row["market"], dataset, markets)
        expanded += [Event(market, row["first"], row["last"], row["kind"], row["known_on"]) for market in targets]
    return tuple(sorted(expanded, key=repr))
