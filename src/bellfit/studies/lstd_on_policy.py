"""The classical bound for data from the stationary distribution."""

import numpy as np

from bellfit.instances.linear_evaluation import lstd_factor
from bellfit.instances.random_problems import worst_rewards
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = "On-policy, LSTD's error is at most 1 / sqrt(1 - gamma^2) times that of the best linear fit."
SOURCE = "Proposal, Section 6; Tsitsiklis and Van Roy (1997)"


def run(*, seed: int = 0, chains: int = 50, on_policy: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    gammas = np.array([0.3, 0.5, 0.7, 0.9, 0.97])
    factors = [[lstd_factor(worst_rewards(rng, gamma, on_policy=on_policy)) for _ in range(chains)] for gamma in gammas]
    worst = np.array([max(each.ratio for each in row) for row in factors])
    ceilings = 1 / np.sqrt(1 - gammas**2)
    return Finding(
        [
            at_most(
                "largest factor, as a share of the bound",
                measured=(worst / ceilings).max(),
                predicted=1,
                tolerance=1e-9,
            ),
            at_most(
                "largest ||Pi P||",
                measured=max(each.projected_norm for row in factors for each in row),
                predicted=1,
                tolerance=1e-9,
            ),
        ],
        f"Solves LSTD exactly on {chains} random chains at each discount, with the stationary distribution and the "
        "worst rewards. Theorem 6.2 does not imply this bound: its own can be larger on the same chain.",
        lines(
            gammas,
            {"largest factor": worst},
            {"1 / sqrt(1 - gamma^2)": ceilings},
            xlabel="discount",
            ylabel="error over the best fit's",
        ),
    )
