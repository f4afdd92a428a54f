import numpy as np
import pytest
from statsmodels.stats.diagnostic import acorr_ljungbox, het_arch
from statsmodels.stats.stattools import jarque_bera
from statsmodels.tsa.ardl import UECM
from statsmodels.tsa.stattools import adfuller

from tests.models.regression.test_bootstrap import SERIES
from tests.models.simulated_demand import build_simulation, simulate_market
from tourcast_dagster.models.interface import Role
from tourcast_dagster.models.regression.design import Design, build_terms
from tourcast_dagster.models.regression.diagnostics import (
    run_adf_test,
    run_bounds_test,
    run_ocsb_test,
    run_residual_tests,
)
from tourcast_dagster.models.regression.estimation import fit_regression
from tourcast_dagster.models.regression.least_squares import estimate_ols

MARKET = simulate_market(noise=0.05).market
FIT = fit_regression(
    MARKET, Design((1, 2), build_terms(MARKET, [Role.OWN_PRICE], (0, 1, 2)), seasonal=False), estimate_ols
)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("values", [np.log(SERIES), np.log(MARKET.demand.values), np.diff(SERIES)])
def test_adf_agrees_with_statsmodels(values):
    assert list(run_adf_test(values).values()) == pytest.approx(list(adfuller(values)[:2]))


def test_ocsb_agrees_with_r():
    # forecast::ocsb.test(log(SERIES), lag.method = "fixed", maxlag = 3)
    assert list(run_ocsb_test(np.log(SERIES), 12).values()) == pytest.approx([-2.918443285, -1.802962791])


def test_the_bounds_statistics_agree_with_statsmodels_and_the_bounds_with_pesaran():
    reference = UECM(np.log(MARKET.demand.values), 2, np.log(MARKET.drivers[2].series.values)[:, None], 2).fit()
    actual = run_bounds_test(FIT.equations[0])
    assert actual["bounds_f"] == pytest.approx(reference.bounds_test(case=3)[0])
    assert actual["bounds_t"] == pytest.approx(reference.tvalues[1])
    assert (actual["bounds_lower_5"], actual["bounds_upper_5"]) == pytest.approx((4.94, 5.73), abs=0.03)


def test_a_true_relation_is_cointegrated_and_two_random_walks_are_not():
    assert simulate_market().fit("adl").summary.diagnostics["cointegration"] == "yes"
    demand, other = np.exp(np.random.default_rng(0).normal(0, 0.02, (2, 200)).cumsum(axis=1))
    assert build_simulation(demand, {"x": (Role.USER, other)}).fit("adl").summary.diagnostics["cointegration"] == "no"


def test_a_significant_f_without_error_correction_is_not_cointegration():
    # The driver's level determines the growth of demand, which has a unit root.
    rng = np.random.default_rng(0)
    driver = rng.normal(0, 0.05, 200)
    demand = np.exp((0.5 * driver + rng.normal(0, 0.01, 200)).cumsum())
    tests = build_simulation(demand, {"x": (Role.USER, np.exp(driver))}).fit("adl").summary.diagnostics
    assert tests["bounds_f"] > tests["bounds_upper_5"]
    assert (tests["bounds_t_lower_5"], tests["bounds_t_upper_5"], tests["cointegration"]) == (-2.86, -3.22, "no")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_residual_tests_agree_with_statsmodels():
    actual, residuals = run_residual_tests(FIT), FIT.equations[0].residuals
    assert np.log(actual["ljung_box_p"]) == pytest.approx(np.log(acorr_ljungbox(residuals, [12])["lb_pvalue"].item()))
    assert actual["jarque_bera_p"] == pytest.approx(jarque_bera(residuals)[1])
    assert actual["arch_p"] == pytest.approx(het_arch(residuals, nlags=1)[1])


@pytest.mark.parametrize("values", [np.ones(100), np.arange(5.0), np.full(40, np.nan), np.arange(100.0)])
def test_degenerate_series_return_no_statistics(values):
    assert run_adf_test(values) == run_ocsb_test(values, 12) == {}
