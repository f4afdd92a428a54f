"""CPU seconds to read large demand files, beside pandas given the layout.

python -m benchmarks.reading
"""

import io
import time
from datetime import date

import numpy as np
import pandas as pd
import polars as pl

from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.sources.user_series import DEMAND
from tourcast_dagster.tabular.options import ReadOptions


def build_long_table(markets, periods, frequency=Frequency.MONTH):
    return pl.DataFrame(
        {
            "market": np.repeat([f"Market {number}" for number in range(markets)], periods),
            "date": np.tile(frequency.list_periods(date(2000, 1, 1), periods), markets),
            "arrivals": np.random.default_rng(0).integers(0, 10**5, markets * periods),
        }
    )


def generate_files():
    table = build_long_table(4000, 250)
    yield "36 rows", build_long_table(1, 36).write_csv()
    yield "1,000,000 rows, 4,000 markets", table.write_csv()
    yield "1,000,000 rows, 100 markets by day", build_long_table(100, 10_000, Frequency.DAY).write_csv()
    yield "1,000,000 rows, 50,000 markets", build_long_table(50_000, 20).write_csv()
    german = table.with_columns(pl.col("arrivals") / 10, pl.col("date").dt.to_string("%d.%m.%Y"))
    yield "1,000,000 rows, 31.01.2019 and 1234,5", german.write_csv(separator=";", decimal_comma=True)
    yield "4,000 markets by 250 columns of months", table.pivot("date", index="market").write_csv()
    yield (
        "20 months by 50,000 columns of markets",
        build_long_table(50_000, 20).pivot("market", index="date").write_csv(),
    )


def measure_cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def main():
    print("| file | tourcast | pandas.read_csv alone |\n|---|---|---|")
    for name, text in generate_files():
        file, separator = File("demand.csv", text.encode()), ";" if ";" in text[:99] else ","
        tourcast_seconds = measure_cpu_seconds(lambda file=file: DEMAND.parse(file, ReadOptions()))
        pandas_seconds = measure_cpu_seconds(
            lambda file=file, separator=separator: pd.read_csv(io.BytesIO(file.content), sep=separator)
        )
        print(f"| {name} | {tourcast_seconds:.2f} | {pandas_seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
