"""bellfit's `evaluate` beside the FQE of scikit-learn's trees and of d3rlpy, on one log of each problem.

    python benchmarks/evaluation.py [PROBLEM ...]

d3rlpy runs in the environment of benchmarks/peers/network.txt. Neither peer gives an interval.
"""

import math
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import problems
from extra_trees import Peer
from tables import print_table

import bellfit
from bellfit.approx.standardiser import Standardiser
from bellfit.report.answer import in_words

HERE = Path(__file__).parent
SETTING = problems.Setting(500, 0.6, "proposal", 0.0, 1)  # d3rlpy evaluates only deterministic policies.


def by_d3rlpy(log, table, chances, gamma):
    rewards = table["reward"].to_numpy()
    scale = rewards.std() or 1.0
    arrays = {name: table[name].to_numpy().astype(np.float32) for name in ("terminated", "truncated")}
    arrays |= {"observations": np.hstack([log.states, chances]).astype(np.float32), "action": log.taken}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.npz")
        np.savez(path, **arrays, reward=rewards / scale, starts=log.starts, actions=len(log.actions), gamma=gamma)
        printed = subprocess.check_output(
            [HERE.parent / ".peers/network/bin/python", HERE / "d3rlpy_fqe.py", path], stderr=subprocess.DEVNULL
        )
    return scale * float(printed.splitlines()[-1])


def compare(name):
    world = problems.world_of(name)
    behaviour = problems.behaviour_of(name, SETTING.exploring)
    table = world.table(behaviour, problems.episodes_of(name, SETTING.episodes), np.random.default_rng(0))
    log, target = world.read(table.drop("propensity")), world.following(world.proposal)
    result = bellfit.evaluate(log, world.as_function(target), gamma=world.gamma)
    chances = result.evaluation.problem.first.probabilities
    # The peers get standardised numbers and one-hot categories.
    log = replace(log, states=Standardiser.of(log.schema, log.states)(log.states))
    iterations = world.horizon or math.ceil(math.log(0.01) / math.log(min(world.gamma, 0.99)))
    peer = Peer(log, world.gamma, iterations, chances, trees=10)
    trees = (peer.q(log.states[log.starts]) * chances[log.starts]).sum(axis=1).mean()
    truth, network = problems.true_value(name, target, 20_000), by_d3rlpy(log, table, chances, world.gamma)
    return [name, f"{truth:.4g}", in_words(result.value), f"{trees:.4g}", f"{network:.4g}"]


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in problems.PROBLEMS if name != "Sepsis"]
    print_table(["problem", "truth", "bellfit", "scikit-learn FQE", "d3rlpy FQE"], map(compare, names))
