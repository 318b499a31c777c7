"""The third exponential separation: deterministic rewards against random ones."""

from functools import partial

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import DualBCH, kerdock
from bellfit.planning.propagation import propagate_constraints
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import rarely, regression_success, some_of

STATEMENT = (
    "Linear q* is easy when the rewards are deterministic too, and exponentially hard when only the transitions are."
)
SOURCE = "Proposal, Section 3; Wen and Van Roy (2013)"
KIND = "run"


def run(*, seed: int = 0, runs: int = 100, horizon: int = 30, actions: int = 48, deterministic: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    code = DualBCH(128)
    easy, hard = (partial(LowerBoundTree, code, horizon, noisy=noisy) for noisy in (not deterministic, True))
    successes = [regression_success(make, code.dimension, runs, rng) for make in (easy, hard)]
    vectors = some_of(kerdock(), actions, rng)
    small = LowerBoundTree(vectors, 3, int(rng.integers(vectors.count)), noisy=not deterministic)
    online = propagate_constraints(
        small.simulator(),
        lambda state, step: [small.features(state, a) for a in range(small.actions)],
        3,
        bound=1,
        seed=seed,
    )
    return Finding(
        [
            at_most(
                "poor episodes of constraint propagation",
                measured=int(np.sum(online.returns < small.optimal_value - 1e-6)),
                predicted=len(small.theta),
            ),
            equal("its last return", measured=online.returns[-1], predicted=small.optimal_value),
            equal("success with deterministic rewards", measured=successes[0], predicted=1),
            rarely(
                "success with Bernoulli rewards",
                measured=successes[1],
                predicted=hard(0).success_bound(code.dimension),
                runs=runs,
            ),
        ],
        f"Wen and Van Roy's constraint propagation solves a deterministic tree of 3 stages and {actions} actions "
        f"online, with at most d poor episodes. "
        f"Then one regression planner gets {code.dimension} queries, one for each dimension, on "
        f"the same tree of {horizon} stages and {code.count:,} actions. It shows that the easy side is easy. For the "
        "hard side the ceiling holds for any planner; the run shows only that this one obeys it.",
        bars(
            ["deterministic rewards", "Bernoulli rewards"],
            {"regression": successes},
            ylabel="chance to name the secret",
        ),
    )
