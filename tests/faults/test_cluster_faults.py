"""A cluster that cannot finish the work gives one error. Every scheduler here is started by the test, on loopback."""

import subprocess
import sys
import threading
import time

import pytest

import bellfit
from bellfit.base import dask_workers
from bellfit.base.cluster import connected

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(dask_workers, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(dask_workers, "WORKER_SECONDS", 0.3)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    patience = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "2s"})
    with patience, distributed.LocalCluster(n_workers=0, threads_per_worker=1, **options) as started:
        yield started


def add_worker(cluster):
    cluster.scale(1)
    cluster.wait_for_workers(1)


def test_a_cluster_without_workers_and_one_that_loses_its_last(cluster):
    with pytest.raises(bellfit.BellfitError, match=r"has no workers\."), connected(cluster.scheduler_address):
        pass
    add_worker(cluster)
    with connected(cluster.scheduler_address) as workers:
        assert list(workers.map(time.sleep, [0.5])) == [None]  # A slow job is no fault.
        threading.Timer(0.2, cluster.scale, [0]).start()
        with pytest.raises(bellfit.BellfitError, match="no workers left"):
            list(workers.map(time.sleep, [0.5] * 1000))


def test_another_version_and_a_lost_scheduler(cluster):
    add_worker(cluster)
    with connected(cluster.scheduler_address) as workers:
        list(workers.map(lambda version: setattr(bellfit, "__version__", version), ["0.0.7"]))
        message = rf"worker at tcp://127.0.0.1:\d+ has bellfit 0.0.7 .* this is bellfit {bellfit.__version__}"
        with pytest.raises(bellfit.BellfitError, match=message), connected(cluster.scheduler_address):
            pass
        threading.Timer(0.2, cluster.sync, [cluster.scheduler.close]).start()
        with pytest.raises(bellfit.BellfitError, match="scheduler is lost"):
            list(workers.map(time.sleep, [0.5] * 1000))


def test_a_script_without_a_main_guard_is_told_so_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from bellfit.base.cluster import connected\nwith connected('local'):\n    pass\n")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert run.returncode == 1
    assert run.stderr.count("Traceback") == 1
    assert run.stderr.endswith('under `if __name__ == "__main__":`.\n')
