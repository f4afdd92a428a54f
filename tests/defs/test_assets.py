import dagster as dg
import polars as pl
import pytest

from tests.workspaces import create_test_workspace, list_release_ids, query_release
from tourcast_dagster.defs.graph import build_definitions
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.workspace import Workspace

TABLE_ASSETS = ("features", "model_fits", "forecasts", "backtests")


def materialize_assets(root, asset_selection=None):
    """Return the metadata values of each materialized asset, by asset name."""
    job = build_definitions(Workspace(root), load_settings(Workspace(root))).resolve_job_def("pipeline")
    config = {"resources": {"run": {"config": {"offline": True}}}}
    events = job.execute_in_process(config, asset_selection=asset_selection).get_asset_materialization_events()
    return {
        event.asset_key.to_user_string(): {key: entry.value for key, entry in event.materialization.metadata.items()}
        for event in events
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A workspace with 2 markets of 66 months and one driver, and the metadata of its first and second runs."""
    root = create_test_workspace(tmp_path_factory.mktemp("assets"))
    (root / "inbox/drivers").mkdir(parents=True, exist_ok=True)
    rows = (f"{2014 + index // 12}-{index % 12 + 1:02},{100 + index * 7 % 11}\n" for index in range(66))
    (root / "inbox/drivers/seats.csv").write_text("month,seats\n" + "".join(rows), "utf-8")
    return root, materialize_assets(root), materialize_assets(root)


@pytest.mark.parametrize("name", TABLE_ASSETS)
def test_an_asset_writes_its_table_and_shows_it_even_if_no_input_changed(runs, name):
    root, *metadata_by_run = runs
    [(row_count,)] = query_release(root, f"SELECT count(*) FROM {name}")
    assert len(pl.read_parquet(root / f".tourcast/tables/{name}.parquet")) == row_count > 0
    for metadata in (run[name] for run in metadata_by_run):
        assert metadata["dagster/row_count"] == row_count
        columns = {column.name for column in metadata["dagster/column_schema"].columns}
        assert columns >= {column for column, *_ in query_release(root, f"DESCRIBE {name}")}
        assert metadata["preview"].records[0].data["market"] == "North"


def test_a_warehouse_asset_shows_the_observations_of_its_source(runs):
    for metadata in runs[1:]:
        assert [metadata[f"warehouse/{name}"]["dagster/row_count"] for name in ("demand", "drivers")] == [132, 66]
        assert metadata["warehouse/demand"]["preview"].records[0].data["source"] == "demand"


def test_a_run_with_no_changed_input_computes_no_fit(runs):
    root, first, second = runs
    assert first["model_fits"]["fits computed"] > 0
    assert (second["model_fits"]["fits computed"], len(list_release_ids(root))) == (0, 1)


def test_a_selected_asset_executes_the_steps_that_it_depends_on(tmp_path):
    root = create_test_workspace(tmp_path)
    materialize_assets(root, [dg.AssetKey(["warehouse", "demand"])])
    metadata = materialize_assets(root, [dg.AssetKey("forecasts")])
    assert (list(metadata), metadata["forecasts"]["dagster/row_count"]) == (["forecasts"], 2 * 18)
