import os
import signal
import sys

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.base.dask_client import local_cluster
from bellfit.instances.worlds.business import Dosing, Stock
from bellfit.policies.format import policy_bytes

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as started, distributed.Client(started, set_as_default=False) as client:
        yield client


def drawn(world, episodes):
    return world.table(world.following(world.habit, 0.5), episodes, np.random.default_rng(0))


def test_every_listener_is_on_loopback(client):
    import psutil

    scheduler = client.cluster.scheduler
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    listeners = {one.laddr for process in processes for one in process.net_connections() if one.status == "LISTEN"}
    assert {scheduler.port, scheduler.http_server.port} <= {listener.port for listener in listeners}
    assert {listener.ip for listener in listeners} == {"127.0.0.1"}


def test_two_workers_give_the_result_of_one_machine_even_if_one_is_killed(client, small_parts, tmp_path):
    for day, rows in drawn(Dosing(), 240).group_by(pl.col("step") // 9):  # Each episode spans three files.
        rows.write_parquet(tmp_path / f"{day[0]}.parquet")
    alone = bellfit.learn(tmp_path, gamma=0.9)
    victims = []

    def kill_one(stage, done, total):
        if stage == "fitting all rows" and done == 2 and not victims:
            address, held = max(client.has_what().items(), key=lambda worker: len(worker[1]))
            assert held
            victims.append(client.run(os.getpid)[address])
            os.kill(victims[0], signal.SIGKILL)

    for progress in (lambda *_: None, kill_one):
        spread = bellfit.learn(tmp_path, gamma=0.9, cluster=client, progress=progress)
        assert spread.to_dict() == alone.to_dict()
        assert policy_bytes(spread.policy) == policy_bytes(alone.policy)
    assert len(victims) == 1
    client.wait_for_workers(2)


def test_a_frame_and_a_function_travel_and_errors_come_back(client, small_parts):
    table = drawn(Stock(), 200)

    def policy(states):
        return np.where(states["on_hand"] < 3, "large", "none")

    assert bellfit.evaluate(table, policy, cluster=client).to_dict() == bellfit.evaluate(table, policy).to_dict()
    broken = table.with_columns(reward=pl.when(pl.int_range(pl.len()) != 4321).then("reward"))
    with pytest.raises(bellfit.BellfitError, match="row 4322"):
        bellfit.evaluate(broken, policy, cluster=client)


def test_the_commands_take_an_address(client, cli, tmp_path):
    drawn(Stock(), 40).write_csv(tmp_path / "log.csv")
    for command in (
        ("learn", tmp_path / "log.csv", "--method", "linear", "--out", tmp_path / "out"),
        ("reproduce", "two-states", "baird", "--out", tmp_path / "claims"),
    ):
        assert cli(*command, "--json", "--cluster", client.scheduler.address).json == cli(*command, "--json").json


def test_what_is_no_cluster_gets_a_message(monkeypatch):
    table = drawn(Stock(), 20)
    with pytest.raises(bellfit.BellfitError, match="Give a Dask client"):
        bellfit.learn(table, cluster=4)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(bellfit.BellfitError, match=r"pip install .*\[cluster\]"):
        bellfit.learn(table, cluster="local")
