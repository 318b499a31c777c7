"""Two reservoirs on which every learner has relaxed regret linear in the number of pulls T.

Arms are noiseless. In the plain reservoir they are worth 0 or 1/2, equally likely. The rich one is the same, except for
a share 2 / T worth 1. Searching wastes 1/4 a pull in the first and pays off in the second, and the two look alike.
"""

from bellfit.bandits.adversary import exact_value
from bellfit.bandits.reservoirs import Reservoir
from bellfit.base.checks import check_count, check_number

MAX_PULLS = 100_000


def twin_reservoirs(pulls: int) -> tuple[Reservoir, Reservoir]:
    """Return the plain reservoir and the rich one."""
    check_count("pulls", pulls, minimum=3, maximum=MAX_PULLS)
    rare = 2 / pulls
    rich = Reservoir([0, 0.5, 1], [(1 - rare) / 2, (1 - rare) / 2, rare], noiseless=True)
    return Reservoir([0, 0.5], noiseless=True), rich


def least_average_regret(pulls: int, prior: float = 0.5) -> float:
    """Return the least relaxed regret of any learner, averaged with weight `prior` on the rich reservoir."""
    check_number("prior", prior, minimum=0, maximum=1)
    plain, rich = (exact_value(reservoir, pulls) for reservoir in twin_reservoirs(pulls))
    return prior * rich + (1 - prior) * plain - _bayes_value(pulls, prior)


def minimax_regret(pulls: int) -> float:
    """Return the least relaxed regret that a learner can promise on both reservoirs: that of the worst prior."""
    from scipy.optimize import minimize_scalar

    worst = minimize_scalar(lambda prior: -least_average_regret(pulls, prior), bounds=(0, 1), method="bounded")
    return -float(worst.fun)


def _bayes_value(pulls: int, prior: float) -> float:
    """Return the best expected total of a learner that knows the prior. It loses nothing by searching first."""
    rare = 2 / pulls
    empty_handed = holding_half = 0.0
    for drawn in reversed(range(pulls)):
        left = pulls - drawn
        evidence = prior * (1 - rare) ** drawn
        found = rare * evidence / (evidence + 1 - prior)
        draw = found * left + (1 - found) / 4
        empty_handed = draw + (1 - found) * (empty_handed + holding_half) / 2
        holding_half = max(left / 2, draw + (1 - found) * holding_half)
    return empty_handed
