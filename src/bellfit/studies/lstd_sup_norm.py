"""LSTD's approximation factor in the sup norm, and the pair that shows that no estimator does much better."""

import numpy as np

from bellfit.instances.linear_evaluation import lstd_factor, sup_norm_pair
from bellfit.instances.random_problems import CHAIN_ROWS, worst_rewards
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.studies.frame.measures import exact, lstd_errors, same_data

STATEMENT = (
    "In the sup norm LSTD's factor is at most 1 + (1 + gamma) / sigma_min(A), with no coverage needed, and on some "
    "problems no estimator does much better."
)
SOURCE = "Proposal, Section 6, which prints no formula; Amortila, Jiang and Szepesvari (2023)"
KIND = "run"

_GAMMA = 0.9


def run(*, seed: int = 0, chains: int = 60, coverage: float = 0.0) -> Finding:
    """`coverage` is the hard pair's share of data at its second state."""
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(chains):
        problem = worst_rewards(rng, _GAMMA, on_policy=False, sup_norm=True)
        factor = lstd_factor(problem).sup
        ratio = np.abs(lstd_errors(problem, CHAIN_ROWS)).max() / factor.best_error
        rows.append((ratio, factor.sharp_bound, factor.bound, factor.loose_bound))
    ratios, sharp, first, second = np.array(rows).T

    ys = np.geomspace(1e-3, 1 - _GAMMA, 5)
    pairs = [sup_norm_pair(y, _GAMMA, coverage=coverage) for y in ys.tolist()]
    best_errors = np.array([lstd_factor(paying).sup.best_error for _, paying in pairs])
    forced = np.array([np.abs(paying.q - unpaid.q).max() for unpaid, paying in pairs]) / best_errors
    attained = np.array([np.abs(lstd_errors(paying, 100)).max() for _, paying in pairs]) / best_errors
    ceilings = 1 + (1 + _GAMMA) / ys
    return Finding(
        [
            at_most(
                "largest factor on a random chain, as a share of the bounds",
                measured=(ratios / np.minimum(first, second)).max(),
                predicted=1,
                tolerance=1e-6,
            ),
            at_most(
                "largest relative distance of that factor from the sharp bound",
                measured=np.abs(ratios / sharp - 1).max(),
                predicted=1e-4,
            ),
            max((same_data(pair) for pair in pairs), key=lambda check: check.measured),
            exact("misspecification of the unpaid problem", [lstd_factor(each).sup.best_error for each, _ in pairs], 0),
            at_least(
                "least factor of the forced answer, as a share of the bound",
                measured=(forced / ceilings).min(),
                predicted=_GAMMA,
            ),
            at_most(
                "LSTD's largest factor on the pair, as a share of the bound",
                measured=(attained / ceilings).max(),
                predicted=1,
                tolerance=1e-6,
            ),
        ],
        f"Runs lstd on {chains} random off-policy chains, each with its worst rewards and exact data. The bound is "
        "for features no longer than 1, and scales with their square. Then two problems give the same data, and the "
        "one that pays nothing forces the answer 0. On the other that answer is within a factor gamma of LSTD's bound, "
        "which for this reconstructed pair is a complete argument.",
        lines(
            ys,
            {"forced answer": forced, "LSTD": attained},
            {"LSTD's upper bound": ceilings},
            xlabel="sigma_min(A)",
            ylabel="largest error over the best fit's",
            logx=True,
            logy=True,
        ),
    )
