"""Load a workspace's settings, and validate them against the registry before any work starts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tourcast_dagster import registry
from tourcast_dagster.config.section import Section, validate_section
from tourcast_dagster.config.settings import Settings, read_settings
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.ingest.model_settings import check_models, require_extra
from tourcast_dagster.ingest.read_options import get_demand_variables, normalize_options
from tourcast_dagster.models.plugins import set_workspace_directory
from tourcast_dagster.store.files import write_atomically
from tourcast_dagster.store.workspace import Workspace

POSTGRES_VARIABLE = "TOURCAST_POSTGRES_URL"


def load_settings(workspace: Workspace) -> Settings:
    settings = read_settings(workspace.settings_file)
    set_workspace_directory(workspace.root)
    try:
        for name, dataset in settings.datasets.items():
            _check_source(dataset.source, "demand", f"datasets.{name}.source")
            for source in dataset.drivers:
                _check_source(source, "drivers", f"datasets.{name}.drivers")
            _check_read_options(settings, name)
            check_models(dataset.models, {}, f"datasets.{name}.models: ")
        check_models((), settings.models, "models: ")
        for source in settings.sources:
            _check_source(source, None, "sources")
            get_source_options(settings, source)
    except TourcastError as error:
        raise TourcastError(f"{workspace.settings_file}: {error}") from None
    if directory := settings.models.get("chronos2", {}).get("folder"):
        # A scheduled run has an arbitrary working directory, so resolve the path against the workspace.
        settings.models["chronos2"]["folder"] = str(workspace.root / directory)
    if settings.scheduler:
        require_extra("distributed", "cluster", "The setting `scheduler`")
    if os.environ.get(POSTGRES_VARIABLE):
        require_extra("adbc_driver_postgresql", "postgres", POSTGRES_VARIABLE)
    return settings


def list_used_sources(settings: Settings) -> list[str]:
    """Demand sources come first, since their markets determine which drivers to download."""
    datasets = settings.datasets.values()
    used = {dataset.source for dataset in datasets} | {source for dataset in datasets for source in dataset.drivers}
    names = [name for name, entry in registry.SOURCES.items() if name in used or entry.holds == "list"]
    return sorted(names, key=lambda name: registry.SOURCES[name].holds != "demand")


def get_source_options(settings: Settings, source: str, overrides: Mapping[str, Any] | None = None) -> Section:
    return validate_section(
        registry.load_source(source).options,
        {**settings.sources.get(source, {}), **(overrides or {})},
        f"sources.{source}",
    )


def save_options(workspace: Workspace, keys: Sequence[str], options: Mapping[str, Any]) -> None:
    """Write `options` into the table at the path `keys`, and leave the user's comments and layout as they are."""
    import tomlkit
    from tomlkit.items import InlineTable

    table = document = tomlkit.parse(workspace.settings_file.read_text(encoding="utf-8-sig"))
    for key in keys:
        is_inline = isinstance(table, InlineTable)
        table = table.setdefault(key, tomlkit.inline_table() if is_inline else tomlkit.table(key != keys[-1]))
    for key, value in options.items():
        inline_table = tomlkit.inline_table()
        inline_table.update(value if isinstance(value, dict) else {})
        table[key] = inline_table if isinstance(value, dict) else value
    write_atomically(workspace.settings_file, tomlkit.dumps(document).encode())


def _check_read_options(settings: Settings, name: str) -> None:
    key, variables = f"datasets.{name}.read", get_demand_variables(settings)
    if not (options := settings.datasets[name].read):
        return
    if name not in variables or "dataset" in options:
        raise TourcastError(f'{key} applies only with source = "demand", and has no option `dataset`.')
    normalize_options(options, key)
    for other in variables:
        if variables[other] == variables[name] and settings.datasets[other].read not in ({}, options):
            raise TourcastError(f"{key} differs from datasets.{other}.read, but both have one `variable`. Remove it.")


def _check_source(name: str, content_type: str | None, key: str) -> None:
    choices = [source for source, entry in registry.SOURCES.items() if content_type in (None, entry.holds)]
    if name not in choices:
        qualifier = f" of {content_type}" if content_type else ""
        raise TourcastError(f"{key}: '{name}' is no source{qualifier}. {suggest_choice(name, choices)}")
