"""Recurrent networks: the LSTM (Hochreiter and Schmidhuber, 1997) and the GRU (Cho and others, 2014)."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from tourcast_dagster.models.learners.supervised import Examples, LearnerOptions, TrainedModel, build_model


class NetworkOptions(LearnerOptions):
    PAPER: ClassVar[Mapping[str, Any]] = {
        "units": 50,
        "layers": 2,
        "epochs": 200,
        "patience": 0,
        "batch_size": 32,
        "learning_rate": 0.001,
    }

    units: int = Field(24, ge=1, le=1024, description="Hidden units in each recurrent layer.")
    layers: int = Field(1, ge=1, le=8, description="Stacked recurrent layers.")
    epochs: int = Field(30, ge=1, le=10_000, description="The maximum number of training epochs.")
    patience: int = Field(
        5, ge=0, description="Stop after this many epochs without a lower validation loss. 0 never stops early."
    )
    batch_size: int = Field(64, ge=1, description="Origins in each step of Adam.")
    learning_rate: float = Field(0.01, gt=0, le=1, description="Adam's learning rate.")


def _train_learner(cell: str, examples: Examples, options: NetworkOptions) -> TrainedModel:
    from tourcast_dagster.models.learners.network_training import train_network

    return train_network(cell, examples, options)


LSTM = build_model(partial(_train_learner, "LSTM"), NetworkOptions)
GRU = build_model(partial(_train_learner, "GRU"), NetworkOptions)
