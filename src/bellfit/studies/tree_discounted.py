"""The endless tree, where the only clue is to hit the secret."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.tree_planners import scan
from bellfit.instances.vectors import kerdock, near_orthogonal, simplex
from bellfit.mdp.solver import solve
from bellfit.simulators.meter import Counted, Meter
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import exact, measured_leak

STATEMENT = (
    "At any discount of 2/3 or more, a planner with linear q* needs a number of queries exponential in the dimension."
)
SOURCE = "Proposal, Corollary 3.2.1"


def run(
    *, seed: int = 0, runs: int = 60, dimensions: Sequence[int] = (8, 16, 32), secret_share: float = 1.0
) -> Finding:
    """The secret is uniform over the first `secret_share` of the actions."""
    rng = np.random.default_rng(seed)
    gamma = 2 / 3
    stages = 60
    small = LowerBoundTree(simplex(4), None, 0, gamma=gamma)
    table = small.tabulate(stages)
    solution = solve(table.mdp, tol=1e-10)
    shallow = table.of_states(lambda state: state[0] <= 5)

    sizes = []
    costs = []
    for vectors in map(near_orthogonal, dimensions):
        meter = Meter()
        for secret in rng.integers(math.ceil(secret_share * vectors.count), size=runs).tolist():
            scan(Counted(LowerBoundTree(vectors, None, secret, gamma=gamma).simulator(rng), meter), vectors.count)
        sizes.append(vectors.count)
        costs.append(meter.samples / runs)
    family = [
        LowerBoundTree(vectors, None, secret, gamma=gamma) for vectors in [kerdock()] for secret in range(vectors.count)
    ]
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
                "chance that a query shows anything of the secret",
                measured=measured_leak(family, 10, rng),
                predicted=2 / 144,
            ),
            at_least(f"mean queries to find one of {sizes[-1]:,} actions", measured=costs[-1], predicted=sizes[-1] / 4),
        ],
        f"An experiment cannot prove a lower bound. The exact solver confirms linearity in the first 5 of {stages} "
        "stages. A sum over all secrets shows that a query tests exactly two actions, so any planner needs a quarter "
        "as many queries as there are actions, on average. A scan of the root takes about twice that. This form is a "
        "reconstruction.",
        lines(
            np.add(dimensions, 1),
            {"scan": costs},
            {"bound on any planner": np.divide(sizes, 4)},
            xlabel="dimension",
            ylabel="mean queries",
            logy=True,
        ),
    )
