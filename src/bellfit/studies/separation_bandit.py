"""The second exponential separation: one step against many."""

from functools import partial

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import DualBCH
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding
from bellfit.studies.frame.measures import mostly, rarely, regression_success

STATEMENT = (
    "A linear bandit is easy however many arms it has, and the same features with a long horizon are exponentially "
    "hard."
)
SOURCE = "Proposal, Section 3"
KIND = "run"


def run(*, seed: int = 0, runs: int = 50, dimension: int = 128, terms: int = 3, easy_horizon: int = 1) -> Finding:
    rng = np.random.default_rng(seed)
    code = DualBCH(dimension, terms)
    horizon = 30
    queries = 80 * dimension
    easy, hard = (partial(LowerBoundTree, code, each) for each in (easy_horizon, horizon))
    successes = [regression_success(make, queries, runs, rng) for make in (easy, hard)]
    return Finding(
        [
            mostly("success on the bandit", measured=successes[0], predicted=0.95, runs=runs),
            rarely(
                f"success at H = {horizon}", measured=successes[1], predicted=hard(0).success_bound(queries), runs=runs
            ),
        ],
        f"Least squares on a basis gets {queries:,} noisy queries to find one of {code.count:,} actions. It shows "
        "that the easy side is easy. For the hard side the ceiling holds for any planner; the run shows only that "
        "this one obeys it.",
        bars(["one step", f"{horizon} steps"], {"regression": successes}, ylabel="chance to name the secret"),
    )
