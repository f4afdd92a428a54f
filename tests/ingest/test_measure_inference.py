"""Files of rates, as users save them, through the `forecast` command."""

import numpy as np
import polars as pl
import pytest
from openpyxl import load_workbook

from tests.workspaces import run_cli
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.sources.user_series import DEMAND

MONTHS = [f"{year}-{month:02d}" for year in (2021, 2022, 2023) for month in range(1, 13)]
NOISE = np.random.default_rng(0).normal(0, 2, (2, 36))
CITY, COAST = (80 + NOISE[0]).round(1), (45 + NOISE[1]).round(1)
STATE = (0.8 * CITY + 0.2 * COAST).round(1)


def build_wide(**series):
    return pl.DataFrame({"month": MONTHS, **series})


def build_long(heading, suffix="", factor=1, **series):
    rows = build_wide(**(series or {"City": CITY, "Coast": COAST})).unpivot(index="month", variable_name="hotel")
    return rows.select("hotel", "month", ((pl.col("value") * factor).cast(pl.String) + suffix).alias(heading))


def infer_from_frame(frame, **settings):
    return infer_from_file(File("file.csv", frame.write_csv().encode()), **settings)


def infer_from_file(file, **settings):
    rows = DEMAND.parse(file, DEMAND.options()).rows
    demand = build_snapshot_histories("demand", rows, rows["period"].max())
    measure = build_archive("demand", Dataset(**settings), demand).dataset.build_measure()
    return measure.aggregation, measure.unit, measure.upper_bound


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (build_long("value", "%"), ("mean", "%", 100)),
        (build_long("Occupancy"), ("mean", "%", 100)),
        (build_long("occupancy_rate", factor=0.01), ("mean", "%", 1)),
        (build_long("value").with_columns(Units=pl.lit("percent")), ("mean", "%", 100)),
        (build_long("ADR"), ("mean", None, None)),
        (build_wide(Statewide=STATE, City=CITY, Coast=COAST), ("mean", None, None)),
        (build_long("visitors"), ("sum", None, None)),
        (build_long("value").rename({"hotel": "price"}), ("sum", None, None)),
        (build_long("nights", **{"Corporate rate": CITY, "Rack rate": COAST}), ("sum", None, None)),
        (build_wide(Total=CITY + COAST, City=CITY, Coast=COAST), ("sum", None, None)),
        (build_wide(**{"Corporate rate": CITY, "Leisure": COAST}), ("sum", None, None)),
    ],
)
def test_the_measure_is_inferred_from_the_file(frame, expected):
    assert infer_from_frame(frame) == expected


def test_excels_percent_format_implies_a_percentage(tmp_path):
    frame = build_wide(City=CITY / 100, Coast=COAST / 100)
    frame.write_excel(tmp_path / "file.xlsx", column_formats={("City", "Coast"): "0.0%"})
    assert infer_from_file(File("file.xlsx", (tmp_path / "file.xlsx").read_bytes())) == ("mean", "%", 1)


@pytest.mark.parametrize(
    ("frame", "settings", "message", "answer"),
    [
        (build_long("occupancy", factor=100), {}, "values reach", {"aggregate": "sum"}),
        (build_long("rate", Total=CITY + COAST, City=CITY, Coast=COAST), {}, "is a sum", {"aggregate": "sum"}),
        (
            build_wide(Aloha=STATE, City=CITY, Coast=COAST),
            {"aggregate": "mean"},
            'total_market = "Aloha"',
            {"aggregate": "mean", "total_market": "Aloha"},
        ),
    ],
)
def test_conflicting_evidence_is_a_question_that_a_setting_answers(frame, settings, message, answer):
    with pytest.raises(TourcastError, match=message):
        infer_from_frame(frame, **settings)
    assert infer_from_frame(frame, **answer)[0] == answer["aggregate"]


def test_forecast_reports_the_inference_and_publishes_the_files_own_average(tmp_path):
    build_wide(Statewide=STATE, City=CITY, Coast=COAST).write_csv(tmp_path / "file.csv")
    result = run_cli("forecast", tmp_path / "file.csv", "--model", "naive", "-o", tmp_path / "out.xlsx")
    assert "averaged, never summed, because 'Statewide' lies among the other series" in result.err
    header, *rows = load_workbook(tmp_path / "out.xlsx")["group_forecasts"].values
    assert [row[header.index("forecast")] for row in rows] == pytest.approx([STATE[-1]] * len(rows))
