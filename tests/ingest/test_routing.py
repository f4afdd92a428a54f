"""Read options belong to a dataset, and one file may feed several."""

import pytest

from tests.intake import run_intake, write_settings
from tests.workspaces import run_cli

ARRIVALS = '[datasets.arrivals.read]\nwhere = { Indicator = "Arrivals" }\n'
SPEND = '[datasets.spend.read]\nwhere = { Indicator = "Spend" }\n'
EXPECTED = {"arrivals": {"Japan": [101, 102, 103]}, "spend": {"Japan": [901, 902, 903]}}
EXTENDED = {"arrivals": {"Japan": [101, 102, 103, 104]}, "spend": {"Japan": [901, 902, 903, 904]}}


def write_measures(path, month_count=3, measures=(("Arrivals", 100), ("Spend", 900))):
    rows = [f"{name},Japan,2020-0{m},{base + m}\n" for name, base in measures for m in range(1, month_count + 1)]
    path.write_text("Indicator,Market,month,value\n" + "".join(rows), "utf-8")
    return path


def test_one_file_feeds_every_dataset_whose_options_match(tmp_path):
    root = write_settings(tmp_path, ARRIVALS + SPEND)
    run_cli("add", "demand", write_measures(root / "export.csv"), "-w", root)
    assert run_intake(root).values == EXPECTED
    write_measures(root / "inbox/demand/export.csv", 4)
    assert run_intake(root).values == EXTENDED


def test_add_saves_its_options_for_its_dataset_alone(tmp_path):
    root = write_settings(tmp_path, "[datasets.arrivals]\n[datasets.spend]\n")
    for name in EXPECTED:
        options = ("--dataset", name, "--value-column", name.title())
        run_cli("add", "demand", write_measures(root / "export.csv"), *options, "-w", root)
        write_measures(root / f"inbox/demand/{name}.csv", 4)
    result = run_intake(root)
    assert (result.values, result.messages) == (EXTENDED, "")


def test_a_file_that_matches_no_dataset_is_refused_with_each_reason(tmp_path):
    root = write_settings(tmp_path, ARRIVALS + SPEND)
    path = write_measures(root / "export.csv", measures=[("Nights", 5)])
    error = run_cli("add", "demand", path, "-w", root, status=1).err
    assert "datasets.arrivals.read" in error and "datasets.spend.read" in error


def test_a_file_that_lost_one_of_its_measures_is_refused(tmp_path):
    root = write_settings(tmp_path, ARRIVALS + SPEND)
    run_cli("add", "demand", write_measures(root / "export.csv"), "-w", root)
    write_measures(root / "inbox/demand/export.csv", 4, [("Arrivals", 100)])
    result = run_intake(root)
    assert result.values == EXPECTED and "'Spend'" in result.messages


def test_changed_options_and_new_datasets_read_the_stored_files(tmp_path):
    root = write_settings(tmp_path, ARRIVALS.replace('"Arrivals"', '"Spend"'))
    run_cli("add", "demand", write_measures(root / "export.csv"), "-w", root)
    assert run_intake(root).values == {"arrivals": EXPECTED["spend"]}
    write_settings(root, ARRIVALS + SPEND)
    assert run_intake(root).values == EXPECTED
    log = (root / "raw/receipts.jsonl").read_bytes()
    write_settings(root, ARRIVALS + SPEND.replace('"Spend"', '"Spnd"'))
    for _ in range(2):
        result = run_intake(root)
        assert result.values == EXPECTED and "[datasets.spend.read] does not apply" in result.messages
    assert (root / "raw/receipts.jsonl").read_bytes() == log


@pytest.mark.parametrize("table", ["datasets.visits.read", "sources.demand"])
def test_a_saved_column_is_used_and_required(tmp_path, table):
    root = write_settings(tmp_path, f'[datasets.visits]\n[{table}]\nvalue_column = "guests"\n')
    (root / "inbox/demand/a.csv").write_text("market,month,guests,nights\nA,2020-01,5,50\nA,2020-02,6,60\n", "utf-8")
    (root / "inbox/demand/b.csv").write_text("market,month,nights\nA,2020-03,70\n", "utf-8")
    result = run_intake(root)
    assert result.values == {"visits": {"A": [5, 6]}} and "b.csv has no column 'guests'" in result.messages


def test_datasets_with_equal_columns_do_not_share_files(tmp_path):
    table = '[datasets.{}.read]\nvalue_column = "Arrivals"\n'
    root = write_settings(tmp_path, table.format("hotels") + table.format("camping"))
    run_cli("add", "demand", write_measures(root / "hotels.csv"), "-w", root)
    assert list(run_intake(root).values) == ["hotels"]
    assert "which dataset" in run_cli("add", "demand", write_measures(root / "x.csv"), "-w", root, status=1).err


def test_hawaiis_three_files_feed_seven_datasets(tmp_path, data):
    statewide = {"arrivals": "Visitor arrivals", "days": "Visitor days", "spend": "Expenditure"}
    where = {name: f'Indicator = "{label}", Destination = "Statewide"' for name, label in statewide.items()}
    where["islands"] = 'Indicator = "Visitor arrivals", Market = "US Total"'
    where |= {
        "seats": 'Indicator = "Airseat"',
        "occupancy": 'Indicator = "Occupancy"',
        "revpar": 'Indicator = "RevPAR"',
    }
    root = write_settings(tmp_path, "".join(f"[datasets.{n}.read]\nwhere = {{ {w} }}\n" for n, w in where.items()))
    run_cli("add", "demand", *sorted((data / "hawaii").glob("*.csv")), "-w", root)
    result = run_intake(root)
    assert (result.values.keys(), result.messages) == (where.keys(), "")
    assert sum(result.values["arrivals"]["Total"][-16:-4]) == 9_642_990
