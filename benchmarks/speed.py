"""Time and peak memory of every model and every interface, on small and large inputs.

Run it on an idle machine: its figures are wall-clock seconds. Name parts to run only those. `peers` is
`benchmarks.competition`, which times R and statsforecast in the same run.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np
import polars as pl
import psutil

from benchmarks import DATA
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.registry import MODELS

TOURCAST = (sys.executable, "-m", "tourcast_dagster")
NTTO_PATH = DATA / "us" / "ntto_i94_cor_monthly_2026-06.xlsx"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # The peak of the resident memory of the process and all its workers.
    megabytes: float


Rows = Iterator[tuple[str, Measurement]]


def measure_command(*command: object, **environment: str) -> Measurement:
    started, peak_bytes = perf_counter(), 0
    with TemporaryDirectory() as directory, Path(directory, "log").open("w+b") as log:
        with psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    processes = (process, *process.children(recursive=True))
                    peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
                sleep(min(0.02 + (perf_counter() - started) / 50, 0.2))
        if process.returncode:
            log.seek(0)
            sys.exit(log.read()[-2000:].decode(errors="replace"))
    return Measurement(perf_counter() - started, peak_bytes / 1e6)


def measure_tourcast(*arguments: object, **environment: str) -> Measurement:
    return measure_command(*TOURCAST, *arguments, TOURCAST_OFFLINE="1", **environment)


def write_simulated_demand(path: Path, market_count: int, month_count: int = 180) -> Path:
    """Write seasonal markets of varied size with a shared disruption. A shorter series is a prefix of a longer one."""
    month, rng = np.arange(400), np.random.default_rng(0)
    phase, amplitude, level = rng.uniform((0, 0.1, 5), (12, 0.6, 12), (market_count, 3)).T[..., None]
    noise = rng.normal(0, 0.03, (market_count, 400)) + rng.normal(0, 0.01, (market_count, 400)).cumsum(axis=1)
    disruption = np.where(month >= 122, -3 * np.exp(-np.maximum(month - 130, 0) / 8), 0)
    log_values = level + amplitude * np.sin((month + phase) * np.pi / 6) + noise + disruption
    values = np.exp(log_values)[:, :month_count].round()
    names = np.repeat([f"Market {index}" for index in range(market_count)], month_count)
    periods = np.tile(Frequency.MONTH.list_periods(date(2010, 1, 1), month_count), market_count)
    pl.DataFrame({"market": names, "month": periods, "visitors": values.ravel()}).write_csv(path)
    return path


def create_workspace(directory: Path, preset: str, *edits: tuple[str, str]) -> Path:
    measure_tourcast("init", directory, "--preset", preset)
    text = (directory / "tourcast.toml").read_text("utf-8")
    for pattern, replacement in edits:
        text = re.sub(pattern, replacement, text, count=1, flags=re.DOTALL | re.MULTILINE)
    (directory / "tourcast.toml").write_text(text, "utf-8")
    return directory


ONLY_DEFAULT = (r"^models = \[.*?\]", "models = []")


def measure_commands(directory: Path) -> Rows:
    europe = DATA / "panels" / "europe.csv"
    yield "`tourcast --help`", measure_tourcast("--help")
    environment = {"NUMBA_CACHE_DIR": str(directory / "numba")}
    yield "`forecast`, 10 markets, the very first call", measure_tourcast("forecast", europe, **environment)
    yield "`forecast`, 10 markets", measure_tourcast("forecast", europe, **environment)
    report = directory / "report.html"
    yield "the same, to an HTML report", measure_tourcast("forecast", europe, "--output", report, **environment)
    program = "import polars, sys, tourcast_dagster; tourcast_dagster.forecast(polars.read_csv(sys.argv[1]))"
    yield "the same, from Python", measure_command(sys.executable, "-c", program, europe, **environment)
    yield "`backtest`, 10 markets, 24 origins", measure_tourcast("backtest", europe, **environment)
    yield "the demo's first run", measure_tourcast("run", "-w", create_workspace(directory / "demo", "demo"))


def measure_monthly_runs(directory: Path) -> Rows:
    """Run on the real workbook as of the day before its last month's publication, and then on all of it."""
    root = create_workspace(directory / "us", "us-inbound")
    measure_tourcast("add", "ntto_inbound", NTTO_PATH, "-w", root)
    measure_tourcast("add", "worldbank", *(DATA / "macro/gem/2025-09").glob("*.xlsx"), "-w", root)
    measure_tourcast("add", "emv", DATA / "us/fred_INFECTDISEMVTRACKD_2026-06.csv", "-w", root)
    yield "`us-inbound` with drivers, first run", measure_tourcast("run", "--as-of", "2026-06-01", "-w", root)
    yield "the next month", measure_tourcast("run", "-w", root)
    yield "a run with nothing new", measure_tourcast("run", "-w", root)
    yield "`sql`", measure_tourcast("sql", "FROM outlook", "-w", root)
    yield "`status`", measure_tourcast("status", "-w", root)


