"""Large logs and clusters: time and memory of `learn`, LSTD's rate, traffic on a cluster, and coverage.

Run as `python benchmarks/scale.py [learn] [formats] [lstd] [traffic] [coverage]`. With no name: learn, lstd, traffic.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from tables import print_header, print_row

import bellfit
from bellfit.approx.sample import Sample
from bellfit.base import cluster
from bellfit.base.dask_client import local_cluster
from bellfit.base.dask_workers import DaskWorkers
from bellfit.batch.lstd import moments
from bellfit.instances.worlds.business import Adverts, Dosing, Offers, Pricing, Stock
from bellfit.instances.worlds.machine import Machine
from bellfit.instances.worlds.wide import Furnace
from bellfit.tables import chunks

WORLD = Furnace(sensors=10)
FILE_ROWS = 500_000


def drawn(world, rows, seed):
    """Return about so many rows, with episode labels that no other seed has."""
    table = world.table(world.following(world.habit, 0.5), rows // world.length, np.random.default_rng(seed))
    return table.with_columns(pl.col("episode") + seed * rows).drop("propensity")


def write_log(folder, rows):
    """Write files in which each episode begins in one and ends in the next."""
    folder.mkdir()
    for seed in range(rows // FILE_ROWS):
        for (late,), half in drawn(WORLD, FILE_ROWS, seed).group_by(pl.col("step") > 12):
            half.write_parquet(folder / f"{2 * seed + late}.parquet")
    return folder


def measured(*command):
    """Run Python in a process of its own. Return what it prints, wall and CPU seconds, and its peak memory in GB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return printed, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def learn_row(name, source, scratch, *, as_frame=False):
    read = "polars.read_parquet(sys.argv[1])" if as_frame else "sys.argv[1]"
    program = f"import bellfit, polars, sys; bellfit.learn({read}, gamma={WORLD.gamma}).save(sys.argv[2])"
    _, wall, cpu, memory = measured("-c", program, source, scratch / "out")
    value = json.loads((scratch / "out/result.json").read_text())["value"]
    policy = WORLD.acting(bellfit.load_policy(scratch / "out/policy.bellfit"))
    returns = np.concatenate([WORLD.returns(policy, 10_000, np.random.default_rng(seed)) for seed in range(3)])
    truth = f"{returns.mean():.3f} ± {1.96 * returns.std() / np.sqrt(len(returns)):.3f}"
    interval = f"{value['low']:.3f} to {value['high']:.3f}"
    print_row(name, f"{wall:.0f}", f"{cpu:.0f}", f"{memory:.2f}", interval, truth)
    return wall, cpu


LEARN_HEADER = "log", "wall s", "CPU s", "peak GB", "interval", "simulated value"


def learn(scratch):
    start = time.perf_counter()
    bellfit.learn(drawn(WORLD, 3000, 0), gamma=WORLD.gamma)
    print(f"First call, with any compiling: {time.perf_counter() - start:.0f} s")
    print_header(*LEARN_HEADER)
    sizes = (10**6, 10**7)
    small, large = (learn_row(f"{n:,} rows, folder", write_log(scratch / str(n), n), scratch) for n in sizes)
    print(f"\nTen times the rows: {large[0] / small[0]:.1f} times the wall time, {large[1] / small[1]:.1f} the CPU.")


def formats(scratch):
    rows = pl.scan_parquet(write_log(scratch / "folder", 10**7))
    rows.sink_parquet(scratch / "log.parquet")
    rows.sink_csv(scratch / "log.csv")
    print_header(*LEARN_HEADER)
    learn_row("one Parquet file", scratch / "log.parquet", scratch)
    learn_row("one CSV file", scratch / "log.csv", scratch)
    learn_row("a frame in memory", scratch / "log.parquet", scratch, as_frame=True)


