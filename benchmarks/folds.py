"""What the folds of `learn` gain in width over a holdout, and what they cost in time.

    python benchmarks/folds.py width
    python benchmarks/folds.py speed SOURCE

SOURCE is the `src` folder of another release, such as a checkout of 0.1.0. Each side runs in a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import problems
from tables import print_table

import bellfit

ROOT = Path(__file__).parents[1]
WORLDS = [name for name in problems.PROBLEMS if name not in (*problems.CONTROL, "Sepsis")]
SEEDS = 5
TIMED = """
import json, sys, time, bellfit
def seconds(path, gamma):
    log = bellfit.read_log(path)
    start = time.process_time()
    bellfit.learn(log, gamma=gamma)
    return time.process_time() - start
print(json.dumps([min(seconds(*job) for _ in range(2)) for job in json.loads(sys.argv[1])]))
"""


def drawn(name, episodes, seed=0):
    table = problems.world_of(name).table(problems.behaviour_of(name, 0.6), episodes, np.random.default_rng(seed))
    return table.drop("propensity")


def widths(name, seed):
    """Return the improvement's width by folds, and on 30% of the episodes after learning from the others."""
    world = problems.world_of(name)
    episodes = 1400 if world.horizon == 1 else 300
    table = drawn(name, episodes, seed)
    is_held = pl.col("episode") % 10 < 3
    folded = bellfit.learn(world.read(table), gamma=world.gamma, seed=seed)
    policy = bellfit.learn(world.read(table.filter(~is_held)), gamma=world.gamma, seed=seed).policy
    held = bellfit.evaluate(world.read(table.filter(is_held)), policy, gamma=world.gamma, seed=seed)
    return [np.inf if one.low is None else one.high - one.low for one in (folded.improvement, held.improvement)]


def width():
    ratios = {name: np.divide(*np.median([widths(name, seed) for seed in range(SEEDS)], axis=0)) for name in WORLDS}
    ratios["geometric mean"] = np.exp(np.mean(np.log(list(ratios.values()))))
    print_table(["problem", "width over a holdout's"], [[name, f"{ratio:.2f}"] for name, ratio in ratios.items()])


def speed(other):
    with tempfile.TemporaryDirectory() as folder:
        jobs = {"the demo's log": (str(ROOT / "examples/machines.csv"), 0.95)}
        for name, episodes in {"Machine": 2600, "Dosing": 4200, "Queue": 2150, "Stock": 3450, "Fishery": 2950}.items():
            drawn(name, episodes).write_parquet(path := f"{folder}/{name}.parquet")
            jobs[name] = (path, problems.world_of(name).gamma)
        command = [sys.executable, "-c", TIMED, json.dumps(list(jobs.values()))]
        ours, theirs = (
            json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))
            for source in (ROOT / "src", other)
        )
    rows = zip(jobs, ours, theirs, strict=True)
    print_table(
        ["log", "CPU seconds", "the other's", "ratio"],
        [[name, f"{own:.2f}", f"{before:.2f}", f"{own / before:.2f}"] for name, own, before in rows],
    )


if __name__ == "__main__":
    {"width": width, "speed": speed}[sys.argv[1]](*sys.argv[2:])
