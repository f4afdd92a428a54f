import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tourcast_dagster.store.workspace import Workspace

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("TOURCAST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The directory of publishers' files, which the repository does not hold."""
    if not DATA.is_dir():
        pytest.skip("the public data files are absent: set TOURCAST_DATA (see docs/reference/public-data.md)")
    return DATA


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo workspace after one run. Every test process shares it, so only read it."""
    from tests.workspaces import run_cli, run_pipeline

    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with FileLock(root.with_suffix(".lock")):
        if not (root / "published" / "current" / "release.json").exists():
            run_cli("init", root, "--preset", "demo")
            run_pipeline(root)
    return Workspace(root)


@pytest.fixture(autouse=True, scope="session")
def _clean_environment():
    """A developer's own database, webhook or workspace must never receive a test's output."""
    for name in ("HOME", "OFFLINE", "POSTGRES_URL", "POSTGRES_SCHEMA", "WEBHOOK_URL", "DEBUG"):
        os.environ.pop(f"TOURCAST_{name}", None)
