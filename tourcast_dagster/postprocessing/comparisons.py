"""Like-for-like comparisons of spans: growth on the prior year, and the share of the baseline year."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.series import Bools, Floats

# Comparison x span: the index of the prior year's span, and of the baseline year's; -1 if there is none.
References = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class MatchedSums:
    """Comparison x span: sums over the markets that are active throughout both a span and its reference span."""

    value: Floats
    weight: Floats
    reference_value: Floats
    reference_weight: Floats
    # The number of other markets that are active in any part of either span.
    unmatched_count: Floats

    def __add__(self, other: "MatchedSums") -> "MatchedSums":
        return MatchedSums(**{name: values + vars(other)[name] for name, values in vars(self).items()})

    def replace_where(self, condition: Bools, other: "MatchedSums") -> "MatchedSums":
        return MatchedSums(**{name: np.where(condition, vars(other)[name], own) for name, own in vars(self).items()})

    def compute_ratios(self, measure: Measure) -> Floats:
        value = self.value / measure.compute_divisor(self.weight)
        reference = self.reference_value / measure.compute_divisor(self.reference_weight)
        return np.divide(value, reference, out=np.full(value.shape, np.nan), where=reference > 0)


def find_references(span_keys: Sequence[tuple[int, int | None]], baseline_year: int | None) -> References:
    """`span_keys` has each span's year and quarter."""
    indices = {key: index for index, key in enumerate(span_keys)}
    prior = [indices.get((year - 1, quarter), -1) for year, quarter in span_keys]
    baseline = [indices.get((baseline_year or 0, quarter), -1) for _, quarter in span_keys]
    return np.array([prior, baseline], dtype=np.int64)


def match_spans(
    value: Floats, weight: Floats, is_active: Bools, is_whole: Bools, references: References
) -> MatchedSums:
    """The arguments have one value per span: whether the market is active in any of its periods, and in all."""
    is_matched = is_whole & is_whole[references] & (references >= 0)
    is_unmatched = (is_active | is_active[references]) & ~is_matched
    return MatchedSums(
        value=value * is_matched,
        weight=weight * is_matched,
        reference_value=value[references] * is_matched,
        reference_weight=weight[references] * is_matched,
        unmatched_count=is_unmatched.astype(float),
    )
