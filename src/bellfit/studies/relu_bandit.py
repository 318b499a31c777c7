"""One ReLU hides the best action."""

import math

import numpy as np

from bellfit.bandits.relu import ReluBandit
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = "In a bandit that one ReLU realizes, the chance that an action pays anything is exponentially small in d."
SOURCE = "Proposal, Section 7; Dong, Yang and Ma (2021)"


def run(*, seed: int = 0, cap: float = 0.5) -> Finding:
    dimensions = np.array([3, 10, 20, 30])
    draws = 40_000
    rng = np.random.default_rng([seed, 1])
    bandits = [ReluBandit(int(each), cap, seed=seed) for each in dimensions]
    hits = []
    for bandit in bandits:
        actions = rng.standard_normal((draws, len(bandit.theta)))
        hits.append((bandit.pull(actions / np.linalg.norm(actions, axis=1, keepdims=True)) > 0).mean())
    probabilities = np.array([bandit.hit_probability for bandit in bandits])
    return Finding(
        [
            at_most(
                "largest error of the formula, in standard errors",
                measured=(abs(hits - probabilities) / np.sqrt(probabilities / draws)).max(),
                predicted=4,
            ),
            at_most(
                "share of actions that pay at d = 30, against exp(-d / 8)",
                measured=hits[-1],
                predicted=math.exp(-30 / 8),
            ),
        ],
        "The reward is max(0, theta . a - 1/2). An action that pays nothing says almost nothing, so n adaptive actions "
        "find a reward with at most n times this chance. The offset is essential: without it half of all actions pay.",
        lines(
            dimensions,
            {"sampled": hits},
            {"formula": probabilities},
            xlabel="d",
            ylabel="chance of a reward",
            logy=True,
        ),
    )