def measure_models(directory: Path) -> Rows:
    """Measure one forecast of the demo's five markets, with its drivers."""
    from tourcast_dagster.demo.world import build_demo_files

    files = build_demo_files()
    demand, drivers = directory / "demand.csv", directory / "drivers.csv"
    demand.write_bytes([file for file in files if "arrivals" in file.name][-1].content)
    parts = [pl.read_csv(file.content, infer_schema=False) for file in files if file.source == "drivers"]
    pl.concat(parts).unique(["market", "driver", "period"], keep="last", maintain_order=True).write_csv(drivers)
    settings = ("--set", "country=Demo Isles", "--set", 'competitors=["Rivalia"]')
    for name in (DEFAULT_MODEL, *MODELS):
        command = ("forecast", demand, "--drivers", drivers, "--model", name, *settings)
        measurements = [measure_tourcast(*command) for _ in range(2)]
        yield f"`{name}`", min(measurements, key=lambda measurement: measurement.seconds)


def measure_all_countries(directory: Path) -> Rows:
    all_markets = ((r"^markets = \[.*?\]\n", ""), (r"^\[datasets\.\w+\.groups\].*", ""), ONLY_DEFAULT)
    for preset, source, file, name in (
        ("us-inbound", "ntto_inbound", NTTO_PATH, "every NTTO country"),
        ("europe", "eurostat", DATA / "macro/eurostat/estat_tour_occ_arm_2026-05.tsv", "every Eurostat country"),
    ):
        root = create_workspace(directory / preset, preset, *all_markets)
        measure_tourcast("add", source, file, "-w", root)
        yield f"`run`, {name}, 24 backtests", measure_tourcast("run", "-w", root)


def measure_scaling(directory: Path) -> Rows:
    for market_count in (200, 2_000, 20_000):
        file = write_simulated_demand(directory / f"{market_count}.csv", market_count)
        root = create_workspace(
            directory / str(market_count), "custom", (ONLY_DEFAULT[0], "models = []\nbacktests = 1")
        )
        yield f"`add`, {market_count:,} markets", measure_tourcast("add", "demand", file, "-w", root)
        yield f"`run`, {market_count:,} markets, 1 backtest", measure_tourcast("run", "-w", root)


def measure_workers(directory: Path) -> Rows:
    file = write_simulated_demand(directory / "large.csv", 300)
    for count in (1, 2):
        yield f"`backtest`, 300 markets, {count} worker(s)", measure_tourcast("backtest", file, "--workers", count)


def measure_releases(directory: Path) -> Rows:
    """Publish ten years of monthly releases. The untimed runs share this process, to avoid repeated imports."""
    from tourcast_dagster.defs.graph import execute_job
    from tourcast_dagster.pipeline.context import Reporter, RunOptions
    from tourcast_dagster.pipeline.run import open_run
    from tourcast_dagster.store.workspace import Workspace

    root = create_workspace(directory / "years", "custom", ONLY_DEFAULT)
    for index in range(1, 122):
        write_simulated_demand(root / "inbox/demand/visitors.csv", 5, 150 + index)
        if index in (3, 121):
            yield f"`run` after {index - 1} releases, 5 markets", measure_tourcast("run", "-w", root)
        else:
            with open_run(Workspace(root), RunOptions(offline=True), Reporter()) as run:
                execute_job(run)
    sizes = {part.name: sum(path.stat().st_size for path in (part, *part.rglob("*"))) for part in root.iterdir()}
    print("Disk:", ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in sorted(sizes.items()) if size > 5e5))


PARTS: dict[str, Callable[[Path], Rows]] = {
    "commands": measure_commands,
    "months": measure_monthly_runs,
    "models": measure_models,
    "everything": measure_all_countries,
    "scale": measure_scaling,
    "workers": measure_workers,
    "releases": measure_releases,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*PARTS, "peers"], help=f"of: {', '.join(PARTS)}, peers")
    for name in parser.parse_args().parts:
        if name == "peers":
            subprocess.run([sys.executable, "-m", "benchmarks.competition"], check=True)
            continue
        print(f"\n| {name} | seconds | peak MB |\n|---|---|---|")
        with TemporaryDirectory() as directory:
            for label, measurement in PARTS[name](Path(directory)):
                print(f"| {label} | {measurement.seconds:.1f} | {measurement.megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
