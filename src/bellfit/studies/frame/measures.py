"""Measurements that several studies make."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellfit.approx.linear import Linear
from bellfit.base.arrays import Floats
from bellfit.base.errors import AccuracyWarning
from bellfit.batch.bellman import fqi
from bellfit.batch.lstd import lstd
from bellfit.instances.linear_evaluation import lstd_factor
from bellfit.instances.offline import OfflineProblem, data_distance
from bellfit.instances.random_problems import CHAIN_ROWS
from bellfit.instances.tree import LowerBoundTree
from bellfit.instances.tree_planners import regress
from bellfit.instances.vectors import Listed, Vectors
from bellfit.logs.log import Log
from bellfit.studies.frame.finding import Check, at_least, at_most, equal

EXACT = 1e-9


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """Return the exponent of the power law that fits best."""
    return float(np.polyfit(np.log(x), np.log(np.maximum(y, 1e-300)), 1)[0])


def exact(quantity: str, measured: ArrayLike, predicted: ArrayLike) -> Check:
    """Check that two arrays agree but for rounding."""
    return at_most(quantity, measured=np.abs(np.subtract(measured, predicted)).max(), predicted=EXACT)


def rarely(quantity: str, *, measured: float, predicted: float, runs: int) -> Check:
    """Check a share of independent runs against a ceiling on their chance. A true ceiling fails once in 10,000."""
    from scipy.special import bdtrc

    allowed = np.argmax(bdtrc(np.arange(runs + 1), runs, min(predicted, 1)) <= 1e-4)
    return at_most(
        quantity, measured=measured, predicted=predicted, tolerance=max(0, allowed / runs - predicted) + 1e-12
    )


def mostly(quantity: str, *, measured: float, predicted: float, runs: int) -> Check:
    """The same for a floor."""
    tolerance = rarely(quantity, measured=0, predicted=1 - predicted, runs=runs).tolerance
    return at_least(quantity, measured=measured, predicted=predicted, tolerance=tolerance)


def same_data(family: Sequence[OfflineProblem], *, aliased: bool = False) -> Check:
    distance = max(data_distance(family[0], other, aliased=aliased) for other in family[1:])
    return equal("total variation between the laws of a row", measured=distance, predicted=0)


def fitted_q(problem: OfflineProblem, log: Log, function_class: Any, iterations: int) -> Floats:
    """Run `fqi` on a log of the problem. Return q (states, actions), which is 0 where episodes have ended."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)  # The guarantees are for this many backups, converged or not.
        fit = fqi(log, function_class, gamma=problem.mdp.gamma, iterations=iterations)
    live = np.flatnonzero(~problem.mdp.terminal)
    q = np.zeros(problem.mu.shape)
    q[np.ix_(live, np.array(fit.policy.actions))] = fit.q({"state": live})
    return q


def lstd_errors(problem: OfflineProblem, rows: int) -> Floats:
    """Run `lstd` on a chain's log in which each row occurs its expected number of times. Return each state's error."""
    features = np.asarray(problem.features)
    linear = Linear(lambda frame: features[frame["state"].to_numpy()])
    fit = lstd(problem.log(rows, seed=None), lambda frame: [0] * len(frame), linear, gamma=problem.mdp.gamma)
    return fit.q({"state": range(len(features))})[:, 0] - problem.q[:, 0]


def lstd_ratio(problem: OfflineProblem) -> float:
    """Return `lstd`'s error over the best fit's, both weighted by mu, on a chain of `worst_rewards`."""
    return math.sqrt(problem.mu[:, 0] @ lstd_errors(problem, CHAIN_ROWS) ** 2) / lstd_factor(problem).best_error


def some_of(vectors: Vectors, count: int, rng: np.random.Generator) -> Listed:
    """Draw a few vectors, so that an instance on them is small enough to solve exactly."""
    return Listed(vectors[rng.choice(vectors.count, count, replace=False)], vectors.coherence)


def regression_success(
    make: Callable[[int], LowerBoundTree],
    queries: int,
    runs: int,
    rng: np.random.Generator,
    layout: LowerBoundTree | None = None,
) -> float:
    """Return how often `regress` names the secret. `make` builds the tree of a secret."""
    layout = layout or make(0)
    secrets = rng.integers(layout.actions, size=runs).tolist()
    return float(np.mean([regress(make(secret).simulator(rng), layout, queries) == secret for secret in secrets]))


def measured_leak(family: Sequence[LowerBoundTree], stages: int, rng: np.random.Generator) -> float:
    """Return the most chance, over the queries of a random path, that the answer shows something of the secret.

    Each chance is exact: it sums over all the members of the family, one for each secret.
    """
    layout = family[0]
    state = family[0].starts()[0]
    probabilities = []
    for action in rng.choice(layout.actions, stages, replace=False).tolist():
        blank = (0.0, None if state[0] == layout.horizon else layout.child(state, action))
        branches = (branch for member in family for branch in member.branches(state, action))
        probabilities.append(sum(branch.probability for branch in branches if branch[1:] != blank) / len(family))
        state = layout.child(state, action)
    return max(probabilities)
