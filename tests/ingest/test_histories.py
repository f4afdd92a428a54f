"""Merging a user's files into one history per series."""

from datetime import date

import polars as pl
import pytest

from tests.workspaces import add_list, create_test_workspace, simulate_visits, write_demand
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.histories import build_histories, pack_series
from tourcast_dagster.ingest.loading import read_events
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.parsing import parse_file, read_file
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.workspace import Workspace
from tourcast_dagster.tabular.options import ReadOptions


def parse_demand(path, received_on=date(2030, 1, 1)):
    return parse_file("demand", read_file(path), ReadOptions(frequency="month"), received_on)


def merge_files(*paths):
    rows = [pack_series(parse_demand(path).rows).with_columns(snapshot=pl.lit(path.name)) for path in paths]
    return build_histories("demand", pl.concat(rows), {path.name: date(2030, 1, 1) for path in paths})


def summarize_histories(*paths):
    histories = merge_files(*paths)
    return {key.market: (history[-1].kind, len(history[-1].windows[0])) for key, history in histories.items()}


def test_a_short_file_does_not_turn_a_subtotal_into_a_market(tmp_path):
    series = {market: simulate_visits(market, 25) for market in ("North", "South", "East", "West")}
    series["Coast"] = series["North"] + series["South"]
    first = write_demand(tmp_path / "a.csv", {name: values[:24] for name, values in series.items()})
    second = write_demand(tmp_path / "b.csv", {name: values[24:] for name, values in series.items()}, date(2016, 1, 1))
    archive = Archive(Dataset(), merge_files(first, second))
    assert len(build_panel(archive, date(2030, 1, 1)).subtotals["Coast"]) == 25


@pytest.mark.parametrize(("months", "markets"), [((4, 5), ["Visitors"]), ((1, 2), ["Visitors", "Visits"])])
def test_a_lone_series_under_a_new_heading_is_the_same_if_it_continues_the_old_one(tmp_path, months, markets):
    (tmp_path / "a.csv").write_text("Month,Visitors\n2020-01,5\n2020-02,6\n2020-03,8\n", "utf-8")
    (tmp_path / "b.csv").write_text("Month,Visits\n" + "".join(f"2020-0{month},7\n" for month in months), "utf-8")
    assert list(summarize_histories(tmp_path / "a.csv", tmp_path / "b.csv")) == markets


@pytest.mark.parametrize(
    ("values", "kept"),
    [([50, 60, 2], [50, 60]), ([50, 60, 2, 0, 0], [50, 60]), ([50, 0], [50, 0])],
)
def test_the_incomplete_month_and_future_zeros_are_dropped(tmp_path, values, kept):
    parsed = parse_demand(write_demand(tmp_path / "a.csv", {"North": values}), received_on=date(2014, 3, 2))
    assert parsed.rows["value"].to_list() == kept
    assert ("is not over" in " ".join(parsed.notes)) == (kept != values)


def test_an_event_keeps_the_date_of_the_first_file_that_had_it(tmp_path):
    root, strike = create_test_workspace(tmp_path), "market,from,to,kind\nNorth,2019-01,,ongoing\n"
    add_list(root, "events", strike, "--known-on", "2019-02-01")
    add_list(root, "events", strike + "South,2019-03,2019-03,temporary\n", "--known-on", "2019-05-01")
    dated = read_events(RawLog(Workspace(root)))
    assert dated.select("market", "known_on").rows() == [("North", date(2019, 2, 1)), ("South", date(2019, 3, 31))]


def test_a_rename_applies_to_later_short_files(tmp_path):
    values = simulate_visits("Nordics", 26)
    first = write_demand(tmp_path / "a.csv", {"Nordics": values[:24]})
    renamed = write_demand(tmp_path / "b.csv", {"Scandinavia": values[:25]})
    short = write_demand(tmp_path / "c.csv", {"Scandinavia": values[25:]}, date(2016, 2, 1))
    assert summarize_histories(first, renamed, short) == {"Nordics": (Kind.MARKET, 26)}


def test_one_named_market_is_never_appended_to_another(tmp_path):
    japan = write_demand(tmp_path / "a.csv", {"Japan": [5, 6, 7]})
    korea = write_demand(tmp_path / "b.csv", {"Korea": [5, 6]}, date(2014, 4, 1))
    assert list(summarize_histories(japan, korea)) == ["Japan", "Korea"]
