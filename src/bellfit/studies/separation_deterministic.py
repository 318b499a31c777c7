"""The first exponential separation: deterministic rewards against random ones."""

from functools import partial

import numpy as np

from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.vectors import DualBCH
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import rarely, regression_success

STATEMENT = (
    "Linear q* is easy when the rewards are deterministic too, and exponentially hard when only the transitions are."
)
SOURCE = "Proposal, Section 3"


def run(*, seed: int = 0, runs: int = 100, horizon: int = 30, deterministic: bool = True) -> Finding:
    rng, code = np.random.default_rng(seed), DualBCH(128)
    easy, hard = (partial(LowerBoundTree, code, horizon, noisy=noisy) for noisy in (not deterministic, True))
    successes = [regression_success(make, code.dimension, runs, rng) for make in (easy, hard)]
    return Finding(
        [
            equal("success with deterministic rewards", measured=successes[0], predicted=1),
            rarely(
                "success with Bernoulli rewards",
                measured=successes[1],
                predicted=hard(0).success_bound(code.dimension),
                runs=runs,
            ),
        ],
        f"One regression planner gets {code.dimension} queries, one for each dimension, on the same tree of {horizon} "
        f"stages and {code.count:,} actions. It shows that the easy side is easy. For the hard side the ceiling holds "
        "for any planner; the run shows only that this one obeys it.",
        bars(
            ["deterministic rewards", "Bernoulli rewards"],
            {"regression": successes},
            ylabel="chance to name the secret",
        ),
    )