def best_time(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def lstd(scratch):
    """A row costs k^2 operations in the Gram matrix, which is symmetric, and 2 k^2 in the flows."""
    square = np.random.default_rng(0).random((2500, 2500))
    print_header(
        "rows", "features", "matrix product GFLOP/s", "moments s", "share of it", "whole call s", "share of it"
    )
    for rows, degree in ((2_000_000, 2), (500_000, 3), (200_000, 4)):
        log = bellfit.read_log(drawn(WORLD, rows, 0))
        sample, linear = Sample.of(log), bellfit.Linear(bellfit.Polynomial(degree))
        features = linear.feature_map(sample, np.random.default_rng(0))(sample.states)
        chances = np.eye(3)[np.digitize(sample.states[:, 0], [-1, 1])]
        size, alone = features.shape[1], best_time(lambda: moments(sample, features, chances))  # noqa: B023
        features = None

        def policy(frame):
            return np.eye(3)[np.digitize(frame["sensor_0"], [-1, 1])]

        whole = best_time(lambda: bellfit.lstd(log, policy, linear, gamma=WORLD.gamma), 1)  # noqa: B023
        rate = 2 * len(square) ** 3 / best_time(lambda: square @ square)
        least = 3 * sample.rows * size**2 / rate
        cells = f"{alone:.2f}", f"{least / alone:.0%}", f"{whole:.1f}", f"{least / whole:.0%}"
        print_row(f"{rows:,}", size, f"{rate / 1e9:.0f}", *cells)


class Metered(DaskWorkers):
    """Counts the bytes of each pass over the parts: the job, sent once to each worker, and what comes back."""

    def __init__(self, client):
        super().__init__(client)
        self.passes, self.jobs, self.sent, self.received = Counter(), Counter(), Counter(), Counter()

    def map(self, job, *columns):
        inner = job
        while hasattr(inner, "func"):
            inner = inner.func
        name = inner.__name__.strip("_")
        if name == "sums":
            name = f"sums of a {type(job.args[0].function).__name__}"
        self.passes[name] += 1
        self.sent[name] += len(cluster.packed(job))
        for outcome in super().map(job, *columns):
            self.jobs[name] += 1
            self.received[name] += len(cluster.packed(outcome))
            yield outcome


def traffic(scratch):
    from distributed import Client

    folder = write_log(scratch / "spread", 2_000_000)
    with local_cluster(2) as started, Client(started) as client:
        workers = Metered(client)
        spread = bellfit.learn(folder, gamma=WORLD.gamma, cluster=workers)
        between = sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())
    print_header("job", "passes", "MB to a worker, a pass", "MB back from a part, a pass", "MB back in all")
    for name, passes in workers.passes.items():
        sent, received = workers.sent[name] / 1e6, workers.received[name] / 1e6
        print_row(name, passes, f"{sent / passes:.2f}", f"{received / workers.jobs[name]:.2f}", f"{received:.0f}")
    print(f"\nAll that workers sent, to each other and to the client: {between / 1e6:.0f} MB.")
    print(
        f"The same result as on one machine: {spread.to_dict() == bellfit.learn(folder, gamma=WORLD.gamma).to_dict()}"
    )


def coverage(scratch, runs=20):
    """Parts are a fiftieth of the log, as with 5 million rows. The pilot is far smaller, and so coarser."""
    chunks.PART_ROWS = 5000
    print_header("world", "estimator", "value held", "logged value held", "improvement held", "median width", "truth")
    for world in (Stock(), Machine(), Dosing(), Offers(), Pricing(), Adverts(), WORLD):
        target, rng = world.following(world.proposal), np.random.default_rng(0)
        value, logged = (
            np.mean([world.returns(policy, 10**6 // (world.horizon or 20), rng).mean() for _ in range(8)])
            for policy in (target, world.following(world.habit, 0.5))
        )
        truths, held, widths = {"value": value, "logged_value": logged, "improvement": value - logged}, Counter(), []
        for seed in range(runs):
            result = bellfit.evaluate(
                world.read(drawn(world, 250_000, seed)), world.as_function(target), gamma=world.gamma
            )
            for name, truth in truths.items():
                interval = getattr(result, name)
                held[name] += interval.low is not None and interval.low <= truth <= interval.high
            widths.append(np.inf if result.value.low is None else result.value.high - result.value.low)
        counts = [f"{held[name]} of {runs}" for name in truths]
        print_row(type(world).__name__, result.method, *counts, f"{np.median(widths):.3g}", f"{value:.4g}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ("learn", "lstd", "traffic"):
            {one.__name__: one for one in (learn, formats, lstd, traffic, coverage)}[part](Path(folder))
