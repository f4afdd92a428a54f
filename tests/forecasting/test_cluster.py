import time
from threading import Thread

import psutil
import pytest

from tests.workspaces import SMALL_SETTINGS, create_test_workspace, read_forecast_tables, run_pipeline

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_a_local_runs_numbers_though_a_worker_is_killed(tmp_path_factory):
    local = create_test_workspace(tmp_path_factory.mktemp("local"))
    run_pipeline(local)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        killed = []

        def kill_a_busy_worker():
            for _ in range(6000):
                if busy := [worker for worker in list(cluster.scheduler.workers.values()) if worker.processing]:
                    psutil.Process(busy[0].pid).kill()
                    killed.append(busy[0].address)
                    break
                time.sleep(0.01)

        Thread(target=kill_a_busy_worker, daemon=True).start()
        remote = create_test_workspace(
            tmp_path_factory.mktemp("remote"), f'scheduler = "{cluster.scheduler_address}"\n{SMALL_SETTINGS}'
        )
        run_pipeline(remote)
    assert len(killed) == 1
    assert read_forecast_tables(remote) == read_forecast_tables(local)
