"""Cache keys of fits: a hash of the code, the settings and the rounded input values."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.checksums import PACKAGE_DIRECTORY, hash_files, hash_values
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Series

# Exclusion lists, so that a new package or setting invalidates fits by default.
# These packages are above `forecasting` in the import order, so no fit runs their code.
DOWNSTREAM_PACKAGES = frozenset(
    {"cli", "defs", "pipeline", "publish", "demo", "postprocessing", "evaluation", "research"}
)
# These settings affect only the output, or affect a fit only through inputs that are hashed themselves.
NON_FIT_SETTINGS = frozenset(
    {
        "models",
        "horizon",
        "backtests",
        "ex_post",
        "driver_roles",
        "fiscal_year_start",
        "baseline_year",
        "groups",
        "levels",
        "windows",
        "scenarios",
        "label",
        "unit",
        "scale",
        "weight_dataset",
        "read",
    }
)
# These settings affect only the models that use drivers.
DRIVER_SETTINGS = frozenset({"competitors", "drivers", "queries", "screening"})
# The last 12 of a float's 52 mantissa bits are below any publisher's precision, and sums differ in them between runs.
_NOISE_BITS = np.uint64(12)


def compute_fit_key(panel: Panel, dataset: Dataset, *, uses_drivers: bool = False) -> str:
    """`panel.as_of` is not hashed: the same data on a later date gives the same fits."""
    excluded = NON_FIT_SETTINGS if uses_drivers else NON_FIT_SETTINGS | DRIVER_SETTINGS
    return hash_values(
        hash_fit_code(PACKAGE_DIRECTORY),
        dataset.model_dump_json(exclude=set(excluded)),
        _hash_series(panel.demand.items()),
        panel.events,
        (panel.measure.aggregation, panel.measure.upper_bound),
        uses_drivers and hash_drivers(panel),
    )


@cache
def hash_fit_code(directory: Path) -> str:
    paths = directory.rglob("*.py")
    return hash_files(path for path in paths if path.relative_to(directory).parts[0] not in DOWNSTREAM_PACKAGES)


def hash_drivers(panel: Panel) -> str:
    return _hash_series((key, series) for key, windows in panel.drivers.items() for series in windows)


def _hash_series(named_series: Iterable[tuple[object, Series]]) -> str:
    digest = sha256()
    for name, series in named_series:
        digest.update(f"{name!r}{series.frequency}{series.start}{len(series)}".encode())
        bits = np.nan_to_num(series.values, nan=np.inf).view(np.uint64)
        digest.update(((bits + (np.uint64(1) << _NOISE_BITS - np.uint64(1))) >> _NOISE_BITS).tobytes())
    return digest.hexdigest()
