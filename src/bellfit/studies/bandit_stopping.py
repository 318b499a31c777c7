"""How the adversaries of relaxed regret are ordered."""

import numpy as np

from bellfit.bandits.adversary import exact_value, stopping_value
from bellfit.bandits.reservoirs import Arms, Reservoir
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal

STATEMENT = "As arms grow many, the permutation adversary falls to the reservoir's, which is nearly a stopping problem."
SOURCE = "Proposal, Section 7"
KIND = "exact"


def run(*, seed: int = 0, means: tuple[float, float] = (0.2, 0.8)) -> Finding:
    sizes = np.array([2, 4, 6, 8])
    pulls = 6
    two = Reservoir([0.2, 0.8])
    three = Reservoir([0, 0.5, 1], [0.6, 0.2, 0.2])
    limit = exact_value(two, pulls)
    excess = np.array([exact_value(Arms(means * (size // 2)), pulls) for size in sizes]) - limit
    return Finding(
        [
            at_least("least excess of the permutation adversary", measured=excess.min(), predicted=0),
            at_most("excess with 8 arms over that with 2", measured=excess[-1] / excess[0], predicted=0.5),
            equal("stopping value with two means", measured=stopping_value(two, pulls), predicted=limit),
            at_least(
                "gain from going back to an arm, with three means",
                measured=exact_value(three, pulls) - stopping_value(three, pulls),
                predicted=1e-6,
            ),
        ],
        "Every value is exact, for 6 pulls. The proposal names the stopping form without stating it, so this is "
        "bellfit's reading. In it, stopping is exact for two means and a lower bound in general.",
        lines(sizes, {"permutation adversary": excess + limit}, {"reservoir": limit}, xlabel="arms", ylabel="total"),
    )
