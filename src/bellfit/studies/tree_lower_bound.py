"""Linear q* is not enough, even with a generative model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import kerdock, near_orthogonal
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.studies.frame.measures import exact, measured_leak, mostly, rarely, regression_success, some_of

STATEMENT = (
    "With only q* linear, a planner needs a number of queries that is exponential in the dimension or the horizon."
)
SOURCE = "Proposal, Theorem 3.2"
KIND = "run"

_ENOUGH = 200  # queries for each dimension, times the inverse of the last stage's signal


def run(
    *,
    seed: int = 0,
    runs: int = 25,
    dimension: int = 128,
    terms: int = 3,
    horizons: Sequence[int] = (4, 12, 20, 28, 36),
    noisy: bool = True,
) -> Finding:
    rng = np.random.default_rng(seed)
    small = LowerBoundTree(some_of(kerdock(), 16, rng), 4, 0)
    table = small.tabulate()
    solution = solve(table.mdp, tol=1e-10)
    family = [
        LowerBoundTree(vectors, 8, secret, noisy=noisy) for vectors in [kerdock()] for secret in range(vectors.count)
    ]

    code = near_orthogonal(dimension, terms)
    budgets = [round(_ENOUGH * dimension * 1.5**horizon) for horizon in horizons]
    makers = [partial(LowerBoundTree, code, horizon, noisy=noisy) for horizon in horizons]
    fixed = [regression_success(make, budgets[0], runs, rng) for make in makers]
    growing = [regression_success(make, budget, runs, rng) for make, budget in zip(makers, budgets, strict=True)]
    ceilings = [make(0).success_bound(budgets[0]) for make in makers]
    return Finding(
        [
            exact("largest |q* - phi . theta|", table.of_pairs(small.features) @ small.theta, solution.q),
            at_least(
                "loss of a wrong first action", measured=solution.v[0] - solution.q[0, 1:].max(), predicted=9 / 128
            ),
            at_most(
                "chance that a query shows anything of the secret",
                measured=measured_leak(family, 8, rng),
                predicted=family[0].leak,
            ),
            rarely(
                f"success at H = {horizons[-1]} with {budgets[0]:,} queries",
                measured=fixed[-1],
                predicted=ceilings[-1],
                runs=runs,
            ),
            mostly(
                "success with queries that grow as 1.5^H",
                measured=float(np.mean(growing)),
                predicted=0.9,
                runs=runs * len(horizons),
            ),
        ],
        "An experiment cannot prove a lower bound. The exact solver confirms that the tree is linear, and a sum over "
        "all 144 secrets gives the exact chance that a query shows anything. That chance bounds every planner. One "
        f"planner, a regression at the last stage, then runs on a tree with {code.count:,} actions in {dimension + 1} "
        "dimensions: a fixed budget stops working as the horizon grows, and one that grows exponentially keeps "
        "working.",
        lines(
            horizons,
            {f"regression, {budgets[0]:,} queries": fixed, "regression, queries grow as 1.5^H": growing},
            {f"bound on any planner, {budgets[0]:,} queries": ceilings},
            xlabel="horizon",
            ylabel="chance to name the secret",
        ),
    )
