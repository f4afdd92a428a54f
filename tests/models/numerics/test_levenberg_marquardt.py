import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from tourcast_dagster.models.numerics.levenberg_marquardt import minimize_rss


@given(st.integers(0, 2**16), st.integers(1, 8))
def test_a_bounded_linear_problem_gets_scipys_solution(seed, size):
    rng = np.random.default_rng(seed)
    x, y, bound = rng.normal(size=(30, size)) + rng.normal(size=(30, 1)), 3 * rng.normal(size=30), np.full(size, 0.4)
    point, _ = minimize_rss(lambda b: np.column_stack([x, x @ b - y]), np.zeros(size), -bound, bound, 1e-12)
    assert point == pytest.approx(lsq_linear(x, y, (-bound, bound), method="bvls").x, abs=1e-5)


def test_rosenbrock_converges_and_infeasible_points_are_rejected():
    def linearize(point):
        a, b = point
        return np.array([[-20 * a, 10, 10 * (b - a * a)], [-1, 0, 1 - a if b > -0.5 else np.nan]])

    unbounded = np.full(2, np.inf)
    assert minimize_rss(linearize, np.array([-1.2, 1]), -unbounded, unbounded, 1e-9)[0] == pytest.approx(
        [1, 1], abs=1e-6
    )
    assert minimize_rss(linearize, np.array([0, -1.0]), -unbounded, unbounded, 1e-9)[1] == np.inf
