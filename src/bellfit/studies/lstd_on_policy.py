"""The classical bound for data from the stationary distribution."""

import numpy as np

from bellfit.instances.linear_evaluation import lstd_factor
from bellfit.instances.random_problems import worst_rewards
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import lstd_ratio

STATEMENT = "On-policy, LSTD's error is at most 1 / sqrt(1 - gamma^2) times that of the best linear fit."
SOURCE = "Proposal, Section 6; Tsitsiklis and Van Roy (1997)"
KIND = "run"


def run(*, seed: int = 0, chains: int = 40, on_policy: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    gammas = np.array([0.3, 0.5, 0.7, 0.9, 0.97])
    problems = [[worst_rewards(rng, gamma, on_policy=on_policy) for _ in range(chains)] for gamma in gammas]
    worst = np.array([max(map(lstd_ratio, row)) for row in problems])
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
                measured=max(lstd_factor(each).projected_norm for row in problems for each in row),
                predicted=1,
                tolerance=1e-9,
            ),
        ],
        f"Runs lstd on {chains} random chains at each discount, with exactly stationary data and the "
        "worst rewards. Theorem 6.2 does not imply this bound: its own can be larger on the same chain.",
        lines(
            gammas,
            {"largest factor": worst},
            {"1 / sqrt(1 - gamma^2)": ceilings},
            xlabel="discount",
            ylabel="error over the best fit's",
        ),
    )
