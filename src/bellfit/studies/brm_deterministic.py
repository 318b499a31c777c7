"""With deterministic transitions, realizability is enough."""

from collections.abc import Sequence

import numpy as np

from bellfit.batch.bellman import fqi
from bellfit.batch.brm import brm, linear_brm
from bellfit.instances.finite_classes import doubling_chain
from bellfit.instances.random_problems import random_problem
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import slope

STATEMENT = (
    "Under deterministic transitions, residual minimisation finds q* in any class that holds it, even with noisy "
    "rewards."
)
SOURCE = "Slides, Checklist for a plausible construction"
KIND = "run"


def run(*, seed: int = 0, runs: int = 25, sizes: Sequence[int] = (500, 4000, 32_000), successors: int = 1) -> Finding:
    rng = np.random.default_rng(seed)
    errors = np.zeros((runs, len(sizes)))
    for number in range(runs):
        problem = random_problem(10, rng, successors=successors)
        features = np.dstack([problem.q - problem.q.mean(), np.ones((10, 2)), rng.normal(size=(10, 2, 2))])
        for column, size in enumerate(sizes):
            theta = linear_brm(problem.log(size, rng), features, gamma=0.9).theta
            errors[number, column] = np.sqrt(np.mean((features @ theta - problem.q) ** 2))
    typical = np.exp(np.log(errors).mean(axis=0))

    chain = doubling_chain(mean=0.501)
    assert chain.functions is not None
    log = chain.log(10_000, seed=None)
    first = {"state": [0]}
    return Finding(
        [
            equal(
                "exponent of the rows in BRM's error", measured=slope(sizes, typical), predicted=-0.5, tolerance=0.25
            ),
            equal(
                "BRM's value of the doubling chain",
                measured=brm(log, chain.functions, gamma=1).q(first).item(),
                predicted=0.5,
            ),
            equal(
                "FQI's, which holds the target fixed",
                measured=fqi(log, chain.functions, gamma=1).q(first).item(),
                predicted=1.012,
            ),
        ],
        f"Runs linear BRM on {runs} random deterministic models, with four features whose span holds q* but is not "
        "closed. Then runs both methods on the data and the class of the doubling chain, whose true value is 0.5.",
        lines(
            sizes,
            {"BRM": typical},
            {"rows^(-1/2)": typical[0] * np.sqrt(sizes[0] / np.array(sizes))},
            xlabel="rows",
            ylabel="RMS error of q",
            logx=True,
            logy=True,
        ),
    )
