"""Forest FQI, `act` and the whole of `bellfit learn`, beside FQI around scikit-learn. About ten minutes.

python benchmarks/forest.py [PROBLEM ...]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from extra_trees import Peer
from tables import print_table

import bellfit
from bellfit.instances.worlds import business, control, operations

ITERATIONS = 100
PROBLEMS = {  # the world, and the rows of its uniformly random log
    "CartPole": (control.CartPole(), 100_000),
    "Acrobot": (control.Acrobot(), 100_000),
    "MountainCar": (control.MountainCar(), 30_000),
    "Dosing": (business.Dosing(), 20_000),
    "Fishery": (operations.Fishery(), 20_000),
}


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def random_table(world, rows):
    policy, rng = world.following(world.habit, 1.0), np.random.default_rng(0)
    length = len(world.table(policy, 300, rng)) / 300
    return world.table(policy, round(rows / length), rng).drop("propensity")


def mean_return(world, policy):
    """Undiscounted within the time limit for the control tasks, as is usual, and discounted for the others."""
    rng = np.random.default_rng(1)
    if world.length < 100:
        returns = world.returns(policy, 2000, rng)
    else:
        returns = world.table(policy, 200, rng).group_by("episode").sum()["reward"].to_numpy()
    return f"{returns.mean():.4g} ± {returns.std() / np.sqrt(len(returns)):.1g}"


def whole_command(table, gamma):
    """Return the seconds and the peak megabytes of `bellfit learn`, from a CSV file to the three outputs."""
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(log := Path(folder, "log.csv"))
        command = [Path(sys.executable).with_name("bellfit"), "learn", log, "--gamma", str(gamma), "--out", folder]
        # A small launcher in between, since a child's peak starts from its parent's.
        launcher = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
        launcher += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        peak, seconds = timed(lambda: subprocess.check_output([sys.executable, "-c", launcher, *command]))
    return seconds, int(peak) / 1024


def compare(name):
    world, rows = PROBLEMS[name]
    table = random_table(world, rows)
    log = world.read(table)
    fit, ours = timed(lambda: bellfit.fqi(log, bellfit.Forest(), gamma=world.gamma, iterations=ITERATIONS))
    peer, theirs = timed(lambda: Peer(log, world.gamma, ITERATIONS))
    states = table.sample(100_000, with_replacement=True, seed=0)
    encoded = log.schema.encode(states).astype(np.float32)
    acting = min(timed(lambda: fit.policy.act(states))[1] for _ in range(3))
    predicting = min(timed(lambda: peer.q(encoded))[1] for _ in range(3))
    order = log.schema.action_codes(list(world.actions))
    greedy = world.following(lambda state: peer.q(log.schema.encode(state))[:, order].argmax(axis=1))
    returns = mean_return(world, world.acting(fit.policy)), mean_return(world, greedy)
    row = [name, f"{log.transitions:,}", f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.0f}", *returns]
    row.append(f"{predicting / acting:.1f}")
    if rows < 100_000:
        return [*row, "-", "-"]
    seconds, megabytes = whole_command(table, world.gamma)
    return [*row, f"{seconds:.1f} s, {megabytes:.0f} MB", f"{theirs / seconds:.1f}"]


def main():
    warnings.simplefilter("ignore", bellfit.AccuracyWarning)  # Both sides stop after the same count.
    small = random_table(control.CartPole(), 8000)
    print(f"First call, with any compiling: {timed(lambda: bellfit.learn(small))[1]:.1f} s on {os.cpu_count()} cores\n")
    header = ["problem", "rows", "bellfit (s)", "scikit-learn (s)", "times faster", "return", "its return"]
    print_table([*header, "act, times faster", "whole learn", "times faster"], map(compare, sys.argv[1:] or PROBLEMS))


if __name__ == "__main__":
    main()
