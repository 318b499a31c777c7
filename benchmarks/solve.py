"""Time `FiniteMDP` and `solve` against QuantEcon's `DiscreteDP`, construction included, at an error of 1e-6.

Install the peer as benchmarks/peers/solve.txt says, then run `python benchmarks/solve.py [WORD ...]` to time the models
whose names hold one of the words. QuantEcon gets its best method and its best number of evaluation sweeps, in its
form with one row a pair. Only bellfit checks the model.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from operator import itemgetter
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.stats import poisson
from tables import print_header, print_row

from bellfit import FiniteMDP, solve

sys.path.append(str(Path(__file__).parents[1] / ".peers" / "solve"))
TOL = 1e-6


def random_sparse(states, actions=10, successors=5):
    rng = np.random.default_rng(0)
    pairs = states * actions
    chances = rng.random((pairs, successors))
    chances /= chances.sum(axis=1, keepdims=True)
    targets = rng.integers(states, size=pairs * successors, dtype=np.int32)
    first = np.arange(0, targets.size + 1, successors, dtype=np.int32)
    return sparse.csr_array((chances.ravel(), targets, first), (pairs, states)), rng.random((states, actions))


def from_entries(pairs, targets, chances, shape):
    entries = np.ravel(chances), (np.ravel(pairs).astype(np.int32), np.ravel(targets).astype(np.int32))
    matrix = sparse.csr_array(entries, shape=(shape[0] * shape[1], shape[0]))
    matrix.eliminate_zeros()
    return matrix


def grid(side, goal=None, slips=(0.8, 0.1, 0.0, 0.1)):
    """A move goes ahead, right, back or left with these chances. Steps cost 1 until the goal, or pay at random."""
    row, column = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.stack(
        [(row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1) for down, right in steps], 1
    )
    targets = moves[:, (np.arange(4)[:, None] + np.arange(4)) % 4]
    rewards = np.random.default_rng(0).random(moves.shape)
    if goal is not None:
        targets[goal], rewards[:], rewards[goal] = goal, -1.0, 0.0
    pairs = np.repeat(np.arange(moves.size), 4)
    return from_entries(pairs, targets, np.broadcast_to(slips, targets.shape), moves.shape), rewards


def dense(states, actions, signed=False):
    rng = np.random.default_rng(0)
    transitions = rng.random((states, actions, states))
    transitions /= transitions.sum(axis=2, keepdims=True)
    return transitions, rng.normal(size=(states, actions)) if signed else rng.random((states, actions))


def inventory(capacity, orders, demands=30):
    """Order up to the capacity at a fixed and a unit cost, then sell to a Poisson demand and pay for what is left."""
    stock, order, demand = np.meshgrid(np.arange(capacity + 1), np.arange(orders), np.arange(demands), indexing="ij")
    chances = np.broadcast_to(poisson.pmf(np.arange(demands), demands / 3), stock.shape)
    chances = chances / chances.sum(axis=2, keepdims=True)
    shelf = np.minimum(stock + order, capacity)
    left = np.maximum(shelf - demand, 0)
    rewards = (chances * (4.0 * (shelf - left) - 0.01 * left - 2.0 * order - 20.0 * (order > 0))).sum(axis=2)
    return from_entries(stock * orders + order, left, chances, rewards.shape), rewards


def queue(places, speeds=10):
    """Pay for each waiting job, and for the speed at which they are served."""
    length, speed = np.meshgrid(np.arange(places), np.linspace(0.2, 0.55, speeds), indexing="ij")
    targets = np.stack([length - 1, length, length + 1], axis=2).clip(0, places - 1)
    chances = np.stack([speed, 0.6 - speed, np.full(speed.shape, 0.4)], axis=2)
    pairs = np.repeat(np.arange(length.size), 3)
    return from_entries(pairs, targets, chances, length.shape), -0.01 * length - 10 * speed**2


# The goal lies where QuantEcon's ties already point. In the far corner it takes many times longer.
# The name, the model, the discount, the horizon, and whether QuantEcon's policy iteration ends within minutes.
FAMILIES = [
    ("random sparse, 100,000 x 10", lambda: random_sparse(100_000), 0.99, None, False),
    ("grid 300 x 300, one goal", lambda: grid(300, goal=0), 0.999, None, True),
    ("grid 300 x 300, random rewards", lambda: grid(300), 0.999, None, True),
    ("dense, 1,000 x 50", lambda: dense(1000, 50), 0.99, None, True),
    ("dense, 800 x 40, rewards of either sign", lambda: dense(800, 40, signed=True), 0.995, None, True),
    ("inventory, 2,001 x 100", lambda: inventory(2000, 100), 0.99, None, True),
    ("queue, 20,000 x 10", lambda: queue(20_000), 0.999, None, True),
    ("horizon 100, random sparse, 20,000 x 10", lambda: random_sparse(20_000), 1.0, 100, False),
]
SMALL = [
    ("small dense, 100 x 5", lambda: dense(100, 5), 0.95, None, True),
    ("small sparse, 100 x 5", lambda: random_sparse(100, 5), 0.95, None, True),
    ("small grid 10 x 10", lambda: grid(10, goal=0), 0.99, None, True),
]


def timed(run):
    """Return the best time of the runs that begin within half a second, and the values."""
    times = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        values = run()
        times.append(time.perf_counter() - start)
    return min(times), values


def peer_runs(transitions, rewards, gamma, horizon, with_policy_iteration):
    from quantecon.markov import DiscreteDP, backward_induction

    pairs = np.divmod(np.arange(rewards.size), rewards.shape[1])
    flat = transitions.reshape(rewards.size, -1)

    def build():
        return DiscreteDP(rewards.ravel(), flat, gamma, *pairs)

    def iterate(method, k=20):
        # Its epsilon bounds the policy's loss, which is twice the error of the values.
        return lambda: build().solve(method, epsilon=2 * TOL, max_iter=10**6, k=k).v

    if horizon:
        return {"backward induction": lambda: backward_induction(build(), horizon)[0][:-1]}
    runs = {f"modified policy iteration, k = {k}": iterate("mpi", k) for k in (320, 80, 40, 20, 10, 5)}
    return runs | ({"policy iteration": iterate("pi")} if with_policy_iteration else {})


def fastest(runs):
    """Return the best run's time, values and name. A run is cut off once it cannot be the best."""

    def cut_off(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, cut_off)
    results = []
    for name, run in runs.items():
        signal.setitimer(signal.ITIMER_REAL, 1 + 1.1 * min(results, key=itemgetter(0))[0] if results else 0)
        with contextlib.suppress(TimeoutError):
            results.append((*timed(run), name))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return min(results, key=itemgetter(0))


