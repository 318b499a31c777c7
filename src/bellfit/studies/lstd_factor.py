"""Theorem 6.2, and how tight it is."""

import numpy as np

from bellfit.instances.linear_evaluation import aliased_pair, lstd_factor
from bellfit.instances.random_problems import worst_rewards
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import lstd_ratio

STATEMENT = (
    "LSTD's error is at most the best linear fit's, times a factor set by ||Pi P|| and the least singular value of "
    "its matrix."
)
SOURCE = "Proposal, Theorem 6.2"
KIND = "run"


def run(*, seed: int = 0, chains: int = 100) -> Finding:
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(chains):
        problem = worst_rewards(rng, 0.9, on_policy=False)
        factor = lstd_factor(problem)
        rows.append((lstd_ratio(problem), factor.sharp_bound, factor.bound, factor.loose_bound))
    ratios, sharp, first, second = np.array(sorted(rows)).T
    extreme = lstd_factor(aliased_pair(100, 0.25)[0])
    return Finding(
        [
            at_most(
                "largest factor, as a share of the first bound",
                measured=(ratios / first).max(),
                predicted=1,
                tolerance=1e-6,
            ),
            at_most(
                "largest first bound, as a share of the second",
                measured=(first / second).max(),
                predicted=1,
                tolerance=1e-9,
            ),
            at_most(
                "largest relative distance of the factor from the sharp bound",
                measured=np.abs(ratios / sharp - 1).max(),
                predicted=1e-6,
            ),
            equal(
                "factor over the second bound on the aliased pair at x = 100",
                measured=extreme.ratio / extreme.loose_bound,
                predicted=1,
                tolerance=1e-3,
            ),
        ],
        f"Runs lstd on {chains} random off-policy chains, each with its worst rewards and a log in which every row "
        "occurs in exact proportion. Both bounds hold, "
        "and the aliased pair approaches them. They are not attained in general: the median worst case is "
        f"{np.median(ratios / first):.0%} of the first. The sharp bound of approximation_factor is attained on every "
        "chain.",
        lines(
            np.arange(1, chains + 1),
            {"LSTD on the worst rewards": ratios},
            {"first bound": first, "second bound": second},
            xlabel="chain, in order of its factor",
            ylabel="error over the best fit's",
            logy=True,
        ),
    )
