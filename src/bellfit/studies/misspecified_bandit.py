"""Misspecification in a linear bandit is amplified by sqrt(d)."""

import math

import numpy as np

from bellfit.bandits.linear import amplifying_arms, design_fit, lin_ucb, phased_elimination
from bellfit.instances.misspecified import needle_arms
from bellfit.instances.vectors import near_orthogonal
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import rarely, some_of

STATEMENT = (
    "Means within eps of linear cost phased elimination about eps sqrt(d) a pull, and no learner avoids that until it "
    "has tried most arms."
)
SOURCE = "Proposal, Section 7; Lattimore, Szepesvari and Weisz (2020)"
KIND = "run"

_EPSILON = 0.01
_LONG = 10**8
_SHORT = 640


def run(*, seed: int = 0, true_error: float = _EPSILON, linear: bool = False, runs: int = 8) -> Finding:
    """The random arms miss a linear function by `true_error`. With `linear`, the needle's means miss it by nothing."""
    rng = np.random.default_rng(seed)
    dimensions = np.array([4, 16, 64])
    regrets = np.array([_regret_on_random_arms(each, true_error, rng) for each in dimensions.tolist()])
    bounds = np.sqrt(dimensions) * (_EPSILON + math.sqrt(math.log(200 * _LONG) / _LONG))
    features, means = amplifying_arms(64, true_error)
    miss = design_fit(features, np.arange(64), np.ones(64), means[:-1])[-1] - means[-1]

    vectors = some_of(near_orthogonal(128), 4096, rng)
    gap = _EPSILON / vectors.coherence
    found = {"phased elimination": 0.0, "LinUCB": 0.0}
    for secret in rng.integers(vectors.count, size=runs).tolist():
        features, means = needle_arms(vectors, secret, _EPSILON, linear=linear)
        eliminating = phased_elimination(features, means, pulls=_SHORT, noise=0)
        optimistic = lin_ucb(features, means, pulls=_SHORT, noise=0, misfit=0 if linear else _EPSILON, bound=gap)
        for name, played in zip(found, (eliminating, optimistic), strict=True):
            found[name] += (played.counts[secret] > 0) / runs
    lasting = phased_elimination(features, means, pulls=_LONG, seed=seed).regret / _LONG
    return Finding(
        [
            equal("error of a fit at d = 64", measured=miss, predicted=_EPSILON * 8),
            at_most(
                "largest regret on random arms, over sqrt(d T log kT) + eps T sqrt(d)",
                measured=(regrets / bounds).max(),
                predicted=1,
            ),
            at_most(
                "distance of the needle's means from linear",
                measured=np.abs(means - gap * features @ features[secret]).max(),
                predicted=_EPSILON,
                tolerance=1e-9,
            ),
            at_least(
                "regret a pull on the needle, against eps sqrt(d) / 2",
                measured=lasting,
                predicted=_EPSILON * math.sqrt(vectors.dimension) / 2,
            ),
            *(
                rarely(f"{name} pulls the needle", measured=share, predicted=_SHORT / vectors.count, runs=runs)
                for name, share in found.items()
            ),
        ],
        "Phased elimination plays 200 random arms for 10^8 noisy pulls, against the published rate with its constants "
        f"and its factor log T set to 1. Then one of {vectors.count:,} near-orthogonal arms in 128 dimensions pays "
        f"eps sqrt(d / 2), and the others nothing. Phased elimination loses that much for good. With {_SHORT} pulls "
        "and no noise, neither it nor LinUCB finds the arm more often than a blind search, which bounds any learner. "
        "Both find it at once if the means are exactly linear.",
        lines(
            dimensions,
            {"regret a pull on random arms": regrets},
            {"its bound": bounds},
            xlabel="d",
            ylabel="reward",
            logx=True,
        ),
    )


def _regret_on_random_arms(dimension: int, error: float, rng: np.random.Generator) -> float:
    points = rng.standard_normal((200, dimension))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    means = points @ points[0] / 2 + error * rng.choice([-1, 1], len(points))
    return phased_elimination(points, means, pulls=_LONG, seed=int(rng.integers(2**31))).regret / _LONG
