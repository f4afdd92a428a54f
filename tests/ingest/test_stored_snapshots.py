"""Files that the released version accepted, and that `add` would now refuse or decode differently."""

from datetime import date

import duckdb
import pytest

from tests.intake import add_demand, run_intake, write_settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.store.dictionary import read_sql_file
from tourcast_dagster.store.raw import RawLog, Receipt, compute_checksum
from tourcast_dagster.store.workspace import Workspace

RECEIVED_ON = date(2020, 1, 1)
ERROR_NAME_FILE = b"market,month,visitors\n#REF!,2014-01,5\n#REF!,2014-02,6\n#REF!,2014-03,7\n"


def store_released_snapshot(root, content, markets):
    """Store `content` with a receipt that has only the released version's fields."""
    log = RawLog(Workspace(root))
    receipt = Receipt(
        *("", "demand", "add", "old.csv", "", compute_checksum(content), "", ["visits"], markets, "month"),
        *(RECEIVED_ON, RECEIVED_ON, {"dataset": "visits"}),
    )
    snapshot = log.record_receipt(receipt, content)[0].snapshot
    log.record_checks(snapshot, ())
    return snapshot


@pytest.mark.parametrize(("market", "encoding"), [("Bay", "utf-8"), ("Россия", "cp1251")])
def test_equal_rows_and_code_pages_are_read_as_they_were(tmp_path, market, encoding):
    rows = (f"{market},2014-0{month},{month + 4}\n" for month in (1, 2, 2, 3))
    store_released_snapshot(write_settings(tmp_path), f"market,month,n\n{''.join(rows)}".encode(encoding), [market])
    assert run_intake(tmp_path).values == {"visits": {market: [5, 6, 7]}}


def test_a_rebuild_names_an_unreadable_file_and_the_remedy(tmp_path):
    snapshot = store_released_snapshot(write_settings(tmp_path), ERROR_NAME_FILE, ["#REF!"])
    with pytest.raises(TourcastError, match=rf"(?s)old\.csv.*#REF!.*tourcast withdraw {snapshot}"):
        run_intake(tmp_path)


def test_the_migration_keeps_the_series_of_an_unreadable_file(tmp_path):
    add_demand(write_settings(tmp_path), {"Bay": [1, 2, 3]})
    snapshot = store_released_snapshot(tmp_path, ERROR_NAME_FILE, ["#REF!"])
    with duckdb.connect(Workspace(tmp_path).warehouse_file) as connection:
        connection.execute("INSERT INTO snapshots VALUES (?, 'demand')", [snapshot])
        connection.execute(
            "INSERT INTO series SELECT * REPLACE (? AS snapshot, '#REF!' AS market, [5, 6, 7] AS values) FROM series",
            [snapshot],
        )
        connection.execute("UPDATE series SET layout = NULL")
        connection.execute(read_sql_file("migrations", "0003_series_layout.sql").partition("VARCHAR;")[2])
    assert run_intake(tmp_path).values == {"visits": {"Bay": [1, 2, 3], "#REF!": [5, 6, 7]}}