def compare(name, make, gamma, horizon, with_policy_iteration):
    transitions, rewards = make()
    ours, solution = timed(lambda: solve(FiniteMDP(transitions, rewards, gamma, horizon=horizon), TOL))
    theirs, values, method = fastest(peer_runs(transitions, rewards, gamma, horizon, with_policy_iteration))
    gap = np.abs(values - solution.v).max()
    assert gap <= 2 * TOL, f"{name}: the two solvers differ by {gap}"
    cells = name, f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", method, f"{theirs / ours:.1f}", f"{gap:.0e}"
    print_row(*cells)
    return theirs / ours


def first_call():
    """Return the seconds that a new process takes for a small model, with an empty cache of kernels and a full one."""
    code = "import bellfit as b; b.solve(b.FiniteMDP([[[0.5, 0.5]]] * 2, [[1], [3]], gamma=0.9))"
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            yield time.perf_counter() - start


def memory():
    transitions, rewards = random_sparse(1_000_000)
    model = sum(part.nbytes for part in (transitions.data, transitions.indices, transitions.indptr, rewards))
    tracemalloc.start()
    start = time.perf_counter()
    solve(FiniteMDP(transitions, rewards, 0.99), TOL)
    seconds, peak = time.perf_counter() - start, model + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\nOne million states by 10 actions: {seconds:.1f} s, with a peak of {peak / 1e6:,.0f} MB,", end=" ")
    print(f"{peak / model:.2f} times the model's own {model / 1e6:,.0f} MB.")


def main(words):
    warnings.filterwarnings("ignore", "infinite horizon solution methods are disabled")
    for model in (dense(200, 2), random_sparse(30), grid(20)):  # Compile both sides first.
        solve(FiniteMDP(*model, 0.999))
        for run in peer_runs(*model, 0.9, None, True).values():
            run()
    print_header("model", "bellfit, ms", "QuantEcon, ms", "its best method", "ratio", "largest difference")
    ratios = [compare(*case) for case in FAMILIES + SMALL if not words or any(word in case[0] for word in words)]
    if not words:
        print(f"\nGeometric mean over the large models: {np.exp(np.log(ratios[: len(FAMILIES)]).mean()):.1f}.")
        memory()
        print("\nA first small solve in a new process: {:.1f} s with compiling, then {:.1f} s.".format(*first_call()))


if __name__ == "__main__":
    main(sys.argv[1:])
