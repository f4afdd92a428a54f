"""A 100-bag `bayesbag` forecast, computed directly and by 100 PyMC fits, in CPU time. It takes a few minutes.

    python -m benchmarks.bayesbag_speed

The case is the paper's: arrivals in Austria from 2010 to 2018, on world production and the relative price.
"""

import warnings
from dataclasses import replace
from datetime import date
from statistics import median
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.bayesbag_paper import build_europe_archive
from tourcast_dagster import registry
from tourcast_dagster.default_model.baseline import prepare_panel
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.models.interface import Task

MARKET = "Austria"


def main() -> None:
    archive = build_europe_archive()
    panel = build_panel(archive, date(2019, 1, 31))
    horizons = dict.fromkeys(panel.demand, 12)
    drivers = build_market_drivers(panel, archive.dataset, horizons)[MARKET]
    market = replace(prepare_panel(panel, archive.dataset, horizons)[MARKET].cleaned, drivers=drivers.known)

    def time_fit(name: str, **options: object) -> tuple[float, Floats, dict[str, float | str]]:
        model, started = registry.load_model(name), process_time()
        fitted = model.fit(Task((market,), model.options(**options)))[MARKET]
        forecast = fitted.predict(drivers.future)
        return process_time() - started, forecast, dict(fitted.summary.diagnostics)

    # Warm up, to exclude imports and PyMC's first compilation from the timings.
    time_fit("bayesbag"), time_fit("bayesian_adl", sampler="nuts", draws=50)
    direct_seconds = median(time_fit("bayesbag")[0] for _ in range(21))
    sampler_seconds, forecast, diagnostics = time_fit("bayesbag", sampler="nuts")
    # The sampler also fits the real series, for the bags' starting values.
    nuts_seconds = sampler_seconds * 100 / 101
    speedup = nuts_seconds / direct_seconds
    print(f"direct: {1000 * direct_seconds:.1f} ms, bootstrap and diagnostics included")
    print(f"PyMC, 100 fits of 2 chains x 1,000 draws: {nuts_seconds:.0f} s, or {speedup:,.0f} times as long")
    print(f"largest difference between the forecasts: {np.abs(forecast / time_fit('bayesbag')[1] - 1).max():.3%}")
    print(
        "worst of the runs:",
        {name: round(diagnostics[name], 3) for name in ("r_hat", "effective_draws", "divergences")},
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "PyTensor could not link")
    with threadpool_limits(1):
        main()
