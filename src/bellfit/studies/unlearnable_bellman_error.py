"""Without realizability, the data do not determine the Bellman error."""

import numpy as np

from bellfit.instances.linear_evaluation import unlearnable_pair
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact, same_data

STATEMENT = (
    "A learner that sees only value profiles cannot learn the Bellman error of a class that misses the truth, even "
    "from infinite data."
)
SOURCE = "Slides, Attempt 2; Sutton and Barto (2018)"
KIND = "exact"


def run(*, seed: int = 0, gamma: float = 0.5, masked: bool = True) -> Finding:
    pair = unlearnable_pair(gamma)
    minimisers = []
    for problem in pair:
        features = np.asarray(problem.features)
        root = np.sqrt(problem.mu)
        residuals = features - gamma * (problem.mdp.transitions @ features)
        minimisers.append(np.linalg.lstsq(root * residuals, root * problem.mdp.rewards)[0][:, 0])
    errors = [problem.bellman_error(np.zeros(problem.mu.shape)) for problem in pair]
    return Finding(
        [
            same_data(pair, aliased=masked),
            equal("squared Bellman error of f = 0 in the first model", measured=errors[0], predicted=0),
            equal("the same in the second", measured=errors[1], predicted=2 / 3),
            exact(
                "distance of the minimisers from their closed forms",
                minimisers,
                np.array([[0, 0], [-2, 1]]) * gamma / (2 + 2 * gamma + 2 * gamma**2),
            ),
        ],
        "The two laws of a masked row are compared exactly and are the same, yet the Bellman errors and their "
        "minimisers differ. For this reconstructed pair that is a complete argument.",
    )
