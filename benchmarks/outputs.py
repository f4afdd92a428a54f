"""CPU time and size of the report and the workbook, as a release's markets are replicated up to 20,000.

python -m benchmarks.outputs WORKSPACE/published/current
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import polars as pl

from tourcast_dagster.publish.report.page import write_report
from tourcast_dagster.publish.report.workbook import write_workbook
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import read_parquet

MARKET_COUNTS = (200, 2_000, 20_000)


def replicate_markets(tables: dict[str, pl.DataFrame], market_count: int) -> dict[str, pl.DataFrame]:
    markets = tables["markets"]["market"].to_list()
    names = pl.DataFrame(
        [(markets[index % len(markets)], f"Market {index}") for index in range(market_count)],
        schema=["market", "copy"],
        orient="row",
    )

    def replicate_rows(rows: pl.DataFrame) -> pl.DataFrame:
        # Copies of every model's rows would take gigabytes, and the outputs read only these two models'.
        if {"model", "horizon"} <= set(rows.columns):
            rows = rows.filter(pl.col("model").is_in(["tourcast", "snaive"]))
        renamed = rows.join(names, on="market").with_columns(market="copy").drop("copy")
        return pl.concat([rows.join(names, on="market", how="anti"), renamed])

    return {name: replicate_rows(rows) if "market" in rows else rows for name, rows in tables.items()}


def measure_outputs(tables: dict[str, pl.DataFrame]) -> None:
    cells = [f"{len(tables['markets']):,}"]
    with TemporaryDirectory() as directory:
        for write in (write_report, write_workbook):
            path, started = Path(directory) / write.__name__, process_time()
            write(tables, path)
            cells += [f"{process_time() - started:.1f} s", f"{path.stat().st_size / 1e6:.1f} MB"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    tables = {name: read_parquet(Path(sys.argv[1]) / f"{name}.parquet") for name in load_table_definitions()}
    print("| markets | report | size | workbook | size |\n|--:|--:|--:|--:|--:|")
    measure_outputs(tables)
    for market_count in MARKET_COUNTS:
        measure_outputs(replicate_markets(tables, market_count))


if __name__ == "__main__":
    main()
