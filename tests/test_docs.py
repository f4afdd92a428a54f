import re
import shutil
from pathlib import Path

import pytest

from docs.generate import PAGES
from tests.workspaces import query_release, run_markdown_commands

ROOT = Path(__file__).parents[1]
MARKDOWN_PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / "reference" / name).read_text("utf-8") == PAGES[name](), "run: python -m docs.generate"


@pytest.mark.parametrize("page", MARKDOWN_PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        page.name for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT).as_posix()})" not in readme
    ] == []


def test_tutorial_and_readme_commands_succeed(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOURCAST_OFFLINE", "1")
    # The demo's first run is tested separately. Copying its results makes the tutorial's first run a no-op.
    shutil.copytree(demo.root, "demo")
    run_markdown_commands(ROOT / "docs" / "guide" / "tutorial.md")
    assert query_release(tmp_path / "board", "SELECT label FROM releases WHERE status = 'live'") == [("Budget 2027",)]
    assert query_release(tmp_path / "board", "SELECT count(*) FROM forecasts WHERE forecast <> unadjusted") == [(7,)]
    assert "All markets" in "".join(run_markdown_commands(ROOT / "README.md"))
