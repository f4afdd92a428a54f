"""Validate the model names and options that a user gives, before any fit starts."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from tourcast_dagster.config.section import validate_section
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.models.interface import ModelOptions
from tourcast_dagster.models.plugins import is_plugin
from tourcast_dagster.registry import MODELS, load_model


def parse_model_options(name: str, options: Mapping[str, Mapping[str, Any]]) -> ModelOptions:
    return validate_section(load_model(name).options, options.get(name, {}), f"models.{name}")


def check_models(names: Iterable[str], options: Mapping[str, Mapping[str, Any]], error_prefix: str = "") -> None:
    if DEFAULT_MODEL in options:
        raise TourcastError(f"models.{DEFAULT_MODEL}: the default model has no settings.")
    for name in (*names, *options):
        if is_plugin(name):
            load_model(name)
        elif name not in (choices := [DEFAULT_MODEL, *MODELS]):
            hint = "Write a plug-in as package.module:name." if "." in name else suggest_choice(name, choices)
            raise TourcastError(f"{error_prefix}'{name}' is no model. {hint}")
        elif name in MODELS and (extra := MODELS[name].extra):
            require_extra(*extra, f"The model '{name}'")
    for name in options:
        parse_model_options(name, options)


def require_extra(package: str, extra: str, feature: str) -> None:
    if find_spec(package) is None:
        raise TourcastError(
            f'{feature} needs the `{extra}` extra. In tourcast\'s directory, run: pip install ".[{extra}]"'
        )
