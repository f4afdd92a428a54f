"""tourcast overwrites no file that it did not write for this workspace."""

import json
import shutil

import pytest

from tests.workspaces import create_test_workspace, run_cli, run_pipeline, write_demand_file

SETTINGS = 'publish_to = "../shared"\n[datasets.visits]\nbacktests = 0\n'


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = create_test_workspace(tmp_path_factory.mktemp("original"), SETTINGS)
    run_pipeline(root)
    return root


@pytest.mark.parametrize("content", ['{"release": "v2"}', "[1]", "not JSON"])
def test_the_users_own_release_json_is_not_overwritten(original, tmp_path, content):
    root = shutil.copytree(original, tmp_path / "workspace")
    (shared := tmp_path / "shared").mkdir()
    (shared / "release.json").write_text(content, "utf-8")
    assert "did not write: release.json" in run_cli("publish", "latest", "-w", root, status=1).err
    assert read_files(shared) == {shared / "release.json": content.encode()}


def test_a_backup_may_publish_to_the_directory_but_another_workspace_may_not(original, tmp_path):
    shared = shutil.copytree(original.parent / "shared", tmp_path / "shared")
    before = read_files(shared)
    assert "another tourcast workspace" in run_pipeline(create_test_workspace(tmp_path, SETTINGS), status=1).err
    assert read_files(shared) == before
    run_cli("publish", "latest", "--label", "Restored", "-w", shutil.copytree(original, tmp_path / "backup"))
    assert json.loads((shared / "release.json").read_bytes())["label"] == "Restored"


@pytest.mark.parametrize("name", ["tourcast.toml", "warehouse.duckdb", "published/latest.json", "raw/format.json"])
def test_init_refuses_a_directory_with_files_that_a_workspace_would_overwrite(tmp_path, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(b"mine")
    assert "already has" in run_cli("init", tmp_path, status=1).err
    assert read_files(tmp_path) == {path: b"mine"}


@pytest.mark.parametrize("command", ["forecast", "backtest"])
def test_output_does_not_overwrite_the_input_under_another_path(tmp_path, command):
    path = write_demand_file(tmp_path)
    before = read_files(tmp_path)
    alias = tmp_path / ".." / tmp_path.name / path.name
    assert "would overwrite your input" in run_cli(command, path, "--output", alias, status=1).err
    assert read_files(tmp_path) == before
