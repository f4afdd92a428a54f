"""A last period that is in another unit, cut off, or a real closure."""

import numpy as np
import pytest

from tests.intake import add_demand, write_settings
from tests.workspaces import run_cli, simulate_visits, write_demand


def scale_last_value(market, factor):
    values = simulate_visits(market, 40)
    return np.append(values[:-1], values[-1] * factor)


def test_forecast_refuses_a_last_month_in_thousands_until_it_is_confirmed(tmp_path):
    path = write_demand(tmp_path / "demand.csv", {market: scale_last_value(market, 1e-3) for market in ("Bay", "Cape")})
    message = run_cli("forecast", path, "--model", "naive", status=1).err
    assert "units of 1,000" in message and "--keep-last-period" in message
    assert run_cli("forecast", path, "--model", "naive", "--keep-last-period").rows[0]["period"] == "2017-05-01"


def test_forecast_ends_with_a_warning_if_the_fall_may_be_real(tmp_path):
    path = write_demand(tmp_path / "demand.csv", {"Museum": scale_last_value("Museum", 1e-3).round()})
    assert "CHECK THE LAST PERIOD" in run_cli("forecast", path, "--model", "naive").err.splitlines()[-1]


@pytest.mark.parametrize(("options", "period_count"), [((), 39), (("--keep-last-period",), 40)])
def test_a_closure_to_zero_is_kept_once_it_is_confirmed(tmp_path, options, period_count):
    series = {market: scale_last_value(market, 0) for market in ("Bay", "Cape")}
    result = add_demand(write_settings(tmp_path), series, *options)
    assert (result.messages, len(result.values["visits"]["Bay"])) == ("", period_count)
    assert "keep_last_period" not in (tmp_path / "tourcast.toml").read_text("utf-8")
