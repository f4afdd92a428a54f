"""Fuzz the readers of users' files with mutated tables: each must parse or raise TourcastError.

python -m benchmarks.fuzz_tables [INPUTS] [SEED]
"""

import csv
import io
import random
import sys
import tempfile
import traceback
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import xlsxwriter

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import SERIES_KEY
from tourcast_dagster.registry import load_source

MONTHS = [date(2019 + index // 12, index % 12 + 1, 1) for index in range(15)]
MONTH_NAMES = [f"{day:%b}" for day in MONTHS[:12]]
CELLS = [
    *(
        "",
        "",
        "",
        "Total",
        "Japan",
        "NA",
        ":",
        "-",
        "Jan",
        "Q1",
        "M3",
        "W53",
        "2019",
        "2019/20",
        "FY2020",
        "20190",
        "0",
    ),
    *("1", "12", "201901", "43466", "2019-01", "01/02/2019", "31/12/19", "2019-Q4", "2019-W05", "Jan-19", "9999-12-31"),
    *("2019-01-31T23:00:00Z", "1,234", "1.234", "1.234,5", "-5", "(7)", "12 e", "5%", "1e999", "nan", "٣", "²", "日本"),
    *("Year", "Month", "Week", "Day", "Date", "market", "driver", "value", "nights", "indicator", "% change", "id"),
    *("to", "from", "kind", "percent", "target", "quarter", "=1+1", '"', "a\nb", "\x00", "{}", "x" * 500),
]
OPTIONS = [
    *({"date_order": "dmy"}, {"decimal": "comma"}, {"sheet": "Data"}, {"encoding": "cp1250"}, {"encoding": "hex"}),
    *(
        {"duplicates": "sum"},
        {"duplicates": "last"},
        {"frequency": "week"},
        {"frequency": "quarter"},
        {"market": "Fiji"},
    ),
    *(
        {option: name}
        for option in ("date_column", "market_column", "value_column")
        for name in ("A", "B", "C", "value")
    ),
]


def build_samples(rng):
    def draw_values(count):
        return [rng.randrange(10**5) for _ in range(count)]

    markets = ("Japan", "China", "Total")
    series = [
        [["market", "date", "value"], *([market, day, *draw_values(1)] for market in markets for day in MONTHS)],
        [
            ["Year", "Month", "market", "a", "b"],
            *([d.year, d.month, m, *draw_values(2)] for m in markets for d in MONTHS),
        ],
        [
            ["m", "driver", "t", "value"],
            *([m, x, d, *draw_values(1)] for m in ("Japan", "") for x in "ab" for d in MONTHS[:4]),
        ],
        [["Title"], [], ["Month", *markets], *([f"{day:%b %Y}", *draw_values(3)] for day in MONTHS)],
        [["Region", "Country", *MONTHS], *(["Asia", market, *draw_values(15)] for market in markets)],
        [["", 2019, *[""] * 11, 2020], ["", *MONTH_NAMES, "Jan"], *([market, *draw_values(13)] for market in markets)],
        [["Year", *MONTH_NAMES, "Total"], *([year, *draw_values(13)] for year in (2019, 2020, 2021))],
        [
            row
            for m in markets
            for row in [[m], ["", 2019, 2020], *([name, *draw_values(2)] for name in MONTH_NAMES[:4])]
        ],
        [["date", "n"], *([f"{MONTHS[0] + timedelta(7 * week):%d/%m/%Y}", *draw_values(1)] for week in range(9))],
    ]
    span = ["Japan", "2026-03", "31/05/2026"]
    return {
        "demand": series,
        "drivers": series,
        "events": [[["market", "from", "to", "kind", "known on"], *[[*span, "temporary", MONTHS[0]]] * 3]],
        "adjustments": [
            [["market", "from", "to", "percent", "value", "reason"], [*span, -5, "", "x"], [*span, "", 9, ""]]
        ],
        "targets": [
            [["market", "year", "quarter", "target"], ["Japan", 2026, "", 5], ["", 2026, 3, 7]],
            [["market", 2026, "2027-Q1"], *([market, *draw_values(2)] for market in markets)],
        ],
    }


def mutate_rows(rows, rng):
    width = max(map(len, rows))
    rows = [[*row, *[""] * (width - len(row))] for row in rows]
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        row, column = rng.randrange(len(rows)) // rng.choice((1, 1, 50)), rng.randrange(len(rows[0]))
        match rng.randrange(10):
            case 0:
                rows = [list(line) for line in zip(*rows, strict=True)]
            case 1:
                rows.insert(rng.randrange(len(rows) + 1), list(rows[row]))
            case 2:
                rows.insert(row, [rng.choice(CELLS) if rng.random() < 0.4 else "" for _ in rows[0]])
            case 3:
                rows = rng.choice((rows[:row], rows[row:], rows[:row] + rows[row + 1 :])) or rows
            case 4:
                rows = [[*line[:column], *line[column + 1 :]] or line for line in rows]
            case 5:
                pool = rng.sample(CELLS, 2)
                rows = [[*line[:column], rng.choice((*pool, line[column])), *line[column:]] for line in rows]
            case _:
                rows[row][column] = rng.choice(CELLS)
    return rows


def serialize_rows(rows, rng):
    content, format_draw = io.BytesIO(), rng.random()
    if format_draw < 0.12:
        with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
            for name in rng.sample(("Data", "2020", "Notes"), rng.choice((1, 1, 2))):
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows if name == "Data" else mutate_rows(rows, rng)):
                    sheet.write_row(number, 0, row)
    elif format_draw < 0.17:
        pl.DataFrame({str(column[0]): list(map(str, column[1:])) for column in zip(*rows, strict=True)}).write_parquet(
            content
        )
    else:
        csv.writer(text := io.StringIO(), delimiter=rng.choice(",,;\t")).writerows(rows)
        content.write(text.getvalue().encode(rng.choice(("utf-8", "utf-8", "utf-16", "cp1252", "gb18030")), "replace"))
    data = content.getvalue()
    if rng.random() < 0.15:
        index = rng.randrange(len(data))
        data = rng.choice((data[:index], data[:index] + rng.randbytes(3) + data[index + rng.randrange(5) :]))
    return data


def check_invariants(name, rows):
    if name in ("demand", "drivers"):
        assert len(rows) and not rows.select(*SERIES_KEY, "period").is_duplicated().any()
        assert not rows.drop("value", "flag").null_count().sum_horizontal().item()
        assert rows["value"].is_finite().all() and (rows["variable"] != "").all()
    if name == "demand":
        assert rows["frequency"].n_unique() == 1 and rows["value"].min() >= 0 and (rows["market"] != "").all()
        assert "market" in rows["kind"]


def main(inputs=5000, seed=0):
    rng, outcomes, failures = random.Random(seed), Counter(), {}
    tables = build_samples(rng)
    for _ in range(inputs):
        name = rng.choice(("demand", "demand", "demand", "drivers", "drivers", "events", "adjustments", "targets"))
        source, data = load_source(name), serialize_rows(mutate_rows(rng.choice(tables[name]), rng), rng)
        options = {key: value for _ in range(rng.choice((0, 0, 1, 2))) for key, value in rng.choice(OPTIONS).items()}
        options = {key: value for key, value in options.items() if key in source.options.model_fields}
        try:
            check_invariants(name, source.parse(File("table", data), source.options(**options)).rows)
            outcomes["parsed"] += 1
        except TourcastError:
            outcomes["refused"] += 1
        except (Exception, pl.exceptions.PanicException) as error:
            outcomes["faults"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            frame = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
            failures.setdefault(f"{Path(frame.filename).name}:{frame.lineno}", (repr(error)[:150], name, options, data))
    output_directory = Path(tempfile.mkdtemp(prefix="fuzz-tables-")) if failures else None
    for number, (location, (error, name, options, data)) in enumerate(failures.items()):
        (output_directory / str(number)).write_bytes(data)
        print(f"{location}: {error}\n    {name} {options} {output_directory / str(number)}")
    print(
        f"{inputs:,} inputs: {outcomes['parsed']:,} parsed, {outcomes['refused']:,} refused, {outcomes['faults']} bad"
    )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
