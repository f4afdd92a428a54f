import csv
import subprocess
import sys
import tomllib

import openpyxl
import polars as pl
import pytest

from tests.workspaces import (
    SMALL_SETTINGS,
    create_test_workspace,
    query_release,
    read_stored_files,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
    write_demand_file,
)
from tourcast_dagster.pipeline.presets import list_presets

SPECIAL_NAMES = ["=1+1", "<script>", "'; DROP TABLE forecasts; --", "../x", "日本"]


def test_help_imports_no_slow_library():
    heavy = {"numpy", "polars", "duckdb", "dagster", "pydantic"}
    code = f"import sys, tourcast_dagster.cli.main; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_models_lists_every_public_name():
    public = """tourcast naive snaive theta ets arima sarima sarimax ardl ardl_search midas rumidas rmidas
        rmidas_monthly_search rmidas_weekly_search adl adl_bagging bayesian_adl bayesbag bma lasso ridge
        random_forest xgboost lstm gru chronos2"""
    assert set(public.split()) <= {line.split()[0] for line in run_cli("models").out.splitlines()}


@pytest.mark.parametrize("preset", sorted(set(list_presets()) - {"demo"}))
def test_a_preset_without_data_explains_how_to_add_it(tmp_path, preset):
    run_cli("init", tmp_path, "--preset", preset)
    assert "has no demand yet. Add a file with `tourcast add" in run_pipeline(tmp_path, status=1).err


