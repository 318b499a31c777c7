"""OLIVE's rounds are bounded by the Bellman rank, not by the size of the class."""

import numpy as np

from bellfit.instances.online.problems import combination_lock, needle_tree
from bellfit.online.elimination import olive
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = "With Bellman rank 1, OLIVE finds the best of A^H functions after following at most H others."
SOURCE = "Slides, Bellman rank; Jiang, Krishnamurthy, Agarwal, Langford and Schapire (2017)"
KIND = "run"


def run(*, seed: int = 0, low_rank: bool = True) -> Finding:
    horizons = np.array([2, 4, 6])
    rounds, losses = np.zeros((2, len(horizons), 3))
    for row, repeat in np.ndindex(rounds.shape):
        horizon = int(horizons[row])
        each = 3 * seed + repeat
        problem = combination_lock(horizon, 3, seed=each) if low_rank else needle_tree(horizon, seed=each)
        found = olive(problem.mdp, problem.functions, seed=each)
        rounds[row, repeat] = len(np.unique(found.choices, axis=0)) - 1
        losses[row, repeat] = problem.loss(found.actions)
    return Finding(
        [
            at_most("most functions refuted in turn, over H", measured=(rounds.T / horizons).max(), predicted=1),
            at_most("largest loss of the policy returned", measured=losses.max(), predicted=0, tolerance=1e-9),
        ],
        "Locks with 3 actions and up to 6 steps, whose class has up to 729 members and V-type Bellman rank 1. The "
        "published bound has a further logarithm, which these locks do not need.",
        lines(
            horizons,
            {"most refuted in turn": rounds.max(axis=1)},
            {"H times the rank": horizons},
            xlabel="H",
            ylabel="functions",
        ),
    )
