"""A finite ||Pi P|| is necessary."""

from bellfit.instances.linear_evaluation import lstd_factor, unseen_successor
from bellfit.studies.frame.finding import Finding, equal
from bellfit.studies.frame.measures import exact, same_data

STATEMENT = (
    "Where ||Pi P|| is infinite, every estimator can have an infinite factor, although LSTD's matrix is invertible."
)
SOURCE = "Proposal, Lemma 6.4"
KIND = "exact"


def run(*, seed: int = 0, gamma: float = 0.5, coverage: float = 0.0) -> Finding:
    family = [unseen_successor(reward, gamma, coverage=coverage) for reward in (0, 1)]
    factors = [lstd_factor(problem) for problem in family]
    return Finding(
        [
            same_data(family),
            exact("misspecification on the data", [each.best_error for each in factors], 0),
            equal("least singular value", measured=factors[1].sigma_min, predicted=1 - gamma),
            equal("1 / ||Pi P||", measured=1 / factors[1].projected_norm, predicted=0),
            equal(
                "difference of the two values at the seen state",
                measured=family[1].q[0, 0] - family[0].q[0, 0],
                predicted=gamma / (1 - gamma),
            ),
        ],
        "Two reconstructed problems give exactly the same data and have different values, each of which a line fits "
        "without error on the data. So any answer errs on one where the best error is 0. For this family that is a "
        "complete argument.",
    )
