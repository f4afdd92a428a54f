"""A random forest (Breiman, 2001) and boosted trees (Chen and Guestrin, 2016)."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.learners.supervised import Examples, Inputs, LearnerOptions, TrainedModel, build_model


class ForestOptions(LearnerOptions):
    PAPER: ClassVar[Mapping[str, Any]] = {"trees": 100, "leaf_size": 1, "row_share": 1.0, "feature_share": 1.0}

    trees: int = Field(60, ge=1, le=10_000, description="The number of trees.")
    leaf_size: int = Field(15, ge=1, description="The minimum number of examples in a leaf.")
    row_share: float = Field(0.25, gt=0, le=1, description="The size of a tree's bootstrap sample, as a share of all.")
    feature_share: float = Field(
        0.33, gt=0, le=1, description="The share of the features that a split may choose from."
    )


class BoostingOptions(LearnerOptions):
    PAPER: ClassVar[Mapping[str, Any]] = {"trees": 1000, "patience": 50, "learning_rate": 0.1, "leaf_size": 1}

    trees: int = Field(200, ge=1, le=10_000, description="The maximum number of trees, before early stopping.")
    patience: int = Field(20, ge=1, description="Stop after this many trees without a lower validation loss.")
    depth: int = Field(3, ge=1, le=16, description="The depth of a tree.")
    learning_rate: float = Field(0.06, gt=0, le=1, description="The weight of each new tree.")
    leaf_size: int = Field(30, ge=1, description="The minimum number of examples in a leaf.")


def _train_forest(examples: Examples, options: ForestOptions) -> TrainedModel:
    from sklearn.ensemble import RandomForestRegressor

    observed = examples.observed
    forest = RandomForestRegressor(
        options.trees,
        min_samples_leaf=options.leaf_size,
        max_features=options.feature_share,
        max_samples=max(round(options.row_share * observed.sum()), min(observed.sum(), 50)),
        random_state=options.seed,
    ).fit(examples.inputs.features[observed], examples.targets[observed])
    description = f"random forest of {options.trees} trees"
    return TrainedModel(_wrap_row_predictor(forest.predict), description, {}, lambda: forest.feature_importances_)


def _train_boosted_trees(examples: Examples, options: BoostingOptions) -> TrainedModel:
    import xgboost

    parameters: dict[str, Any] = {
        "max_depth": options.depth,
        "learning_rate": options.learning_rate,
        "min_child_weight": options.leaf_size,
        "seed": options.seed,
        "nthread": 1,
    }
    if not options.paper:
        # Start from the baseline forecast, not from the mean historical deviation from it.
        parameters |= {"base_score": 0, "subsample": 0.5, "colsample_bynode": 0.5, "max_bin": 32, "eval_metric": "mae"}
    training, validation, combined = (
        xgboost.DMatrix(examples.inputs.features[rows], examples.targets[rows], nthread=1)
        for rows in (examples.training, examples.validation, examples.observed)
    )
    stopping: dict[str, Any] = {"evals": [(validation, "validation")], "early_stopping_rounds": options.patience}
    trial = xgboost.train(parameters, training, options.trees, verbose_eval=False, **stopping)
    # The validation set is the most recent data, so refit on all examples once it has set the number of trees.
    trees = trial.best_iteration + 1
    booster = xgboost.train(parameters, combined, trees)

    def compute_importance() -> Floats:
        scores = booster.get_score(importance_type="total_gain")
        gains = np.array([scores.get(f"f{index}", 0) for index in range(booster.num_features())], dtype=float)
        return gains / (gains.sum() or 1)

    predict = _wrap_row_predictor(booster.inplace_predict)
    return TrainedModel(predict, f"{trees} boosted trees", {"trees": trees}, compute_importance)


def _wrap_row_predictor(predict: Callable[[Floats], Floats]) -> Callable[[Inputs], Floats]:
    def predict_inputs(inputs: Inputs) -> Floats:
        *batch_shape, features = inputs.features.shape
        return predict(inputs.features.reshape(-1, features)).reshape(batch_shape).astype(float)

    return predict_inputs


RANDOM_FOREST = build_model(_train_forest, ForestOptions)
XGBOOST = build_model(_train_boosted_trees, BoostingOptions)
