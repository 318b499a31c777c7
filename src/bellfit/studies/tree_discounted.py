"""The endless tree, where the only clue is to hit the secret."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.tree_planners import scan_pairs
from bellfit.instances.vectors import Vectors, kerdock, near_orthogonal, simplex
from bellfit.mdp.solver import solve
from bellfit.simulators.meter import Counted, Meter
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import exact, measured_leak, mostly, rarely, regression_success

STATEMENT = (
    "At any discount of 2/3 or more, a planner with linear q* needs a number of queries exponential in the dimension."
)
SOURCE = "Proposal, Corollary 3.2.1"
KIND = "run"

_GAMMA = 2 / 3
_DEPTH = 8  # of the stage at which the regression looks


def run(*, seed: int = 0, runs: int = 60, dimensions: Sequence[int] = (8, 16, 32), endless: bool = True) -> Finding:
    """Unless `endless`, the tree ends where the regression looks."""
    rng = np.random.default_rng(seed)
    small = LowerBoundTree(simplex(4), None, 0, gamma=_GAMMA)
    table = small.tabulate(60)
    solution = solve(table.mdp, tol=1e-10)
    shallow = table.of_states(lambda state: state[0] <= 5)
    vectors = kerdock()
    family = [LowerBoundTree(vectors, None, secret, gamma=_GAMMA) for secret in range(vectors.count)]

    codes = [near_orthogonal(dimension) for dimension in dimensions]
    floors = np.array([code.count / 4 for code in codes])
    costs = [_mean_queries(code, runs, rng) for code in codes]

    code = near_orthogonal(128)
    on_cut, on_endless = (
        _regression_success(code, horizon, runs, rng) for horizon in (_DEPTH, None if endless else _DEPTH)
    )
    ceiling = LowerBoundTree(code, None, 0, gamma=_GAMMA).success_bound(code.dimension)
    return Finding(
        [
            exact(
                "largest |q* - phi . theta|",
                (table.of_pairs(small.features) @ small.theta)[shallow],
                solution.q[shallow],
            ),
            equal("optimal value", measured=solution.start_value, predicted=3 / 4),
            at_most("largest reward", measured=table.mdp.rewards.max(), predicted=1),
            equal(
                "probability that a query shows anything of the secret",
                measured=measured_leak(family, 10, rng),
                predicted=2 / vectors.count,
            ),
            # The secret's place is uniform, so a run's cost has a deviation of the floor over sqrt(3).
            equal(
                f"mean queries of the best search, among {codes[-1].count:,} actions",
                measured=costs[-1],
                predicted=floors[-1],
                tolerance=2 + 4 * floors[-1] / math.sqrt(3 * runs),
            ),
            mostly("success of regression where the tree ends, as a control", measured=on_cut, predicted=1, runs=runs),
            rarely("its success on the endless tree", measured=on_endless, predicted=ceiling, runs=runs),
        ],
        "An experiment cannot prove a lower bound. The exact solver confirms linearity in the first 5 of 60 stages. A "
        "sum over all secrets shows that a query tests two actions, so any planner needs a quarter as many queries as "
        "there are actions, on average. A search by pairs meets that floor. A regression on the features finds one of "
        f"{code.count:,} actions in {code.dimension} queries if the tree ends at stage {_DEPTH}, and gets nowhere if "
        "it does not. This form is a reconstruction.",
        lines(
            np.add(dimensions, 1),
            {"search by pairs": costs},
            {"bound on any planner": floors},
            xlabel="dimension",
            ylabel="mean queries",
            logy=True,
        ),
    )


def _mean_queries(code: Vectors, runs: int, rng: np.random.Generator) -> float:
    """Return what `scan_pairs` spends on a uniform secret, or infinity if it ever names a wrong one."""
    meter = Meter()
    layout = LowerBoundTree(code, None, 0, gamma=_GAMMA)
    for secret in rng.integers(code.count, size=runs).tolist():
        simulator = Counted(LowerBoundTree(code, None, secret, gamma=_GAMMA).simulator(rng), meter)
        if scan_pairs(simulator, layout, code.count) != secret:
            return math.inf
    return meter.samples / runs


def _regression_success(code: Vectors, horizon: int | None, runs: int, rng: np.random.Generator) -> float:
    """The planner takes the tree to end at `_DEPTH`. Rewards have no noise, so it needs one query a dimension."""
    tree = partial(LowerBoundTree, code, gamma=_GAMMA, noisy=False)
    return regression_success(partial(tree, horizon), code.dimension, runs, rng, layout=tree(_DEPTH, 0))
