"""New workspaces from the presets."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from tourcast_dagster.config.settings import Settings, read_settings
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.ingest.workspace_settings import get_source_options, list_used_sources
from tourcast_dagster.store.files import write_atomically
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.workspace import Workspace, lock_workspace

_PRESETS = files("tourcast_dagster.presets")


def list_presets() -> list[str]:
    return sorted(directory.name for directory in _PRESETS.iterdir() if directory.joinpath("tourcast.toml").is_file())


def create_workspace(directory: Path, preset: str, log_message: Callable[[str], None]) -> Workspace:
    if preset not in list_presets():
        raise TourcastError(f"There is no preset '{preset}'. {suggest_choice(preset, list_presets())}")
    workspace, text = Workspace(directory.resolve()), _PRESETS.joinpath(preset, "tourcast.toml").read_bytes()
    if workspace.settings_file.exists() and workspace.settings_file.read_bytes() != text:
        raise TourcastError(f"{workspace.root} already has a tourcast.toml. Edit it, or choose another directory.")
    # A workspace that has lost only its settings still has its log of receipts.
    if not (workspace.settings_file.exists() or (workspace.raw_directory / "receipts.jsonl").exists()):
        paths = (workspace.warehouse_file, workspace.published_directory, workspace.raw_directory)
        if names := [path.name for path in paths if path.is_file() or any(path.glob("*"))]:
            raise TourcastError(
                f"{workspace.root} already has {', '.join(names)}, which a workspace would write to. "
                "Choose another directory."
            )
    write_atomically(workspace.settings_file, text)
    with lock_workspace(workspace, "tourcast init", log_message):
        initialize_workspace(workspace, RawLog(workspace))
    return workspace


def initialize_workspace(workspace: Workspace, log: RawLog) -> None:
    """Create the inbox directories, and store any missing demo files of a demo workspace."""
    settings = read_settings(workspace.settings_file)
    for source in list_used_sources(settings):
        (workspace.inbox_directory / source).mkdir(parents=True, exist_ok=True)
    # No snapshot is validated until all files are stored, so this also completes an interrupted `init`.
    if is_demo(settings) and all(snapshot.checks is None for snapshot in log.list_snapshots()):
        from tourcast_dagster.demo.world import build_demo_files
        from tourcast_dagster.domain.files import File
        from tourcast_dagster.ingest.parsing import ParsedFile, parse_file, store_snapshot

        stored_files = {(receipt.source, receipt.name, receipt.known_on) for receipt in log.receipts}
        for demo in build_demo_files():
            has_dataset = "dataset" not in demo.options or demo.options["dataset"] in settings.datasets
            if has_dataset and (demo.source, demo.name, demo.known_on) not in stored_files:
                file, options = File(demo.name, demo.content), get_source_options(settings, demo.source, demo.options)
                parsed = ParsedFile(demo.source, file, parse_file(demo.source, file, options), options)
                store_snapshot(log, parsed, demo.known_on, "add")


def is_demo(settings: Settings) -> bool:
    """Whether the settings describe the demo's world. `simulated` alone only labels the user's own data."""
    if not settings.simulated:
        return False
    from tourcast_dagster.demo.simulation import DESTINATION

    return any(dataset.country == DESTINATION for dataset in settings.datasets.values())
