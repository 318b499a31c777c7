"""Even against the weaker adversary, regret can be linear."""

import numpy as np

from bellfit.bandits.regret import compare_learners
from bellfit.bandits.worst_case import least_average_regret, minimax_regret, twin_reservoirs
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least

STATEMENT = "In the worst case, every learner's relaxed regret is linear in the number of pulls."
SOURCE = "Proposal, Section 7"
KIND = "exact"


def run(*, seed: int = 0, prior: float = 0.5) -> Finding:
    horizons = np.array([100, 1000, 10_000])
    pulls = 199
    floors = np.array([least_average_regret(int(each), prior) for each in horizons])
    plain, rich = (compare_learners(twin, pulls=pulls, runs=100, seed=seed).learners for twin in twin_reservoirs(pulls))
    best = min(
        (1 - prior) * one.relaxed_low + prior * other.relaxed_low + 3 * (one.error + other.error) / 2
        for one, other in zip(plain, rich, strict=True)
    )
    return Finding(
        [
            at_least("least relaxed regret a pull", measured=(floors / horizons).min(), predicted=0.05),
            at_least(
                "best simulated learner, plus 3 standard errors",
                measured=best,
                predicted=least_average_regret(pulls, prior),
            ),
        ],
        "Two reservoirs differ by a share 2 / T of excellent arms. The least average relaxed regret over all learners "
        "is computed exactly, so for these T it is a proof. The reservoirs must change with T. The proposal states the "
        "claim without an instance; this one is bellfit's own.",
        lines(
            horizons,
            {"minimax": [minimax_regret(int(each)) for each in horizons]},
            {"0.0595 T": 0.0595 * horizons},
            xlabel="pulls",
            ylabel="relaxed regret",
            logx=True,
            logy=True,
        ),
    )
