"""The monthly cycle: new data, adjustments, drafts, labels and rollbacks."""

import shutil
from datetime import date

import polars as pl
import pytest

from tests.workspaces import (
    SMALL_SETTINGS,
    add_list,
    create_test_workspace,
    list_release_ids,
    query_release,
    read_forecast_tables,
    read_stored_files,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
    write_demand_file,
)

NORTH = simulate_visits("North", 68)


@pytest.fixture(scope="module")
def june(tmp_path_factory):
    root = create_test_workspace(
        tmp_path_factory.mktemp("june"), SMALL_SETTINGS + '[datasets.visits.groups]\nUp = ["north"]\n'
    )
    run_pipeline(root)
    return root


@pytest.fixture
def root(june, tmp_path):
    """A workspace that has published June 2019, copied to another directory."""
    return shutil.copytree(june, tmp_path / "mes prévisions [2019]")


def add_july(root, july=NORTH[66], revision=0):
    north = [*NORTH[:64], NORTH[64] + revision, NORTH[65], july]
    path = write_demand(root.parent / "july.csv", {"North": north, "South": simulate_visits("South", 67)})
    run_cli("add", "demand", path, "-w", root)


def test_a_run_records_no_telemetry(root, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    run_pipeline(root)
    assert list(home.iterdir()) == []


def test_a_run_with_nothing_new_fits_nothing_and_makes_no_release(root):
    run_cli("add", "demand", write_demand_file(root.parent), "-w", root)
    assert "no release was made. 0 fits computed" in run_pipeline(root).out
    assert len(list_release_ids(root)) == 1


def test_the_change_in_a_year_is_split_into_its_causes(root):
    [(july_then,)] = query_release(root, "SELECT forecast FROM forecasts WHERE market = 'North' AND horizon = 1")
    [(rest_then,)] = query_release(
        root, "SELECT sum(forecast) FROM forecasts WHERE market = 'North' AND horizon BETWEEN 2 AND 6"
    )
    add_july(root, revision=500)
    add_list(root, "adjustments", "market,from,to,percent,reason\nNorth,2019-10,2019-10,10,New route\n")
    run_pipeline(root)
    [(rest_now,)] = query_release(root, "SELECT sum(unadjusted) FROM forecasts WHERE market = 'North' AND horizon <= 5")
    [(october,)] = query_release(
        root, "SELECT unadjusted FROM forecasts WHERE market = 'North' AND period = '2019-10-01'"
    )
    parts = (500, NORTH[66] - july_then, rest_now - rest_then, 0.1 * october)
    for name in ("North", "Up"):
        sql = "SELECT revisions, new_actuals, reforecast, adjustments, change FROM forecast_changes"
        assert query_release(root, f"{sql} WHERE market = '{name}' AND year = 2019") == [
            pytest.approx((*parts, sum(parts)))
        ]
    assert query_release(root, "SELECT market, period, change FROM data_revisions") == [
        ("North", date(2019, 5, 1), 500)
    ]
    assert query_release(root, "SELECT reason, effect FROM adjustments") == [
        ("New route", pytest.approx(0.1 * october))
    ]


def test_an_actual_outside_the_published_interval_is_flagged(root):
    [(expected,)] = query_release(root, "SELECT forecast FROM forecasts WHERE market = 'South' AND horizon = 1")
    july = {"North": [NORTH[66] * 1.8], "South": [round(expected)]}
    write_demand(root / "inbox/demand/july.csv", july, first=date(2019, 7, 1))
    run_pipeline(root)
    assert query_release(root, "SELECT market, period FROM timeline WHERE is_surprise") == [("North", date(2019, 7, 1))]


def test_live_accuracy_shows_whether_adjustments_helped_and_history_keeps_the_first_actual(root):
    add_list(root, "adjustments", f"market,from,to,value,reason\nNorth,2019-07,2019-07,{NORTH[66] + 1},Bookings\n")
    assert "0 fits computed" in run_pipeline(root).out
    [(unadjusted,)] = query_release(root, "SELECT unadjusted FROM forecasts WHERE market = 'North' AND horizon = 1")
    add_july(root)
    run_pipeline(root)
    sql = "SELECT model, count, mae FROM accuracy WHERE mode = 'live' AND market = 'North' AND horizon = 1"
    assert sorted(query_release(root, sql)) == [
        ("tourcast", 1, 1),
        ("unadjusted", 1, pytest.approx(abs(unadjusted - NORTH[66]))),
    ]
    add_july(root, july=NORTH[66] + 40)
    run_pipeline(root)
    actuals = "SELECT DISTINCT first_actual, latest_actual FROM forecast_history"
    assert query_release(root, f"{actuals} WHERE market = 'North' AND period = '2019-07-01'") == [
        (NORTH[66], NORTH[66] + 40)
    ]


def test_a_draft_is_not_live_until_it_is_published_and_publishing_can_roll_back(root):
    add_july(root)
    assert "is a draft" in run_pipeline(root, "--draft").out
    first, draft = list_release_ids(root)
    stored_files = read_stored_files(root)
    origin = "SELECT DISTINCT origin FROM forecasts"
    assert query_release(root, origin) == [(date(2019, 6, 1),)]
    assert run_cli("sql", origin, "--csv", "--release", draft, "-w", root).rows == [{"origin": "2019-07-01"}]
    assert query_release(root, "SELECT DISTINCT release FROM forecast_history") == [(first,)]

    run_cli("publish", draft, "--label", "Budget", "-w", root)
    assert query_release(root, "SELECT release, label, status FROM releases") == [
        (first, None, "earlier"),
        (draft, "Budget", "live"),
    ]
    assert query_release(root, "SELECT count(DISTINCT release) FROM forecast_history") == [(2,)]

    run_cli("publish", first, "-w", root)
    assert "an earlier one has been put live" in run_pipeline(root).out
    assert query_release(root, origin) == [(date(2019, 6, 1),)]
    assert read_stored_files(root) == stored_files


def test_later_releases_are_compared_with_every_labelled_one_and_pruning_retains_forecasts(root):
    [first] = list_release_ids(root)
    run_cli("publish", first, "--label", "Budget", "-w", root)
    settings = root / "tourcast.toml"
    settings.write_text('keep_releases = 1\npublish_to = "shared"\n' + settings.read_text("utf-8"), "utf-8")
    for months in (67, 68):
        run_cli("add", "demand", write_demand_file(root.parent, months), "-w", root)
        run_pipeline(root)
    _, second, _ = list_release_ids(root)
    compared = query_release(
        root, "SELECT DISTINCT earlier_release, earlier_label, is_previous FROM forecast_changes ORDER BY 3"
    )
    assert compared == [(first, "Budget", False), (second, None, True)]
    assert "pruned" in run_cli("publish", second, "-w", root, status=1).err
    assert query_release(root, "SELECT count(DISTINCT release) FROM forecast_history") == [(3,)]
    assert pl.read_csv((root / "shared" / "forecasts.csv").read_bytes())["origin"].unique().to_list() == ["2019-08-01"]


def test_a_file_of_the_newest_month_alone_extends_the_series(root, tmp_path_factory):
    newest = {market: simulate_visits(market, 67)[-1:] for market in ("North", "South")}
    write_demand(root / "inbox" / "demand" / "july.csv", newest, first=date(2019, 7, 1))
    run_pipeline(root)
    whole = create_test_workspace(tmp_path_factory.mktemp("whole"), months=67)
    run_pipeline(whole)
    assert read_forecast_tables(root)["forecasts"] == read_forecast_tables(whole)["forecasts"]


def test_a_rejected_snapshot_is_reported_and_can_be_accepted(root):
    before = read_forecast_tables(root)
    in_thousands = {market: simulate_visits(market, 67) / 1000 for market in ("North", "South")}
    run_cli("add", "demand", write_demand(root.parent / "thousands.csv", in_thousands), "-w", root)
    output = run_pipeline(root, status=3).out
    assert "thousands.csv was rejected (history_not_restated" in output
    assert (read_forecast_tables(root), len(list_release_ids(root))) == (before, 1)
    assert query_release(root, "SELECT DISTINCT status FROM data_status") == [("rejected",)]
    assert "thousands.csv was rejected" in (root / "published/current/report.html").read_text("utf-8")
    snapshot = run_cli("status", "-w", root).out.split("tourcast accept ")[1].split()[0]
    run_cli("accept", snapshot, "--reason", "We now count in thousands", "-w", root)
    run_pipeline(root)
    assert query_release(root, "SELECT max(forecast) < 100 FROM forecasts") == [(True,)]


def test_a_list_that_names_an_unknown_market_is_reported(root):
    add_list(root, "targets", "market,year,target\nNroth,2019,1\nUp,2019,1\n")
    assert "no dataset has a market or group Nroth" in run_pipeline(root, status=3).out
    assert query_release(root, "SELECT market, target_probability FROM outlook WHERE target IS NOT NULL") == [("Up", 1)]


def test_a_daily_job_leaves_a_draft_in_review_but_a_manual_run_publishes_it(root):
    add_july(root)
    run_pipeline(root, "--draft")
    assert "is a draft" in run_pipeline(root, "--if-new").out
    assert "is live" in run_pipeline(root).out


def test_a_renamed_market_keeps_its_name_and_is_not_counted_twice(root, tmp_path_factory):
    renamed = {"NORTH": simulate_visits("North", 67), "Down under": simulate_visits("South", 67)}
    write_demand(root / "inbox/demand/july.csv", renamed)
    run_pipeline(root)
    rows = query_release(root, "SELECT market, origin FROM markets")
    assert rows == [("North", date(2019, 7, 1)), ("South", date(2019, 7, 1))]


def test_a_mistyped_market_is_rejected_and_no_other_markets_file_hides_that(root):
    write_demand(root / "inbox/demand/july.csv", {"North": [NORTH[66]], "Sooth": [9000]}, first=date(2019, 7, 1))
    write_demand(root / "inbox/demand/west.csv", {"West": simulate_visits("West", 66)})
    assert "july.csv was rejected (same_series: Sooth" in run_pipeline(root, status=3).out
    markets = query_release(root, "SELECT market FROM markets", list_release_ids(root)[-1])
    assert markets == [("North",), ("South",), ("West",)]


def test_a_file_added_by_mistake_can_be_withdrawn(root):
    before = read_forecast_tables(root)
    run_cli(
        "add", "demand", write_demand(root.parent / "hotels.csv", {"Ritz": simulate_visits("Ritz", 66)}), "-w", root
    )
    assert "past_years_stable" in run_pipeline(root, status=3).out
    run_cli("publish", "latest", "--reason", "A new hotel", "-w", root)
    [line] = [line for line in run_cli("status", "-w", root).out.splitlines() if "hotels.csv" in line]
    run_cli("withdraw", line.split()[0], "--reason", "The wrong file", "-w", root)
    run_pipeline(root)
    assert read_forecast_tables(root) == before


def test_a_file_of_one_quarter_extends_quarterly_demand(tmp_path):
    (inbox := tmp_path / "inbox" / "demand").mkdir(parents=True)
    (tmp_path / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    rows = [f"{2015 + quarter // 4}-{quarter % 4 * 3 + 1:02}-01,{100 + quarter % 4}" for quarter in range(13)]
    for name, part in (("a.csv", rows[:-1]), ("b.csv", rows[-1:])):
        (inbox / name).write_text("\n".join(["period,guests", *part]), "utf-8")
    run_pipeline(tmp_path)
    rows = query_release(tmp_path, "SELECT frequency, first_period, origin FROM markets")
    assert rows == [("quarter", date(2015, 1, 1), date(2018, 1, 1))]


def test_backtests_follow_a_corrected_history(tmp_path):
    (tmp_path / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    thousands = write_demand(tmp_path / "thousands.csv", {"North": NORTH[:66] / 1000})
    run_cli("add", "demand", thousands, "--known-on", "2019-07-10", "-w", tmp_path)
    output = run_cli("add", "demand", write_demand_file(tmp_path, markets=["North"]), "-w", tmp_path).out
    run_cli("accept", output.split("snapshot ")[1][:10], "--reason", "Units", "-w", tmp_path)
    run_pipeline(tmp_path)
    assert query_release(tmp_path, "SELECT max(mape) < 10 FROM accuracy WHERE model = 'tourcast'") == [(True,)]


def test_a_scenario_that_changes_no_forecast_is_an_error_that_does_not_block_the_release(root):
    with (root / "tourcast.toml").open("a", encoding="utf-8") as settings:
        settings.write("[datasets.visits.scenarios]\n")
        settings.write('Strike = { change = "demand", percent = -20, first = 2020-01-01, markets = ["Up"] }\n')
        settings.write('Slump = { change = "gdp", percent = -3, first = 2020-01-01 }\n')
    for _ in range(2):
        assert (
            "The scenario 'Slump' changes no forecast: the dataset has no drivers" in run_pipeline(root, status=3).out
        )
    [(north,)] = query_release(root, "SELECT forecast FROM outlook WHERE market = 'North' AND span_label = '2020'")
    effects = dict(query_release(root, "SELECT market, effect FROM scenario_outlook WHERE span_label = '2020'"))
    assert effects == pytest.approx(
        {"North": -0.2 * north, "South": 0, "Up": -0.2 * north, "All markets": -0.2 * north}
    )


def test_last_months_release_stays_in_the_comparison_after_a_second_run(root):
    add_july(root)
    run_pipeline(root)
    add_list(root, "adjustments", "market,from,to,percent,reason\nNorth,2019-10,2019-10,10,New route\n")
    run_pipeline(root)
    june, july, _ = list_release_ids(root)
    compared = "SELECT DISTINCT earlier_release, is_previous, is_last_period FROM forecast_changes ORDER BY 2"
    assert query_release(root, compared) == [(june, False, True), (july, True, False)]


def test_a_release_that_was_rolled_back_is_not_scored(root):
    add_july(root)
    run_pipeline(root)
    june, july = list_release_ids(root)
    run_cli("publish", june, "-w", root)
    final = "SELECT DISTINCT release, is_final FROM forecast_history ORDER BY 2"
    assert query_release(root, final) == [(july, False), (june, True)]


def test_with_a_second_dataset_files_and_adjustments_must_name_their_dataset(root):
    inbox = root / "inbox" / "demand"
    (root / "tourcast.toml").write_text(
        SMALL_SETTINGS + '[datasets.occupancy]\naggregate = "mean"\nbacktests = 0\n', "utf-8"
    )
    write_demand(inbox / "export.csv", {"North": [70] * 66})
    output = run_pipeline(root, status=3).out
    assert "export.csv: which dataset is it for?" in output and "occupancy has no demand yet" in output
    (inbox / "export.csv").rename(inbox / "Occupancy June.csv")
    rows = "dataset,market,from,to,value,reason\nvisits,North,2019-07,2019-07,9000,a\n,North,2019-08,2019-08,9000,b\n"
    add_list(root, "adjustments", rows)
    assert "North is in several datasets" in run_pipeline(root, status=3).out
    moved = "SELECT dataset, period FROM forecasts WHERE forecast <> unadjusted"
    assert query_release(root, moved, list_release_ids(root)[-1]) == [("visits", date(2019, 7, 1))]


def test_a_missing_month_is_reported_and_estimated_in_the_years_total(root):
    august = {market: simulate_visits(market, 68)[-1:] for market in ("North", "South")}
    write_demand(root / "inbox/demand/august.csv", august, first=date(2019, 8, 1))
    assert "a recent gap in North, South" in run_pipeline(root).out
    assert all(
        message.endswith("no value for 2019-07.")
        for (message,) in query_release(root, "SELECT message FROM data_status")
    )
    sql = "SELECT estimated FROM outlook WHERE market = 'North' AND span_label = '2019'"
    assert query_release(root, sql) == [(NORTH[54],)]


def test_publish_to_never_overwrites_the_users_own_files(root):
    (root / "shared").mkdir()
    (root / "shared/adjustments.csv").write_text("mine", "utf-8")
    (root / "tourcast.toml").write_text('publish_to = "shared"\n' + SMALL_SETTINGS, "utf-8")
    assert "files that tourcast did not write: adjustments.csv" in run_pipeline(root, status=1).err
    assert [path.read_text("utf-8") for path in (root / "shared").iterdir()] == ["mine"]


def test_a_value_that_looks_like_the_years_total_is_not_put_into_every_month(root):
    [(year,)] = query_release(root, "SELECT forecast FROM outlook WHERE market = 'North' AND span_label = '2020'")
    add_list(root, "adjustments", f"market,from,to,value,reason\nNorth,2020-01,2020-12,{year * 1.1:.0f},Plan\n")
    assert "it looks like a total, but a value is for each month" in run_pipeline(root, status=3).out
    assert query_release(root, "FROM forecasts WHERE forecast <> unadjusted", list_release_ids(root)[-1]) == []
