"""An invertible LSTD matrix is necessary."""

import math

import numpy as np

from bellfit.instances.linear_evaluation import lstd_factor, singular_lstd
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact, same_data

STATEMENT = "Where LSTD's matrix is singular, every estimator can have an infinite factor, although ||Pi P|| is finite."
SOURCE = "Proposal, Lemma 6.5"
KIND = "exact"


def run(*, seed: int = 0, coverage: float = 0.0) -> Finding:
    family = [singular_lstd(reward, 0.5, coverage=coverage) for reward in (-1, 0, 1)]
    factors = [lstd_factor(problem) for problem in family]
    spread = np.sqrt(np.sum(family[0].mu * (family[2].q - family[0].q) ** 2))
    return Finding(
        [
            same_data(family),
            exact("misspecification", [each.best_error for each in factors], 0),
            equal("least singular value", measured=factors[2].sigma_min, predicted=0),
            equal("||Pi P||", measured=factors[2].projected_norm, predicted=math.sqrt(30)),
            equal("distance between the values on the data", measured=spread, predicted=4 * math.sqrt(5 / 216)),
        ],
        "Three reconstructed problems give exactly the same data and have different, exactly linear values. So any "
        "answer errs on one where the best error is 0. For this family that is a complete argument. It needs signed "
        "rewards: with the rewards in [0, 1] of Definition 2.1 the lemma is false.",
    )
