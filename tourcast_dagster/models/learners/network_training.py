"""The recurrent networks' layers and training. Importing this module imports PyTorch."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.models.learners.supervised import Examples, Inputs, TrainedModel
from tourcast_dagster.models.learners.torch_state import make_deterministic


class _CorrectionNetwork(nn.Module):
    """Encodes the recent history once, and adds it to each horizon's features. Its initial output is 0."""

    def __init__(self, cell: str, examples: Examples, options: Any) -> None:
        super().__init__()
        self.recurrent = getattr(nn, cell)(1, options.units, options.layers, batch_first=True)
        self.from_past = nn.Linear(options.units, options.units)
        self.from_features = nn.Linear(examples.inputs.features.shape[-1], options.units)
        self.mixed = nn.Sequential(nn.GELU(), nn.Linear(options.units, options.units), nn.GELU())
        self.output = nn.Linear(options.units, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: torch.Tensor, sequences: torch.Tensor) -> torch.Tensor:
        past = self.from_past(self.recurrent(sequences.asinh()[..., None])[0][:, -1:])
        return self.output(self.mixed(past + self.from_features(features.asinh())))[..., 0]

    def compute_loss(self, predicted: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        # Close to the absolute error, because the point forecast is a median.
        return nn.functional.smooth_l1_loss(predicted, targets, beta=0.25)


class _PaperNetwork(nn.Module):
    """Stacked cells over one step of features, and a linear output. Inputs and demand are scaled to [0, 1]."""

    def __init__(self, cell: str, examples: Examples, options: Any) -> None:
        super().__init__()
        features, targets = examples.inputs.features[:, 0], examples.targets
        self.recurrent = getattr(nn, cell)(features.shape[-1], options.units, options.layers, batch_first=True)
        self.output = nn.Linear(options.units, 1)
        self.feature_min = _convert_to_tensor(features.min(axis=0))
        self.feature_range = _convert_to_tensor(np.maximum(np.ptp(features, axis=0), 1))
        self.demand_min, self.demand_range = float(targets.min()), float(np.ptp(targets)) or 1.0

    def forward(self, features: torch.Tensor, sequences: torch.Tensor) -> torch.Tensor:
        scaled = self.output(self.recurrent((features - self.feature_min) / self.feature_range)[0])[..., 0]
        return self.demand_min + self.demand_range * scaled

    def compute_loss(self, predicted: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return ((predicted - targets) / self.demand_range).square().mean()


def train_network(cell: str, examples: Examples, options: Any) -> TrainedModel:
    """Select the number of epochs on the validation set, then retrain on all examples."""
    with make_deterministic(options.seed):
        epochs = _select_epoch_count(cell, examples, options) if options.patience else options.epochs
    with make_deterministic(options.seed):
        *_, network = islice(_run_epochs(cell, examples, examples.observed, options), epochs)

    def predict(inputs: Inputs) -> Floats:
        with make_deterministic(options.seed), torch.no_grad():
            return network(_convert_to_tensor(inputs.features), _convert_to_tensor(inputs.sequences)).double().numpy()

    parameters = sum(weights.numel() for weights in network.parameters())
    description = f"{cell} of {options.layers} x {options.units} units"
    return TrainedModel(predict, description, {"epochs": epochs, "parameters": parameters})


def _select_epoch_count(cell: str, examples: Examples, options: Any) -> int:
    features, sequences, targets, held_out = _select_tensors(examples, examples.validation)
    losses = []
    for network in islice(_run_epochs(cell, examples, examples.training, options), options.epochs):
        with torch.no_grad():
            losses.append(float(network.compute_loss(network(features, sequences)[held_out], targets[held_out])))
        if len(losses) - 1 - np.argmin(losses) >= options.patience:
            break
    return int(np.argmin(losses)) + 1


def _run_epochs(cell: str, examples: Examples, selected: Bools, options: Any) -> Iterator[nn.Module]:
    """Create a network, and yield it after each epoch over the `selected` examples."""
    network = (_PaperNetwork if options.paper else _CorrectionNetwork)(cell, examples, options)
    optimizer = torch.optim.Adam(network.parameters(), options.learning_rate, fused=True)
    features, sequences, targets, mask = _select_tensors(examples, selected)
    while True:
        order = torch.arange(len(targets)) if options.paper else torch.randperm(len(targets))
        for batch in order.split(options.batch_size):
            optimizer.zero_grad()
            predicted = network(features[batch], sequences[batch])[mask[batch]]
            network.compute_loss(predicted, targets[batch][mask[batch]]).backward()
            optimizer.step()
        yield network


def _select_tensors(examples: Examples, selected: Bools) -> tuple[torch.Tensor, ...]:
    """Return features, sequences, targets and the `selected` mask, for the origins with a selected horizon."""
    rows = selected.any(axis=1)
    parts = (examples.inputs.features, examples.inputs.sequences, examples.targets)
    return *(_convert_to_tensor(part[rows]) for part in parts), torch.from_numpy(selected[rows])


def _convert_to_tensor(values: Floats) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
