"""One ReLU hides the best action."""

import numpy as np

from bellfit.bandits.relu import ReluBandit, search_then_solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import mostly, rarely

STATEMENT = "In a bandit that one ReLU realizes, finding a good action takes a number of pulls exponential in d."
SOURCE = "Proposal, Section 7; Dong, Yang and Ma (2021)"
KIND = "run"

_PULLS = 1000


def run(*, seed: int = 0, cap: float = 0.5, runs: int = 100) -> Finding:
    """The ceilings are those of a cap of 1/2. With a `cap` of 1 the ReLU has no offset."""
    dimensions = np.array([10, 20, 30, 40, 50, 60])
    successes = np.array([_success(each, cap, range(seed * runs, (seed + 1) * runs)) for each in dimensions.tolist()])
    hits = np.array([ReluBandit(each).hit_probability for each in dimensions.tolist()])
    ceilings = np.minimum(1, _PULLS * hits)
    expected = 1 - (1 - hits) ** (_PULLS - dimensions)
    middle = int(np.abs(expected - 0.5).argmin())
    return Finding(
        [
            at_most(
                "largest probability that a pull pays, over exp(-d / 8)",
                measured=(hits * np.exp(dimensions / 8)).max(),
                predicted=1,
            ),
            mostly("success at d = 10, as a control", measured=successes[0], predicted=expected[0], runs=runs),
            mostly(
                f"success at d = {dimensions[middle]}, against that of a random search",
                measured=successes[middle],
                predicted=expected[middle],
                runs=runs,
            ),
            rarely(f"success at d = {dimensions[-1]}", measured=successes[-1], predicted=ceilings[-1], runs=runs),
        ],
        "The reward is max(0, theta . a - 1/2). An action that pays nothing says almost nothing, so n adaptive actions "
        f"find a reward with at most n times the probability of one. A learner with {_PULLS:,} pulls searches at "
        "random and then solves for theta, and comes close to that ceiling. The offset is essential: without it half "
        "of all actions pay, and the same learner needs about d pulls.",
        lines(
            dimensions,
            {"search, then solve": successes},
            {"bound on any learner": ceilings},
            xlabel="d",
            ylabel="probability to find the best action",
        ),
    )


def _success(dimension: int, cap: float, seeds: range) -> float:
    found = 0
    for seed in seeds:
        bandit = ReluBandit(dimension, cap, seed=seed)
        action = search_then_solve(bandit, pulls=_PULLS, seed=seed).action
        found += action is not None and bool(bandit.pull(action) > 0.999 * cap)
    return found / len(seeds)
