"""Bandit simulations beside SMPyBandits: the same rule on the same arms, one thread, in CPU-seconds.

Needs .peers/bandits: see peers/bandits.txt. The peer is driven by a bare loop with the coins drawn ahead, which is
faster than its own evaluator. It runs in its own interpreter, which is why bellfit is imported only inside functions.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from tables import print_header, print_row

PEER = Path(__file__).parents[1] / ".peers/bandits/bin/python"
PULLS, ARMS, RUNS = 10_000, 100, 100
LEARNERS = ("greedy", "moss", "ucb")


def measure(play):
    """Return the seconds, and each run's regret. Both sides see the same uniform means."""
    start, regrets = time.process_time(), []
    for run in range(RUNS):
        rng = np.random.default_rng(run)
        means = rng.random(ARMS)
        regrets.append(PULLS * means.max() - play(means, rng))
    return time.process_time() - start, regrets


def run_peer(name):
    from SMPyBandits import Policies

    make = {
        "greedy": lambda: Policies.EmpiricalMeans(ARMS),
        "moss": lambda: Policies.MOSSH(ARMS, horizon=PULLS),
        "ucb": lambda: Policies.UCBH(ARMS, horizon=PULLS, alpha=4),
    }[name]

    def play(means, rng):
        policy, total, means = make(), 0.0, means.tolist()
        policy.startGame()
        for coin in rng.random(PULLS).tolist():
            arm = policy.choice()
            policy.getReward(arm, float(coin < means[arm]))
            total += means[arm]
        return total

    np.random.seed(0)  # noqa: NPY002  The peer breaks ties with the global generator.
    return measure(play)


def main():
    from bellfit import BanditLearner

    start = time.process_time()
    BanditLearner(pulls=4).simulate(np.ones(4), 4)
    print(f"First call, with any compiling: {time.process_time() - start:.1f} s")
    print_header("learner", "pulls/s", "SMPyBandits", "ratio", "regret (standard error)", "SMPyBandits' regret")
    for name in LEARNERS:
        printed = subprocess.run([PEER, __file__, name], capture_output=True, text=True, check=True).stdout
        peer_seconds, peer_regrets = json.loads(printed.splitlines()[-1])

        def play(means, rng, name=name):
            return BanditLearner(name, pulls=PULLS, arms=ARMS, seed=rng).simulate(means, PULLS)

        seconds, regrets = measure(play)
        ours, theirs = (f"{np.mean(x):,.0f} ({np.std(x, ddof=1) / RUNS**0.5:.0f})" for x in (regrets, peer_regrets))
        print_row(
            name,
            f"{RUNS * PULLS / seconds:,.0f}",
            f"{RUNS * PULLS / peer_seconds:,.0f}",
            f"{peer_seconds / seconds:,.0f}",
            ours,
            theirs,
        )


if __name__ == "__main__":
    print(json.dumps(run_peer(sys.argv[1]))) if len(sys.argv) > 1 else main()
