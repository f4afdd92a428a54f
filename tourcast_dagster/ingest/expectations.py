"""Run Great Expectations on the rows of a frame."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl


@dataclass(frozen=True, eq=False)
class Expectation:
    """A row-level expectation by its class name, such as `ExpectColumnValuesToBeBetween`, and its arguments."""

    class_name: str
    arguments: Mapping[str, Any]


def find_failing_rows(frame: pl.DataFrame, expectations: Sequence[Expectation]) -> list[pl.DataFrame]:
    """Validate `frame` against one suite. Return the unexpected rows of each expectation; none if it succeeds."""
    failing = [frame.clear()] * len(expectations)
    if frame.is_empty() or not expectations:
        return failing
    gx, batches = _load_great_expectations()
    suite = gx.ExpectationSuite("rows")
    for index, expectation in enumerate(expectations):
        # `expectations.append` skips the duplicate search of `add_expectation`, which would merge equal ones.
        expectation_class = getattr(gx.expectations, expectation.class_name)
        suite.expectations.append(expectation_class(**expectation.arguments, meta={"index": index}))
    # Only the columns that an expectation names are converted to pandas.
    values = [value for expectation in expectations for value in expectation.arguments.values()]
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    batch = batches.get_batch({"dataframe": frame.select(name for name in frame.columns if name in names).to_pandas()})
    for result in batch.validate(suite, result_format="COMPLETE").results:
        if result.success:
            continue
        if "unexpected_index_list" not in result.result:
            raise RuntimeError(f"{result.expectation_config.type} was not evaluated: {result.exception_info}")
        failing[result.expectation_config.meta["index"]] = frame[result.result["unexpected_index_list"]]
    return failing


@cache
def _load_great_expectations() -> tuple[Any, Any]:
    """Return the library, which takes seconds to import, and a definition of in-memory batches."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("rows")
    return gx, asset.add_batch_definition_whole_dataframe("frame")
