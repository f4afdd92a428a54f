"""Random hierarchies give their true total or a question, and never another total."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pytest

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.observations import SeriesLayout
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.structure import infer_structure
from tourcast_dagster.ingest.vintages import Vintage

START, AS_OF = date(2015, 1, 1), date(2030, 1, 1)


@dataclass(frozen=True)
class RandomTable:
    series: dict
    total: np.ndarray


def simulate_market(random, period_count):
    """Return a market with the season that all share, and sometimes a late start or an early end."""
    periods = np.arange(period_count)
    pattern = (1 + 0.3 * np.sin(periods * np.pi / 6)) * np.exp(random.normal(0, 0.002) * periods)
    values = random.lognormal(8.5, 1.0) * pattern * random.lognormal(0, 0.05, period_count)
    if (draw := random.random()) < 0.1:
        values[: random.integers(3, period_count - 14)] = np.nan
    elif draw < 0.15:
        values[random.integers(10, period_count - 14) :] = np.nan
    return values


def simulate_subtree(random, period_count, depth, missing_rate, sums_first, is_root=False):
    """Return a node's true values, and the rows of its subtree in file order."""
    if depth == 0 or (not is_root and random.random() < 0.3):
        values = simulate_market(random, period_count)
        return values, [] if random.random() < missing_rate else [values]
    children = [
        simulate_subtree(random, period_count, depth - 1, missing_rate, sums_first)
        for _ in range(random.integers(2, 6))
    ]
    values = np.nansum([child for child, _ in children], axis=0)
    rows = [row for _, child_rows in children for row in child_rows]
    return values, rows if is_root else [values, *rows] if sums_first else [*rows, values]


def simulate_table(seed, total_name, missing_rate=0.0):
    """Return a table with meaningless names, rounding and gaps. `total_name=None` omits the total."""
    random = np.random.default_rng(seed)
    period_count, sums_first = random.choice([36, 60, 120]), random.random() < 0.5
    total, rows = simulate_subtree(random, period_count, random.integers(1, 4), missing_rate, sums_first, True)
    step, series = random.choice([1, 1, 10, 100]), {}
    for values in rows:
        rounded = np.round(values / step) * step
        if random.random() < 0.1:
            rounded[random.integers(1, period_count - 12, 2)] = np.nan
        series[f"s{random.integers(10**9)}"] = rounded
    if total_name:
        row = {total_name: np.round(total / step) * step}
        series = row | series if sums_first else series | row
    names = random.permutation(list(series)).tolist() if random.random() < 0.5 else series
    return RandomTable({name: series[name] for name in names}, total)


def build_table_archive(series):
    def build_history(position, values):
        window = Series(Frequency.MONTH, START, values).slice_periods()
        return (Vintage(AS_OF, (window,), layout=SeriesLayout(position)),)

    histories = {name: build_history(position, values) for position, (name, values) in enumerate(series.items())}
    return Archive.from_markets(Dataset(), histories)


def classify_outcome(table):
    """Compare the markets' sum over the last year, not the table's own total, with the true total."""
    archive = build_table_archive(table.series)
    if infer_structure(archive, AS_OF).question:
        return "question"
    first = Frequency.MONTH.shift_period(START, len(table.total) - 12)
    actual = np.nansum([series.get_window(first, 12) for series in build_panel(archive, AS_OF).demand.values()])
    return "right" if actual == pytest.approx(table.total[-12:].sum(), rel=0.01) else "wrong"


def list_outcomes(total_name, missing_rate):
    return [classify_outcome(simulate_table(seed, total_name, missing_rate)) for seed in range(40)]


def test_a_random_tree_with_its_total_gives_the_true_total_and_rarely_a_question():
    # Without a named total, arithmetic identifies the structure only if every member is listed.
    outcomes = list_outcomes("Total", 0) + list_outcomes("Total", 0.1) + list_outcomes("s0", 0)
    assert "wrong" not in outcomes
    assert outcomes.count("question") < 0.05 * len(outcomes)


def test_a_random_tree_without_its_total_gives_the_true_total_or_a_question():
    outcomes = list_outcomes(None, 0)
    assert "wrong" not in outcomes
    assert outcomes.count("right") > outcomes.count("question")


def test_thousands_of_shuffled_series_give_their_markets():
    random = np.random.default_rng(0)
    values = np.array([simulate_market(random, 36).round() for _ in range(2000)])
    markets = {f"s{index}": row for index, row in enumerate(values)}
    series = markets | {f"g{index}": np.nansum(values[index::10], axis=0) for index in range(10)}
    series["z"] = np.nansum(values, axis=0)
    archive = build_table_archive({name: series[name] for name in random.permutation(list(series)).tolist()})
    structure = infer_structure(archive, AS_OF)
    assert (structure.question, structure.total.market, set(structure.markets)) == (None, "z", set(markets))


@pytest.mark.parametrize("scale", [1, 0.01, 0.0005])
def test_a_flat_panel_keeps_all_its_markets_without_a_question(scale):
    for seed in range(12):
        random = np.random.default_rng(seed)
        series = {f"s{index}": (scale * simulate_market(random, 36)).round() for index in range(3 + 5 * seed)}
        structure = infer_structure(build_table_archive(series), AS_OF)
        assert (structure.question, set(structure.markets)) == (None, set(series))
