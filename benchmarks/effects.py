"""`learn` on confounded one-step logs whose main effects outweigh what the action changes.

    python benchmarks/effects.py [RUNS]

The learners were tuned on worlds like the first five. The others were written afterwards.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from tables import print_table

import bellfit


class World(NamedTuple):
    rows: int
    columns: int
    main: Callable
    effect: Callable
    is_binary: bool = False

    def means(self, x):
        linear = np.column_stack([self.main(x), self.main(x) + self.effect(x)])
        return expit(linear) if self.is_binary else linear


WORLDS = {
    "2 of 40 columns": World(2000, 40, lambda x: x[0] + x[1] ** 2, lambda x: 0.5 * x[2] + 0.5 * (x[3] > 0) - 0.25),
    "weak slopes": World(3000, 10, lambda x: 2 * x[0] + x[1], lambda x: 0.15 * x[2] + 0.1 * x[3] + 0.03),
    "8 small slopes": World(2000, 15, lambda x: x.sum(axis=0) / 3, lambda x: x[::2].sum(axis=0) / 8),
    "a corner": World(2000, 10, lambda x: 2 * abs(x[0]) + x[1] * x[2], lambda x: (x[3] > 0) * (x[4] > -0.5) - 0.4),
    "500 rows": World(500, 8, lambda x: x[0], lambda x: 0.7 * x[1]),
    "a band, yes or no": World(
        5000, 12, lambda x: x[0] - 1 + 0.5 * x[5], lambda x: 1.2 * (abs(x[6]) < 0.7) - 0.6, True
    ),
    "a product": World(2500, 20, lambda x: np.exp(x[0] / 2) + np.maximum(x[1], x[2]), lambda x: 0.5 * x[0] * x[7]),
    "300 rows, 30 columns": World(300, 30, lambda x: x[0] + x[1], lambda x: 0.2 + 0.6 * np.tanh(x[2] - x[3])),
    "no effect": World(1500, 20, lambda x: x[0] + np.sin(2 * x[1]) + x[2] * x[3], lambda x: 0),
    "no effect, yes or no": World(3000, 6, lambda x: x[0] - 2, lambda x: 0, True),
}


def propensity(x):
    return 0.15 + 0.7 * expit(1.5 * x[0] - 0.5 * x[2])


def run(world, seed):
    rng = np.random.default_rng([seed, world.rows, world.columns])
    x = rng.normal(size=(world.columns, world.rows))
    action = 1 * (rng.random(world.rows) < propensity(x))
    mean = world.means(x)[np.arange(world.rows), action]
    reward = 1.0 * (rng.random(world.rows) < mean) if world.is_binary else mean + rng.normal(size=world.rows)
    log = bellfit.read_log(pl.DataFrame(x.T, orient="row").with_columns(action=action, reward=reward), horizon=1)
    result = bellfit.learn(log, seed=seed)

    others = rng.normal(size=(world.columns, 50_000))
    untreated, treated = world.means(others).T
    effect = treated - untreated
    actions = np.array(result.policy.act(pl.DataFrame(others.T, orient="row")))
    gain = np.mean((actions - propensity(others)) * effect)
    best = np.mean(((effect > 0) - propensity(others)) * effect)
    truths = [(result.value, np.mean(untreated + actions * effect)), (result.improvement, gain)]
    holds = [one.estimate is not None and one.low <= truth <= one.high for one, truth in truths]
    return *holds, result.recommendation == "adopt", gain / best if best else np.nan


def row(name, runs):
    *shares, closed = np.mean([run(WORLDS[name], seed) for seed in range(runs)], axis=0)
    return [name, *(f"{share:.0%}" for share in shares), "-" if np.isnan(closed) else f"{closed:.2f}"]


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 60
    print_table(["world", "value", "improvement", "adopt", "gap closed"], (row(name, runs) for name in WORLDS))
