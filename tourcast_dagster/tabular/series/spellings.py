"""Merging of series that are one market under two spellings."""

import re
from difflib import SequenceMatcher

import polars as pl

from tourcast_dagster.domain.countries import find_country_code
from tourcast_dagster.tabular.keywords import compute_spelling_key, format_names, split_words

_MIN_SIMILARITY = 0.8
# A series continues another only if their means differ by less than this factor.
_MAX_LEVEL_RATIO = 2.0
# Comparing names is quadratic in the series that end and start together.
_MAX_PAIRS = 10_000


def merge_spellings(records: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Rename each market that is another spelling of an earlier one. Series that disagree on a day stay separate."""
    known = records.select("market", "day", "value").drop_nulls("value")
    index = pl.col("day").rank("dense")
    spans = (
        known.with_columns(index=index)
        .group_by("market")
        .agg(first=pl.min("index"), last=pl.max("index"), mean=pl.mean("value"))
        .sort("first", "market")
    )
    renames = _match_keys(known, spans["market"].to_list()) | _match_continuations(spans)
    if not renames:
        return records
    for name in spans["market"].filter(spans["market"].is_in(list(renames))):
        renames[name] = renames.get(renames[name], renames[name])
    notes.append(f"Read as other spellings of {format_names(renames.values())}: {format_names(renames)}.")
    return records.with_columns(pl.col("market").replace(renames))


def _match_keys(known: pl.DataFrame, names: list[str]) -> dict[str, str]:
    """Match names that differ only in accents or punctuation."""
    first_names: dict[str, str] = {}
    originals = {name: first_names.setdefault(compute_spelling_key(name), name) for name in names}
    renames = {name: original for name, original in originals.items() if name != original}
    if not renames:
        return {}
    rows = known.filter(pl.col("market").is_in([*renames, *renames.values()]))
    rows = rows.with_columns(original=pl.col("market").replace(renames))
    is_shared = pl.col("market").n_unique().over("original", "day") > 1
    conflicts = set(rows.filter(is_shared, pl.col("value").n_unique().over("original", "day") > 1)["original"])
    return {name: original for name, original in renames.items() if original not in conflicts}


def _match_continuations(spans: pl.DataFrame) -> dict[str, str]:
    """Match each series that starts in the period after another ends, at its level and under a similar name."""
    ending, starting = spans.with_columns(index=pl.col("last") + 1), spans.with_columns(index="first")
    pairs = ending.lazy().join(starting.lazy(), on="index", suffix="_new", maintain_order="left").head(_MAX_PAIRS)
    is_level = (pl.col("mean_new") / pl.col("mean")).is_between(1 / _MAX_LEVEL_RATIO, _MAX_LEVEL_RATIO)
    matches = [
        pair for pair in pairs.filter(is_level).select("market", "market_new").collect().rows() if _is_similar(*pair)
    ]
    frame = pl.DataFrame(matches, {"old": pl.String, "new": pl.String}, orient="row")
    return dict(frame.filter(pl.col("old").is_unique(), pl.col("new").is_unique()).select("new", "old").rows())


def _is_similar(old: str, new: str) -> bool:
    codes = find_country_code(old), find_country_code(new)
    if all(codes):
        return codes[0] == codes[1]
    old_words, new_words = set(split_words(old)), set(split_words(new))
    # `Terminal A` and `Terminal B`, or `Route 1` and `Route 2`, are different markets.
    if any(len(word) == 1 or re.search(r"\d", word) for word in old_words ^ new_words):
        return False
    if old_words <= new_words or new_words <= old_words:
        return True
    old_rest, new_rest = ("".join(sorted(words - (old_words & new_words))) for words in (old_words, new_words))
    return SequenceMatcher(None, old_rest, new_rest).ratio() >= _MIN_SIMILARITY
