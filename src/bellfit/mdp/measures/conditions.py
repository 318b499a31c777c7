"""Which conditions a model, its features and a data distribution meet, and which algorithms that vouches for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats
from bellfit.base.progress import Progress, silent
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.completeness import completeness_of
from bellfit.mdp.measures.coverage import (
    Concentrability,
    Coverability,
    concentrability,
    concentrability_of,
    coverability_of,
)
from bellfit.mdp.measures.hierarchy import Hierarchy, hierarchy_of
from bellfit.mdp.measures.inputs import Condition, distribution, live_pairs
from bellfit.mdp.measures.linear import LinearClass
from bellfit.mdp.measures.lstd import ApproximationFactor, approximation_factor
from bellfit.mdp.measures.reach import largest_occupancies

# An algorithm's name in `bellfit`, what it works from, its guarantee's conditions, and what its cost grows with.
THEOREMS = (
    ("fqi", "a log", ("complete", "features_covered"), "the leverage of the features"),
    ("minimax", "a log", ("complete", "features_covered"), "the leverage of the features"),
    ("lspi", "a log", ("linear_mdp", "features_covered"), "the leverage of the features"),
    ("brm", "a log", ("linear_q", "deterministic", "concentrable"), "concentrability"),
    ("bvft_choice", "a log", ("linear_q", "full_support"), "the rarest pair's weight, if q* is a candidate"),
    ("lstd", "a log", ("linear_q", "identifiable"), "1 / sigma_min, to evaluate the optimal policy"),
    ("design_policy_iteration", "a generative model", ("all_policies",), "the dimension"),
    ("tensorplan", "a simulator with resets", ("linear_v",), "the dimension to the power of the actions"),
    ("delphi", "resets and an optimal expert", ("linear_v",), "the dimension"),
    ("LSVI", "episodes", ("linear_mdp",), "the dimension"),
    ("golf", "episodes", ("complete", "coverable"), "coverability"),
    ("olive", "episodes", ("linear_q",), "the Bellman rank and the actions"),
    ("UCBVI", "episodes", (), "the states and the actions"),
)
DESCRIPTIONS = {
    "linear_policy": "an optimal policy is linear",
    "linear_q": "q* is linear",
    "linear_v": "v* is linear",
    "all_policies": "every policy's q is linear",
    "linear_mdp": "the MDP is linear",
    "complete": "the class is Bellman complete",
    "deterministic": "moves are deterministic",
    "coverable": "coverability is finite",
    "concentrable": "the data cover every policy",
    "optimal_covered": "the data cover the best policy",
    "features_covered": "the data span the features",
    "full_support": "the data hold every pair",
    "identifiable": "LSTD's equations fix its answer",
}


@dataclass(frozen=True)
class Guarantee:
    algorithm: str
    holds: bool | None  # None where a condition is undecided. False means no guarantee, not certain failure.
    access: str
    needs: tuple[str, ...]  # keys of `Conditions.holds`
    reason: str


@dataclass(frozen=True, eq=False)
class Conditions:
    holds: dict[str, bool | None]
    guarantees: tuple[Guarantee, ...]
    hierarchy: Hierarchy
    completeness: Condition
    coverability: Coverability
    concentrability: Concentrability  # of all policies
    optimal_concentrability: Concentrability  # of one optimal policy
    leverage: (
        float  # max phi^T Sigma^-1 phi over all pairs: at best the dimension, and infinite outside the data's span
    )
    lstd: ApproximationFactor | None  # for the optimal policy's q; None with a horizon


def conditions(
    mdp: FiniteMDP,
    features: Any,
    mu: Any = None,
    *,
    state_features: Any = None,
    theta_per_step: bool | None = None,
    progress: Progress = silent,
) -> Conditions:
    """Measure every condition, and say which algorithms then carry a guarantee with this linear class.

    `mu` is the distribution of the data, uniform on the available pairs by default. For the rest see `realizability`.
    """
    live, linear = live_pairs(mdp), LinearClass(mdp, features, theta_per_step)
    masses = live / live.sum(axis=(1, 2), keepdims=True) if mu is None else distribution(mdp, mu)
    progress("realizability", 0, 4)
    levels = hierarchy_of(linear, state_features, theta_per_step)
    progress("completeness", 1, 4)
    complete = completeness_of(linear)
    progress("coverage", 2, 4)
    largest = largest_occupancies(mdp)
    best, every = coverability_of(mdp, *largest), concentrability_of(mdp, masses, *largest)
    optimal = concentrability(mdp, masses, policy=linear.solution.actions)
    progress("LSTD", 3, 4)
    leverage, lstd = _leverage(linear, masses), None if mdp.horizon else _lstd(linear, masses)

    covered = math.isfinite(leverage)
    holds = {name: level and level.holds for name, level in vars(levels).items()} | {
        "complete": complete.holds,
        "deterministic": all(stage.census.width == 1 for stage in mdp.stages),
        "coverable": _finite(best),
        "concentrable": _finite(every),
        "optimal_covered": _finite(optimal),
        "features_covered": covered,
        "full_support": all((rows > 0).all() for rows in linear.rows(masses)),
        # With one theta a step the equations are triangular, and only the data's span can fail them.
        "identifiable": covered and (lstd.identifiable if lstd else linear.per_step or None),
    }
    guarantees = tuple(_guarantee(mdp, holds, *theorem) for theorem in THEOREMS)
    return Conditions(holds, guarantees, levels, complete, best, every, optimal, leverage, lstd)


def _finite(measure: Coverability | Concentrability) -> bool | None:
    return True if math.isfinite(measure.value) else False if measure.kind == "exact" else None


def _guarantee(
    mdp: FiniteMDP, holds: dict[str, bool | None], algorithm: str, access: str, needs: tuple[str, ...], cost: str
) -> Guarantee:
    if mdp.episodes is not None:
        return Guarantee(algorithm, None, access, needs, "Its theorem needs a discount below 1 or a horizon.")
    for answer, opening in ((False, "It is false that"), (None, "It is not known whether")):
        if lacking := [DESCRIPTIONS[need] for need in needs if holds[need] is answer]:
            return Guarantee(algorithm, answer, access, needs, f"{opening} {' or that '.join(lacking)}.")
    return Guarantee(algorithm, True, access, needs, f"Its cost grows with {cost}.")


def _leverage(linear: LinearClass, masses: Floats) -> float:
    largest = 0.0
    for block, weights in zip(linear.blocks, linear.rows(masses), strict=True):
        basis = block.span.basis
        _, singular, right = np.linalg.svd(np.sqrt(weights)[:, None] * basis, full_matrices=False)
        if singular.min(initial=math.inf) <= 1e-10 * math.sqrt(weights.max()):
            return math.inf
        largest = max(largest, float(((basis @ right.T / singular) ** 2).sum(axis=1).max()))
    return largest


def _lstd(linear: LinearClass, masses: Floats) -> ApproximationFactor | None:
    """Treat the pairs as the states of the optimal policy's chain."""
    rewards, matrix, block = linear.dynamics(0)
    _, states, actions = block.index
    chosen, weights = np.flatnonzero(actions == linear.solution.actions[states]), linear.rows(masses)[0]
    if not weights.any():
        return None
    chain = sparse.csr_array((matrix.data, chosen[matrix.indices], matrix.indptr), shape=(len(rewards),) * 2)
    return approximation_factor(chain, rewards, weights / weights.sum(), block.features, linear.mdp.gamma)
