import duckdb
import pytest

from tests.workspaces import query_release
from tourcast_dagster.config.settings import read_settings
from tourcast_dagster.store.dictionary import load_table_definitions


@pytest.mark.parametrize("table", load_table_definitions())
def test_every_table_is_filled_and_every_column_described(demo, table):
    assert query_release(demo.root, f"SELECT count(*) > 0 FROM {table}") == [(True,)]
    assert query_release(demo.root, f"FROM duckdb_columns() WHERE table_name = '{table}' AND comment IS NULL") == []
    with duckdb.connect() as connection:
        files = [
            connection.execute(
                f"SELECT count(*) FROM read_{kind}(?)", [str(demo.current_directory / f"{table}.{kind}")]
            ).fetchall()
            for kind in ("csv", "parquet")
        ]
    assert files == [query_release(demo.root, f"SELECT count(*) FROM {table}")] * 2


def test_every_configured_model_forecasts_every_market(demo):
    assert query_release(demo.root, "SELECT market, model, reason FROM model_fits WHERE status <> 'ok'") == []
    configured = read_settings(demo.settings_file).datasets["demo"].models
    assert set(configured) <= {model for (model,) in query_release(demo.root, "SELECT model FROM model_forecasts")}
    assert query_release(demo.root, "SELECT DISTINCT mode FROM accuracy ORDER BY 1") == [
        ("ex_ante",),
        ("ex_post",),
        ("live",),
    ]


@pytest.mark.parametrize(
    "pairs",
    [
        """SELECT any_value(forecast), sum(value) FROM group_forecasts JOIN market_groups USING (dataset, "group")
           JOIN timeline USING (dataset, market, period) GROUP BY dataset, "group", period""",
        """SELECT any_value(forecast), sum(value) FROM outlook JOIN timeline USING (dataset, market)
           WHERE period BETWEEN first_day AND last_day AND dataset <> 'length_of_stay'
           GROUP BY dataset, market, span_label""",
        """SELECT sum(forecast) FILTER (market = 'All markets'), sum(forecast) FILTER (NOT is_group)
           FROM outlook GROUP BY dataset, span_label""",
        "SELECT change, revisions + new_actuals + reforecast + adjustments FROM forecast_changes",
        "SELECT 1, sum(weight) FROM model_fits GROUP BY market",
    ],
    ids=["groups", "spans", "all markets", "changes", "weights"],
)
def test_the_tables_add_up(demo, pairs):
    totals, sums = zip(*query_release(demo.root, pairs), strict=True)
    assert totals == pytest.approx(sums)


def test_nights_and_spending_follow_the_arrivals(demo):
    total = "market = 'All markets' AND span_label = '2027'"
    rows = query_release(demo.root, f"SELECT dataset, forecast, forecast / unadjusted FROM outlook WHERE {total}")
    forecasts, factors = ({row[0]: row[index] for row in rows} for index in (1, 2))
    assert factors["demo"] > 1.005
    assert [factors["nights"], factors["spend"]] == pytest.approx([factors["demo"]] * 2, abs=0.001)
    # The simulated stays add up to 6.4 nights.
    assert forecasts["length_of_stay"] == pytest.approx(forecasts["nights"] / forecasts["demo"])
    assert forecasts["length_of_stay"] == pytest.approx(6.4, rel=0.05)
    groups = query_release(demo.root, """SELECT DISTINCT "group" FROM market_groups WHERE dataset = 'nights'""")
    assert {group for (group,) in groups} == {"All markets", "North Isle", "South Isle", "Hotels", "Rentals"}


def test_the_release_is_in_the_format_of_duckdb_1_0(demo):
    # The storage version follows the checksum and the magic bytes. 64 is that of DuckDB 0.9 to 1.1.
    assert (demo.current_directory / "tourcast.duckdb").read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")
