from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain import checksums
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting import fit_keys
from tourcast_dagster.forecasting.fit_keys import compute_fit_key

PANEL = Panel(date(2020, 1, 1), Frequency.MONTH, {"A": Series(Frequency.MONTH, date(2019, 1, 1), np.arange(12.0))})
# One value that differs from the default for each excluded setting.
NON_FIT_VALUES = {
    "models": ["ets"],
    "horizon": 3,
    "backtests": 1,
    "ex_post": True,
    "driver_roles": {"seats": "capacity"},
    "levels": ["state"],
    "fiscal_year_start": 4,
    "baseline_year": 2019,
    "groups": {"All": ["A"]},
    "windows": {"w": {"first": date(2019, 1, 1), "last": date(2019, 6, 1)}},
    "scenarios": {"s": {"change": "demand", "percent": 1, "first": date(2020, 1, 1)}},
    "label": "Visitor spending",
    "unit": "$",
    "scale": 1e6,
    "weight_dataset": "rooms",
    "read": {"value_column": "Nights"},
}


def test_an_inferred_measure_changes_the_key_under_equal_settings():
    measures = (Measure(), Measure("mean"), Measure("mean", upper_bound=100), Measure("mean", upper_bound=1))
    assert len({compute_fit_key(replace(PANEL, measure=measure), Dataset()) for measure in measures}) == 4


def write_tree(root, changed_path):
    """Write a miniature package in which only `changed_path` differs."""
    for name in (
        "models/ets/deep/kernel.py",
        "publish/report/page.py",
        "publish/report/templates/a.css",
        "sql/m/a.sql",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("changed" if name == changed_path else "original", encoding="utf-8")
    return root


@pytest.mark.parametrize(
    ("changed_path", "refits", "republishes"),
    [
        ("models/ets/deep/kernel.py", True, True),
        ("publish/report/page.py", False, True),
        ("publish/report/templates/a.css", False, True),
        ("sql/m/a.sql", False, True),
        (None, False, False),
    ],
)
def test_code_is_hashed_at_any_depth(tmp_path, monkeypatch, changed_path, refits, republishes):
    def compute_hashes(root):
        # As in a checkout, `sql` lies outside the package's directory.
        sql_directory = (root / "sql").rename(tmp_path / f"{root.name}_sql")
        monkeypatch.setattr(fit_keys, "PACKAGE_DIRECTORY", root)
        monkeypatch.setattr(checksums, "PACKAGE_DIRECTORY", root)
        monkeypatch.setattr(checksums, "files", {"tourcast_dagster.sql": sql_directory}.get)
        return np.array([compute_fit_key(PANEL, Dataset()), checksums.hash_package.__wrapped__()])

    before = compute_hashes(write_tree(tmp_path / "before", None))
    after = compute_hashes(write_tree(tmp_path / "after", changed_path))
    assert list(before != after) == [refits, republishes]


def test_a_new_setting_changes_the_key():
    class ExtendedDataset(Dataset):
        damping: float = 1.0

    assert compute_fit_key(PANEL, ExtendedDataset(damping=0.5)) != compute_fit_key(PANEL, ExtendedDataset())


def test_output_settings_do_not_change_the_key():
    assert NON_FIT_VALUES.keys() == fit_keys.NON_FIT_SETTINGS
    changed, default = (compute_fit_key(PANEL, Dataset(**values), uses_drivers=True) for values in (NON_FIT_VALUES, {}))
    assert changed == default


@pytest.mark.parametrize("uses_drivers", [False, True])
def test_driver_settings_change_only_the_key_of_driver_models(uses_drivers):
    keys = {compute_fit_key(PANEL, Dataset(screening=name), uses_drivers=uses_drivers) for name in ("bma", "lasso")}
    assert len(keys) == 1 + uses_drivers
