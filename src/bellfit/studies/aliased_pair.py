"""No estimator that sees only features does much better than LSTD."""

import math

import numpy as np

from bellfit.instances.linear_evaluation import aliased_pair, lstd_factor
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most
from bellfit.studies.frame.measures import exact, same_data

STATEMENT = (
    "Two problems can give the same data through the features, so that any estimator has nearly LSTD's factor on one."
)
SOURCE = "Proposal, Theorem 6.3"
KIND = "exact"


def run(*, seed: int = 0, aliased: bool = True) -> Finding:
    xs = np.array([math.sqrt(2), 2, 4, 8, 16])
    y = 0.25
    gamma = 0.9
    pairs = [aliased_pair(x, y, gamma) for x in xs]
    hard, easy = ([lstd_factor(pair[side]) for pair in pairs] for side in (0, 1))
    forced = []
    for (problem, _), own, other in zip(pairs, hard, easy, strict=True):
        errors = np.asarray(problem.features) @ other.best_theta - problem.q[:, 0]
        forced.append(np.sqrt(problem.mu[:, 0] @ errors**2) / own.best_error)
    floors = np.sqrt(1 + gamma**2 * (xs**2 - 1) / y**2)
    ceilings = np.array([each.loose_bound for each in hard])
    return Finding(
        [
            max((same_data(pair, aliased=aliased) for pair in pairs), key=lambda check: check.measured),
            exact(
                "largest error in the asked x and y",
                [[each.projected_norm, each.sigma_min] for each in hard + easy],
                [[x, y] for x in xs] * 2,
            ),
            exact("misspecification of the second problem", [each.best_error for each in easy], 0),
            exact("distance of the forced answer's factor from Equation 23", forced, floors),
            at_most("largest upper bound over the lower bound", measured=(ceilings / forced).max(), predicted=2),
        ],
        "The two laws of (features, reward, next features) are compared exactly. The second problem is realizable, "
        "so a finite factor forces its answer, and that answer is scored on the first. For these pairs that is a "
        "complete argument. They are reconstructions, and need a discount of at least 1 - y: for a smaller one the "
        "printed theorem can be false.",
        lines(
            xs,
            {"forced answer": forced},
            {"Equation 23": floors, "LSTD's upper bound": ceilings},
            xlabel="||Pi P||",
            ylabel="error over the best fit's",
        ),
    )
