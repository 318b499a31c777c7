"""Misspecification in a linear bandit is amplified by sqrt(d)."""

import math

import numpy as np

from bellfit.bandits.linear import amplifying_arms, design_fit, phased_elimination
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

STATEMENT = (
    "Means within eps of linear cost phased elimination about eps sqrt(d) a pull, and a fit can be that far off."
)
SOURCE = "Proposal, Section 7; Lattimore, Szepesvari and Weisz (2020)"


def run(*, seed: int = 0, true_error: float = 0.01) -> Finding:
    epsilon = 0.01
    dimensions = np.array([4, 16, 64])
    pulls = 10**8
    rng = np.random.default_rng(seed)
    misses = []
    regrets = []
    for dimension in dimensions.tolist():
        features, means = amplifying_arms(dimension, true_error)
        misses.append(design_fit(features, np.arange(dimension), np.ones(dimension), means[:-1])[-1] - means[-1])
        points = rng.standard_normal((200, dimension))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        means = points @ points[0] / 2 + true_error * rng.choice([-1, 1], len(points))
        regrets.append(phased_elimination(points, means, pulls=pulls, seed=seed).regret / pulls)
    bounds = np.sqrt(dimensions) * (epsilon + math.sqrt(math.log(200 * pulls) / pulls))
    return Finding(
        [
            equal("error of the fit at d = 64", measured=misses[-1], predicted=epsilon * 8),
            at_most(
                "largest regret over sqrt(d T log kT) + eps T sqrt(d)", measured=(regrets / bounds).max(), predicted=1
            ),
        ],
        "The fit is exact arithmetic on the d unit arms and their diagonal. The regret is simulated on 200 random arms "
        "for 10^8 pulls, against the published rate with its constants and its factor log T set to 1. Random arms are "
        "not the worst case.",
        lines(
            dimensions,
            {"error of the fit": misses, "regret a pull": regrets},
            {"eps sqrt(d)": epsilon * np.sqrt(dimensions)},
            xlabel="d",
            ylabel="reward",
            logx=True,
        ),
    )
