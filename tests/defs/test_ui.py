"""`tourcast ui` in a real browser."""

import re
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.workspaces import COMMAND, create_test_workspace, list_release_ids, run_cli, run_pipeline, write_demand_file

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium") or sys.platform == "win32", reason="it needs `chromium` on PATH, and POSIX signals"
)


@pytest.fixture
def ui_server(tmp_path):
    root = create_test_workspace(tmp_path)
    run_pipeline(root)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*COMMAND, "ui", "--offline", "--port", str(port), "-w", root]) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            child_processes = psutil.Process(server.pid).children(recursive=True)
            listening = {
                c.laddr.ip for p in child_processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN
            }
            assert listening == {"127.0.0.1"}
            yield root, f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
    assert [
        process for process in psutil.wait_procs(child_processes, timeout=20)[1] if process.status() != "zombie"
    ] == []


def test_the_ui_shows_the_graph_checks_schedule_and_cli_run_and_starts_a_run(ui_server, tmp_path):
    root, url = ui_server
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # Names do not resolve, so that nothing but the server under test can be reached.
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1900, "height": 1000})
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))

        def assert_page_shows(path, *texts):
            page.goto(url + path)
            for text in texts:
                expect(page.get_by_text(text).first).to_be_visible()
            page.screenshot(path=tmp_path / f"{re.sub(r'[^a-z]+', '_', path)}.png")

        assert_page_shows("/runs", "pipeline", "Success")
        assert_page_shows("/automation", "monthly", "inbox")
        assert_page_shows("/assets/warehouse/demand?view=checks", "history_not_restated", "Succeeded")
        assert_page_shows("/assets/forecasts", "preview", "lower_80")
        assert_page_shows("/assets/release", "recent error", "outlook")
        assert_page_shows("/locations/tourcast_dagster.definitions/jobs/pipeline", "Materialize all", "warehouse")

        run_cli("add", "demand", write_demand_file(tmp_path, 67), "-w", root)
        assert_page_shows("/locations/tourcast_dagster.definitions/jobs/pipeline/playground", "Launch Run")
        page.get_by_role("button", name="Launch Run").click()
        expect(page).to_have_url(re.compile("/runs/"))
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=240_000)
    assert len(list_release_ids(root)) == 2
    assert hosts <= {"127.0.0.1", None}
