"""Nearly linear values are exponentially hard, even for every policy."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.instances.misspecified import MisspecifiedTree, regress_leaves
from bellfit.instances.vectors import Vectors, near_orthogonal
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import rarely

STATEMENT = (
    "If the features miss every policy's value by about sqrt(H / d), a planner needs about 2^H queries, even with a "
    "generative model."
)
SOURCE = "Proposal, Question 2.6; Du, Kakade, Wang and Yang (2020)"
KIND = "run"

_SOLVED_HORIZON = 10


def run(*, seed: int = 0, runs: int = 30, horizons: Sequence[int] = (6, 8, 10, 12), linear: bool = False) -> Finding:
    """With `linear`, the last stage's rewards are exactly linear."""
    rng = np.random.default_rng(seed)
    vectors = near_orthogonal(64)
    tree = MisspecifiedTree(vectors, _SOLVED_HORIZON, int(rng.integers(2**_SOLVED_HORIZON)))
    successes = [_success(vectors, horizon, linear, runs, rng) for horizon in horizons]
    ceilings = np.minimum(1, (vectors.dimension + 1) / 2.0 ** np.array(horizons))
    return Finding(
        [
            at_most(
                "largest error of the features for q* and 10 random policies, against sqrt(H / d)",
                measured=_largest_misfit(tree, rng),
                predicted=math.sqrt(tree.horizon / vectors.dimension),
            ),
            equal(
                f"success at H = {horizons[-1]} with exactly linear rewards, as a control",
                measured=_success(vectors, horizons[-1], True, runs, rng),
                predicted=1,
            ),
            rarely("the same with one paying leaf", measured=successes[-1], predicted=ceilings[-1], runs=runs),
        ],
        "An experiment cannot prove a lower bound. One leaf of a binary tree pays, and each path has a near-orthogonal "
        f"vector in {vectors.dimension} dimensions. The exact solver confirms that the values are nearly linear. A "
        "query tests one leaf, so n queries find it with a probability of at most (n + 1) / 2^H. A regression on d "
        "leaves does no better, and never fails once the error is taken away. The instance is a reconstruction.",
        lines(
            horizons,
            {"regression, d queries": successes},
            {"bound on any planner": ceilings},
            xlabel="horizon",
            ylabel="probability to find the leaf",
        ),
    )


def _success(vectors: Vectors, horizon: int, linear: bool, runs: int, rng: np.random.Generator) -> float:
    layout = MisspecifiedTree(vectors, horizon, 0)
    trees = (MisspecifiedTree(vectors, horizon, each, linear=linear) for each in rng.integers(2**horizon, size=runs))
    return float(np.mean([regress_leaves(tree.simulator(), layout) == tree.secret for tree in trees]))


def _largest_misfit(tree: MisspecifiedTree, rng: np.random.Generator) -> float:
    """A policy's theta at a stage is that of q*, times the probability that the policy goes on to the paying leaf."""
    table = tree.tabulate()
    products = table.of_pairs(lambda state, action: tree.features(state, action) @ tree.thetas[state[0] - 1])
    stages = table.of_states(lambda state: state[0])
    optimal = solve(table.mdp).q
    # A uniform policy's values are too small to test anything, so these mostly follow the best one.
    mixes = rng.uniform(0, 0.2, (10, len(optimal), 1))
    policies = (1 - mixes) * np.eye(2)[optimal.argmax(axis=1)] + mixes / 2
    misfits = []
    for q in [optimal, *(evaluate_policy(table.mdp, policy).q for policy in policies)]:
        scales = np.bincount(stages, q.max(axis=1))
        misfits.append(np.abs(scales[stages, None] * products - q).max())
    return max(misfits)
