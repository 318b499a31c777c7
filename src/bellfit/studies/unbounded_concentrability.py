"""Without coverage, realizability and completeness are not enough."""

import math
from dataclasses import replace

import numpy as np

from bellfit.instances.finite_classes import needle_tree
from bellfit.mdp.measures.completeness import finite_completeness
from bellfit.mdp.measures.coverage import stepwise_concentrability
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import fitted_q, mostly, rarely

STATEMENT = (
    "When concentrability is unbounded, batch learning needs exponentially many rows, even with a closed class and "
    "the best data."
)
SOURCE = "Slides, Assumption on data; Chen and Jiang (2019)"
KIND = "run"

_EDGE = 0.25


def _success(leaves: int, each: int) -> float:
    """Return the exact chance that the secret leaf has the most ones, with ties drawn. No rule does better."""
    from scipy.special import bdtr

    secret, other = (np.append(0, bdtr(np.arange(each + 1), each, mean)) for mean in (0.5 + _EDGE, 0.5))
    # Given its count, the secret wins with the mean of u^(leaves - 1) over that count's step of the others' law.
    wins = np.diff(other**leaves) / (leaves * np.maximum(np.diff(other), 1e-300))
    return float(np.diff(secret) @ np.where(np.diff(other) > 1e-12, wins, other[1:] ** (leaves - 1)))


def run(*, seed: int = 0, runs: int = 300, depth: int = 5, each: int = 12, noisy: bool = True) -> Finding:
    rng = np.random.default_rng(seed)
    small = needle_tree(3, 5, edge=_EDGE)
    assert small.functions is not None
    found = 0
    for secret in rng.integers(2**depth, size=runs).tolist():
        tree = replace(needle_tree(depth, secret, edge=_EDGE), bernoulli=noisy)
        log = tree.log(each * int(np.count_nonzero(tree.mu)), rng, even=True)
        found += np.allclose(fitted_q(tree, log, tree.functions, depth), tree.q)

    depths = np.arange(2, 11, 2)
    best = _success(2**depth, each)
    needed = np.array(
        [leaves * next(n for n in range(1, 1000) if _success(leaves, n) >= 0.9) for leaves in (2**depths).tolist()]
    )
    divergence = sum(p * math.log(2 * p) for p in (0.5 + _EDGE, 0.5 - _EDGE))
    floors = 2**depths * (0.9 * depths - 1) * math.log(2) / divergence
    return Finding(
        [
            equal(
                "concentrability at depth 3",
                measured=stepwise_concentrability(small.mdp, small.mu, steps=4).value,
                predicted=2 + 4 + 8,
            ),
            equal(
                "inherent Bellman error",
                measured=finite_completeness(small.mdp, small.functions.listed().tables).error,
                predicted=0,
            ),
            rarely(f"FQI's success with {each} rows a leaf", measured=found / runs, predicted=best, runs=runs),
            mostly("the same, against that best chance from below", measured=found / runs, predicted=best, runs=runs),
            at_least("rows for 90% success at depth 10", measured=needed[-1], predicted=floors[-1]),
        ],
        "An experiment cannot prove a lower bound. In this reconstructed tree the task is to find the best of "
        "2^depth coins. Binomial sums give the exact success of the best rule on even data, and FQI attains it. "
        "Fano's inequality gives a floor for any data and any learner.",
        lines(
            depths,
            {"best rule, exactly": needed},
            {"Fano's floor": floors},
            xlabel="depth",
            ylabel="rows at the leaves for 90% success",
            logy=True,
        ),
    )
