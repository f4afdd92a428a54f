"""Detect markets that a snapshot renames. As new markets they would be counted twice."""

from collections.abc import Mapping

import numpy as np

from tourcast_dagster.domain.countries import find_country_code
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Series
from tourcast_dagster.tabular import keywords

# Two series are the same market if this many, and this share, of their overlapping positive values are equal.
_MIN_EQUAL_COUNT = 6
_MIN_EQUAL_SHARE = 0.8
# Comparing values is quadratic. More pairs than this mean a different set of markets, which validation reports.
_MAX_PAIRS = 10_000


def detect_renames(
    incoming: Mapping[SeriesKey, Series], stored: Mapping[SeriesKey, Series]
) -> dict[SeriesKey, SeriesKey]:
    """Map each new key of `incoming` that renames a missing key of `stored` to that key.

    The stored name is kept, since the settings and earlier releases use it.
    """
    new, absent = sorted(incoming.keys() - stored.keys()), sorted(stored.keys() - incoming.keys())
    renames: dict[SeriesKey, SeriesKey] = {}
    for measure in {key[2:] for key in new} & {key[2:] for key in absent}:
        keys = {key.market: key for key in (*incoming, *stored) if key[2:] == measure}
        new_series = {key.market: incoming[key] for key in new if key[2:] == measure}
        old_series = {key.market: stored[key] for key in absent if key[2:] == measure}
        pairs = _match_markets(new_series, old_series) or (
            _match_continuation(new_series, old_series) if len(keys) == 2 else {}
        )
        renames |= {keys[name]: keys[old] for name, old in pairs.items()}
    return renames


def _match_markets(incoming: Mapping[str, Series], absent: Mapping[str, Series]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for normalize in (keywords.compute_spelling_key, find_country_code):
        stored = {normalize(name): name for name in absent.keys() - renames.values()}
        stored.pop(None, None)
        renames |= {
            name: stored.pop(normalize(name)) for name in incoming if name not in renames and normalize(name) in stored
        }
    new, old = sorted(incoming.keys() - renames.keys()), sorted(absent.keys() - renames.values())
    if len(new) * len(old) <= _MAX_PAIRS:
        for name in new:
            if same := next((other for other in old if _has_same_values(incoming[name], absent[other])), None):
                renames[name] = same
                old.remove(same)
    return renames


def _match_continuation(incoming: Mapping[str, Series], absent: Mapping[str, Series]) -> dict[str, str]:
    """A single series is named by its column header, so `Visits` that start after `Visitors` end continue it."""
    [(name, series)], [(old, old_series)] = incoming.items(), absent.items()
    are_headings = all(keywords.has_keyword(heading, keywords.VALUE) for heading in (name, old))
    return {name: old} if are_headings and series.start > old_series.last else {}


def _has_same_values(new: Series, old: Series) -> bool:
    values = new.get_window(old.start, len(old))
    overlap = (values > 0) & (old.values > 0)
    return bool(np.sum(overlap & (values == old.values)) >= max(_MIN_EQUAL_COUNT, _MIN_EQUAL_SHARE * overlap.sum()))
