from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.features.drivers.linking import extend_series, link_series, stitch_windows
from tourcast_dagster.features.drivers.resampling import resample_series

TRUTH = Series(Frequency.WEEK, date(2015, 1, 4), np.exp(np.random.default_rng(1).normal(0, 0.1, 300).cumsum()))


def slice_truth(begin, end, scale=1.0):
    part = TRUTH.slice_periods(begin, end)
    return Series(part.frequency, part.start, part.values * scale)


def test_other_bases_extend_and_fill_the_preferred_series():
    preferred = slice_truth(100, 200, 5)
    preferred.values[40] = np.nan
    (chain,) = link_series([preferred, slice_truth(250, 300, 9), slice_truth(0, 260, 0.3)])
    assert chain.start == TRUTH.start
    assert chain.values == pytest.approx(TRUTH.values * 5)


def test_the_preferred_series_has_priority_and_growth_continues_from_its_last_value():
    first, second = (Series(Frequency.MONTH, date(2020, 1, 1), np.array(v)) for v in ([1.0, 2], [10.0, 40, 60]))
    assert link_series([first, second])[0].values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("join", [link_series, stitch_windows])
def test_series_without_an_overlap_are_not_joined(join):
    assert [len(chain) for chain in join([slice_truth(0, 100), slice_truth(100, 300, 2)])] == [100, 200]


def test_an_overlap_of_zeros_gives_no_scale():
    zero_tail = slice_truth(0, 100)
    zero_tail.values[90:] = 0
    assert len(stitch_windows([zero_tail, slice_truth(90, 300)])) == 2


@given(st.permutations([(0, 110), (100, 210), (200, 300), (40, 60)]), st.lists(st.floats(0.01, 100), min_size=4))
def test_windows_are_rescaled_to_the_newest_in_any_order(spans, scales):
    (run,) = stitch_windows([slice_truth(*span, scale) for span, scale in zip(spans, scales, strict=False)])
    assert run.values == pytest.approx(TRUTH.values * scales[3])


def test_a_rebased_vintage_continues_the_known_one():
    assert extend_series(slice_truth(0, 100), slice_truth(50, 300, 7), overlap=52).values == pytest.approx(TRUTH.values)
    assert len(extend_series(slice_truth(0, 100), slice_truth(100, 300, 7), overlap=52)) == 100


def read_export(path, frequency):
    rows = pl.read_csv(path, skip_lines=2, infer_schema=False)
    values = np.array([0.5 if text == "<1" else float(text) for text in rows[:, 1]])
    return Series(frequency, date.fromisoformat(f"{rows[0, 0]}-01"[:10]), values)


@pytest.mark.parametrize("names", [["20"], ["2011-10", "2015-12", "2020-07"]])
def test_real_windows_match_the_monthly_download(data, names):
    directory = data / "search/trends/windows"
    paths = sorted(path for name in names for path in directory.glob(f"bitcoin_{name}*"))
    (weeks,) = stitch_windows([read_export(path, Frequency.WEEK) for path in paths])
    reference = read_export(next(directory.glob("bitcoin_monthly*")), Frequency.MONTH)
    months = resample_series(weeks, Frequency.MONTH, reference.start)
    count = months.get_index(reference.last) + 1
    assert count > 140
    correlation = np.corrcoef(months.values[:count], reference.get_window(months.start, count))[0, 1]
    assert correlation > 0.995


@pytest.mark.filterwarnings("error")
def test_any_windows_on_googles_scale_can_be_stitched():
    rng, values = np.random.default_rng(0), [0, 1e-300, 1e-18, 0.002, 0.5, 100, np.nan]
    for _ in range(1000):
        starts = [date(2020, month, 1) for month in rng.integers(1, 13, 6)]
        windows = [Series(Frequency.MONTH, start, rng.choice(values, rng.integers(1, 8))) for start in starts]
        assert not any(np.isinf(run.values).any() for run in stitch_windows(windows))
