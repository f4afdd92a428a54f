"""Dagster's entry point. `TOURCAST_HOME` names the workspace."""

import dagster as dg

from tourcast_dagster.defs.graph import build_definitions
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.workspace import find_workspace


@dg.definitions
def defs() -> dg.Definitions:
    workspace = find_workspace()
    return build_definitions(workspace, load_settings(workspace))
