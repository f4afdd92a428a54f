"""The median forecast of the pretrained Chronos-2, from each market's own history alone."""

import os
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, ModelOptions, Summary, Task
from tourcast_dagster.models.learners.supervised import wrap_forecast
from tourcast_dagster.models.learners.torch_state import make_deterministic

# Attention's memory is linear in the batch size and quadratic in the context length.
_BATCH_SIZE = 32
_WEIGHT_FILES = ["config.json", "*.safetensors"]


class ChronosOptions(ModelOptions):
    name: str = Field("amazon/chronos-2", description="The model's name on the Hugging Face hub, downloaded once.")
    folder: Path | None = Field(
        None, description="The full path of a directory with the weights, used instead of the hub."
    )
    context: int = Field(2048, ge=16, le=8192, description="The maximum context length, in periods.")


def _fit_task(task: Task) -> dict[str, Fitted | FitError]:
    options = task.options
    pipeline = _load_pipeline(options.name, options.folder, task.offline)
    if isinstance(pipeline, str):
        raise FitError(pipeline)
    summary = Summary(f"Chronos-2 ({options.folder.name if options.folder else options.name}), median")
    # The model attends over its whole horizon, so one market's long horizon would change the others' forecasts.
    by_horizon: defaultdict[int, list[Market]] = defaultdict(list)
    for market in task.markets:
        by_horizon[market.horizon].append(market)
    fits: dict[str, Fitted | FitError] = {}
    for horizon, markets in by_horizon.items():
        histories = [market.demand.values[-options.context :] for market in markets]
        peaks = [np.nanmax(history, initial=0) for history in histories]
        inputs = [(history / (peak or 1)).astype(np.float32) for history, peak in zip(histories, peaks, strict=True)]
        with make_deterministic(0), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "We recommend keeping prediction length")
            _, medians = pipeline.predict_quantiles(inputs, horizon, [0.5], batch_size=_BATCH_SIZE)
        for market, median, peak in zip(markets, medians, peaks, strict=True):
            fits[market.name] = wrap_forecast(median[0].double().numpy() * peak, summary)
    return fits


@cache
def _load_pipeline(name: str, directory: Path | None, offline: bool = False) -> Any:
    """Return the pipeline or an error message. Both are cached, so an unreachable hub is requested only once."""
    # huggingface_hub has no argument or function for this, and reads the variable on first import.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from chronos import Chronos2Pipeline
    from huggingface_hub.utils.logging import set_verbosity_error
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    set_verbosity_error()
    try:
        weights = directory.expanduser() if directory else _download_weights(name, offline)
        if not _has_weights(weights):
            return f"{weights} has no config.json and .safetensors file: check `models.chronos2`"
        return Chronos2Pipeline.from_pretrained(weights)
    except Exception as error:
        # The hub's client, its HTTP library, transformers and safetensors share no narrower class of error.
        reason = str(error).strip().partition("\n")[0]
        return f"{directory or name} cannot be loaded ({reason}): set `models.chronos2.folder` to a copy of the weights"


def _download_weights(name: str, offline: bool) -> Path:
    """Return the cached snapshot without a request, so that runs are reproducible offline; otherwise download it."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if isinstance(config, str) and _has_weights(Path(config).parent):
        return Path(config).parent
    return Path(snapshot_download(name, allow_patterns=_WEIGHT_FILES, local_files_only=offline))


def _has_weights(directory: Path) -> bool:
    return all(any(directory.glob(pattern)) for pattern in _WEIGHT_FILES)


CHRONOS2 = Model(_fit_task, ChronosOptions, pooled=True)
