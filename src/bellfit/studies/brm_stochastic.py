"""Random transitions bias residual minimisation."""

import numpy as np

from bellfit.batch.brm import descend, linear_brm
from bellfit.instances.finite_classes import fork
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, equal

STATEMENT = (
    "Under random transitions BRM is biased even with a table. The semi-gradient is not, and a double sample removes "
    "the bias."
)
SOURCE = "Slides, Checklist for a plausible construction"
KIND = "run"


def run(*, seed: int = 0, probability: float = 0.5) -> Finding:
    problem = fork(probability)
    log = problem.log(4000, seed=None)
    table = np.asarray(problem.features)[:, None]
    truth = problem.q[:3, 0]
    values = {
        "BRM": linear_brm(log, table, gamma=1).theta,
        "BRM, double sample": linear_brm(log, table, gamma=1, double_sample=True).theta,
        "semi-gradient": descend(log, table, through_target=False, steps=200, rate=1, gamma=1).theta,
    }
    errors = {name: np.abs(theta - truth).max() for name, theta in values.items()}
    return Finding(
        [
            equal("BRM's largest error", measured=errors["BRM"], predicted=0.25),
            equal("the semi-gradient's", measured=errors["semi-gradient"], predicted=0),
            equal("the double sample's", measured=errors["BRM, double sample"], predicted=0, tolerance=1e-3),
        ],
        "One state leads to either of two, which pay 1 and 0. Each of the 4,000 rows occurs its expected number of "
        "times, so the error is bias alone: BRM pulls the two values together to shrink the variance of its target.",
        bars(
            ["first state", "pays 1", "pays 0"],
            {"truth": truth, **{k: v.round(3) + 0.0 for k, v in values.items()}},
            ylabel="value",
        ),
    )