def test_init_never_overwrites_settings(tmp_path):
    (tmp_path / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    assert "already has a tourcast.toml" in run_cli("init", tmp_path, status=1).err
    assert (tmp_path / "tourcast.toml").read_text("utf-8") == SMALL_SETTINGS


@pytest.mark.parametrize(
    ("settings", "key", "hint"),
    [
        (SMALL_SETTINGS + "horizn = 3", "datasets.visits", "no setting 'horizn'. Did you mean 'horizon'?"),
        (SMALL_SETTINGS + "horizon = 0", "datasets.visits.horizon", "greater than or equal to 1"),
        (SMALL_SETTINGS + 'source = "nto_inbound"', "datasets.visits.source", "Did you mean 'ntto_inbound'?"),
        ('[datasets.visits]\nmodels = ["sarma"]', "datasets.visits.models", "Did you mean 'sarima'?"),
        (SMALL_SETTINGS + "[models.ets]\ndisruption = false", "models.ets", "Did you mean 'disruptions'?"),
        (SMALL_SETTINGS + "[sources.oecd]\nbaseurl = 1", "sources.oecd", "Did you mean 'base_url'?"),
        (SMALL_SETTINGS + 'markets = ["Nort"]', "datasets.visits.markets", "Did you mean 'North'?"),
        (SMALL_SETTINGS + 'groups = { Up = ["Nort"] }', "datasets.visits.groups.Up", "Did you mean 'North'?"),
        ('schedule = "monthly"\n' + SMALL_SETTINGS, "schedule", "not a cron line"),
        (SMALL_SETTINGS + "horizon = ", "tourcast.toml", "Invalid value"),
    ],
)
def test_an_invalid_setting_names_the_key_and_the_nearest_valid_one(tmp_path, settings, key, hint):
    root = create_test_workspace(tmp_path)
    (root / "tourcast.toml").write_text(settings, "utf-8")
    error = run_pipeline(root, status=1).err
    assert key in error and hint in error and len(error.splitlines()) == 1


def test_a_missing_extra_is_an_error_before_the_run_starts(tmp_path, monkeypatch):
    root = create_test_workspace(tmp_path)
    (root / "tourcast.toml").write_text('[datasets.visits]\nmodels = ["lstm"]', "utf-8")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert 'pip install ".[neural]"' in run_pipeline(root, status=1).err
    assert not (root / "warehouse.duckdb").exists()


def test_add_describes_and_stores_all_of_its_files_or_none(tmp_path):
    root = create_test_workspace(tmp_path)
    ragged = write_demand(tmp_path / "ragged.csv", {"East": [1, 2, "", 4], "West": [5, 6, 7]})
    (tmp_path / "page.csv").write_text("<html><body>Sign in</body></html>", "utf-8")
    before = read_stored_files(root)
    assert "page.csv" in run_cli("add", "demand", ragged, tmp_path / "page.csv", "-w", root, status=1).err
    assert read_stored_files(root) == before
    output = run_cli("add", "demand", ragged, "-w", root).out
    assert "2 markets (East, West); monthly; 2014-01 to 2014-04; 1 gap. Ending earlier: West." in output


def test_a_workspace_saves_the_option_that_resolved_an_ambiguous_file(tmp_path):
    root = create_test_workspace(tmp_path, "# My own note\n" + SMALL_SETTINGS)
    file = tmp_path / "two.csv"
    file.write_text("market,month,visits,spend\nEast,2020-01,5,70\nEast,2020-02,6,90\nEast,2020-03,8,95\n", "utf-8")
    assert "--value-column" in run_cli("add", "demand", file, "-w", root, status=1).err
    run_cli("add", "demand", file, "--value-column", "visits", "-w", root)
    text = (root / "tourcast.toml").read_text("utf-8")
    assert text.startswith("# My own note")
    assert tomllib.loads(text)["datasets"]["visits"]["read"] == {"value_column": "visits"}
    assert "Nothing in it is new" in run_cli("add", "demand", file, "-w", root).out


@pytest.mark.parametrize(
    "statement", ["DROP TABLE forecasts", "COPY forecasts TO 'leak.csv'", "FROM read_text('tourcast.toml')", "SELEC 1"]
)
def test_sql_only_reads_the_release(demo, statement, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tourcast.toml").write_text(SMALL_SETTINGS, "utf-8")
    assert run_cli("sql", statement, "-w", demo.root, status=1).err.startswith("Error: ")
    assert [path.name for path in tmp_path.iterdir()] == ["tourcast.toml"]


def test_the_workspace_is_the_option_then_the_variable_then_the_current_directory(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "is not a workspace" in run_cli("status", status=1).err
    monkeypatch.setenv("TOURCAST_HOME", str(demo.root))
    assert "Last month" in run_cli("status").out
    assert "is not a workspace" in run_cli("status", "-w", tmp_path, status=1).err


def test_the_workspace_option_before_the_command_does_not_outlast_it(tmp_path, monkeypatch):
    root = create_test_workspace(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert f"Workspace: {root}" in run_cli("-w", root, "status").out
    assert "is not a workspace" in run_cli("-w", root, "status", "-w", tmp_path, status=1).err
    assert "is not a workspace" in run_cli("status", status=1).err


def test_special_names_stay_text_in_every_table(tmp_path):
    root = create_test_workspace(tmp_path, markets=SPECIAL_NAMES)
    run_pipeline(root)
    current = root / "published" / "current"
    assert {market for (market,) in query_release(root, "SELECT market FROM forecasts")} == set(SPECIAL_NAMES)
    assert set(pl.read_parquet(current / "forecasts.parquet")["market"]) == set(SPECIAL_NAMES)
    with (current / "forecasts.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    queried = run_cli("sql", "FROM markets", "--csv", "-w", root).rows
    for rows in (written, queried, run_cli("forecast", write_demand_file(tmp_path, markets=SPECIAL_NAMES)).rows):
        assert {row["market"] for row in rows} == {"'=1+1", *SPECIAL_NAMES[1:]}


@pytest.mark.parametrize("command", ["forecast", "backtest"])
def test_an_output_workbook_holds_text_not_formulas(tmp_path, command):
    run_cli(
        command,
        write_demand_file(tmp_path, markets=SPECIAL_NAMES),
        "--model",
        "snaive",
        "--output",
        tmp_path / "out.xlsx",
    )
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "out.xlsx") for row in sheet.rows for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}


def test_forecast_writes_parquet_and_a_report(tmp_path):
    file = write_demand_file(tmp_path)
    for name in ("out.parquet", "new folder/out.html"):
        assert run_cli("forecast", file, "--horizon", 12, "--model", "snaive", "-o", tmp_path / name).out == ""
    assert (
        pl.read_parquet(tmp_path / "out.parquet")["forecast"][:12].to_list()
        == simulate_visits("North", 66)[54:].tolist()
    )
    assert "North" in (tmp_path / "new folder/out.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "--output", "out.txt"], "must end in one of"),
        (["forecast", "--output", "visits_66.csv"], "would overwrite your input"),
        (["forecast", "--horizon", "100000"], "less than or equal to 1100"),
        (["forecast", "--model", "arma"], "Did you mean 'arima'?"),
        (["forecast", "--set", "ets.frm=AAA"], "models.ets"),
        (["backtest", "--origins", "June"], "is not a period"),
        (["backtest", "--origins", "2020-01"], "runs from 2014-01 to 2019-06"),
    ],
)
def test_a_file_command_rejects_invalid_arguments(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in run_cli(*arguments, write_demand_file(tmp_path), status=1).err


def test_a_total_among_the_markets_is_not_forecast_again(tmp_path):
    series = {market: simulate_visits(market, 30) for market in ("North", "South")}
    file = write_demand(tmp_path / "total.csv", series | {"Total": series["North"] + series["South"]})
    assert {row["market"] for row in run_cli("forecast", file, "--model", "naive").rows} == {"North", "South"}


def test_a_subtotal_is_forecast_but_not_added_in(tmp_path):
    series = {market: simulate_visits(market, 36) for market in ("North", "South", "East", "West")}
    file = write_demand(tmp_path / "regions.csv", {"Coast": series["North"] + series["South"]} | series)
    assert {row["market"] for row in run_cli("forecast", file, "--model", "naive").rows} == {"Coast", *series}
    run_cli("forecast", file, "--model", "naive", "--output", tmp_path / "out.xlsx")
    total = pl.read_excel(tmp_path / "out.xlsx", sheet_name="group_forecasts")["forecast"][0]
    assert total == pytest.approx(sum(values[-1] for values in series.values()))
