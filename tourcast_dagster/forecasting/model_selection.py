"""The names of the models that a run fits."""

from collections.abc import Iterable, Sequence

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.parameters import MEMBER_NAMES
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.models.plugins import ModelArgument, is_plugin, register_models
from tourcast_dagster.registry import MODELS, load_model


def resolve_model_names(models: ModelArgument | Iterable[ModelArgument]) -> list[str]:
    """Return the names for one or several names, functions or `Model` objects. Commas separate names in a string."""
    if isinstance(models, str):
        return models.split(",")
    return register_models(models if isinstance(models, Iterable) else [models], {DEFAULT_MODEL, *MODELS})


def is_model_name(name: str) -> bool:
    return name in MODELS or is_plugin(name)


def expand_default_model(models: Sequence[str], panel: Panel) -> tuple[str, ...]:
    """Return `models`, with the default replaced by its members that support the panel's frequency."""
    members = [name for name in MEMBER_NAMES if panel.frequency in load_model(name).frequencies]
    return tuple(dict.fromkeys(name for model in models for name in (members if model == DEFAULT_MODEL else [model])))
