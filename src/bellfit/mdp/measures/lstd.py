"""How much LSTD can magnify the error of the best linear fit. Amortila, Jiang and Szepesvari (2023).

With D = diag(mu) and whitened features W, the bounds depend on two d x d moments only:

    K = E[w(s) w(s')^T]        N = sum_s m_s m_s^T / mu(s),  where  m_s = E[w(previous state); next state = s]
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks
from bellfit.mdp.checks import SUM_TOLERANCE, numbers
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import Kind, finite_numbers
from bellfit.mdp.measures.span import Span
from bellfit.mdp.stage import Matrix

# Below this, a quantity of order one is rounding.
ROUNDING = 1e-10
# The sup-norm bounds are norms of an (S, S) matrix. Past this many states they are bounded in turn.
MAX_STATES = 20_000


@dataclass(frozen=True)
class LstdBounds:
    """1 <= sharp_bound <= bound <= loose_bound. Each is infinite if either failure term is at its extreme."""

    projected_norm: float  # ||Pi P||_mu: infinite where the chain carries features out of the data
    sigma_min: float  # of Sigma^-1/2 A Sigma^-1/2: zero where LSTD's equations do not fix theta
    sharp_bound: float  # the largest ratio over all rewards
    bound: float  # Theorem 6.2 of Amortila's thesis proposal, first bound
    loose_bound: float  # its second bound, sqrt(1 + (gamma * projected_norm / sigma_min)^2)


@dataclass(frozen=True, eq=False)
class SupNormFactor:
    """The same in the sup norm, where no coverage is needed: ratio <= sharp_bound <= bound <= loose_bound."""

    ratio: float
    error: float
    best_error: float
    best_theta: Floats
    sharp_bound: float  # ||I - G||, where G takes v to LSTD's estimate
    bound: float  # 1 + ||G||
    loose_bound: float  # 1 + (1 + gamma) max |phi|^2 / sigma_min(A)
    kind: Kind  # of the two norms


@dataclass(frozen=True, eq=False)
class ApproximationFactor(LstdBounds):
    theta: Floats  # LSTD's answer from infinite data; NaN where it is not identifiable
    identifiable: bool
    ratio: float  # error / best_error, with 0 / 0 = 1
    error: float  # ||Phi theta - v||_mu
    best_error: float
    best_theta: Floats
    v: Floats
    sup: SupNormFactor


def lstd_bounds(cross: Floats, inflow: Floats | None, gamma: float) -> LstdBounds:
    """Return the bounds from the moments K (`cross`) and N (`inflow`), exact or estimated from a log.

    Pass None for N where some m_s is not zero in a state without data.
    """
    system = np.eye(len(cross)) - gamma * cross
    sigma_min = float(np.linalg.svd(system, compute_uv=False).min(initial=math.inf))
    sigma_min = sigma_min if sigma_min > ROUNDING else 0.0

    def root_of_largest(matrix: Floats) -> float:
        return math.sqrt(np.linalg.eigvalsh(matrix).max(initial=0.0))

    norm = math.inf if inflow is None else root_of_largest(inflow)
    if gamma == 0:
        return LstdBounds(norm, sigma_min, 1.0, 1.0, 1.0)
    if inflow is None or sigma_min == 0:
        return LstdBounds(norm, sigma_min, math.inf, math.inf, math.inf)
    inverse = np.linalg.inv(system)
    sharp, first = (root_of_largest(inverse @ middle @ inverse.T) for middle in (inflow - cross @ cross.T, inflow))
    return LstdBounds(norm, sigma_min, *(math.hypot(1, gamma * term) for term in (sharp, first, norm / sigma_min)))


def approximation_factor(chain: Any, rewards: Any, mu: Any, features: Any, gamma: float) -> ApproximationFactor:
    """Return LSTD's error on a Markov reward process as a multiple of the best linear fit's, with its bounds.

    Args:
        chain: (S, S), dense or sparse. What a row lacks of 1 is the chance that the process ends.
        rewards: (S,), the means.
        mu: (S,), the distribution of the data.
        features: (S, d). Directions that the data never show are left out, and have 0 in `theta`.
    """
    chain, v, mu, features = _checked(chain, rewards, mu, features, gamma)
    seen, roots = mu > 0, np.sqrt(mu)
    to_theta = Span(roots[:, None] * features).to_theta
    whitened = features @ to_theta
    weighted = mu[:, None] * whitened
    flows = chain.T @ weighted
    # Signed features can cancel in a flow, so it counts as zero relative to the sizes that went into it.
    sizes = np.linalg.norm(chain.T @ np.abs(weighted), axis=1)
    leaks = (np.linalg.norm(flows, axis=1) > ROUNDING * sizes)[~seen].any()
    scaled = flows[seen] / roots[seen, None]
    cross = flows.T @ whitened
    bounds = lstd_bounds(cross, None if leaks else scaled.T @ scaled, gamma)

    best = to_theta @ (weighted.T @ v)
    best_error = math.sqrt(mu @ (features @ best - v) ** 2)
    solver, theta, error = None, np.full(features.shape[1], np.nan), math.inf
    if bounds.sigma_min > 0:
        solver = np.linalg.solve(np.eye(len(cross)) - gamma * cross, (weighted - gamma * flows).T)
        theta = to_theta @ (solver @ v)
        error = math.sqrt(mu @ (features @ theta - v) ** 2)
    rounding = ROUNDING * np.abs(v).max()
    ratio = _ratio(error, best_error, rounding, bounds.sharp_bound)
    sup = _sup_norm(chain, v, mu, features, gamma, whitened, solver)
    return ApproximationFactor(
        **vars(bounds),
        theta=theta,
        identifiable=solver is not None,
        ratio=ratio,
        error=error,
        best_error=best_error,
        best_theta=best,
        v=v,
        sup=sup,
    )


def _ratio(error: float, best: float, rounding: float, bound: float) -> float:
    """Divide two errors. Where both are what rounding makes of zero, LSTD is as good as the best."""
    if best > rounding:
        return max(error / best, 1.0)
    return 1.0 if error <= rounding or (math.isfinite(bound) and error <= rounding * bound) else math.inf


def _sup_norm(
    chain: Matrix, v: Floats, mu: Floats, features: Floats, gamma: float, whitened: Floats, solver: Floats | None
) -> SupNormFactor:
    span = Span(features)
    fit, states = span.fit(v), len(v)
    error = math.inf if solver is None else float(np.abs(whitened @ (solver @ v) - v).max())
    sharp = first = loose = math.inf
    exact = states <= MAX_STATES
    if solver is not None and len(solver) == span.rank:  # Otherwise LSTD misses even some linear values.
        if exact:
            sums, diagonal = np.empty(states), np.einsum("sd,ds->s", whitened, solver)
            for part in blocks(states, 256):
                sums[part] = np.abs(whitened[part] @ solver).sum(axis=1)
            sharp, first = float((sums - np.abs(diagonal) + np.abs(1 - diagonal)).max()), 1 + float(sums.max())
        else:
            sharp = first = 1 + float((np.abs(whitened) @ np.abs(solver).sum(axis=1)).max(initial=0.0))
        moment = (mu[:, None] * features).T @ (features - gamma * (chain @ features))
        smallest = np.linalg.svd(moment, compute_uv=False)[: span.rank].min(initial=math.inf)
        loose = 1 + (1 + gamma) * float((features**2).sum(axis=1).max() / smallest)
        sharp, first = min(max(sharp, 1.0), loose), min(first, loose)
    ratio = _ratio(error, fit.error, ROUNDING * np.abs(v).max(), sharp)
    return SupNormFactor(ratio, error, fit.error, fit.theta, sharp, first, loose, "exact" if exact else "upper bound")


def _checked(chain: Any, rewards: Any, mu: Any, features: Any, gamma: float) -> tuple[Matrix, Floats, Floats, Floats]:
    """Return the chain, its values, mu and the features."""
    chain = chain if sparse.issparse(chain) else numbers(chain, "chain")
    rewards, mu, features = map(finite_numbers, (rewards, mu, features), ("rewards", "mu", "features"))
    states = rewards.size
    features = features[:, None] if features.ndim == 1 else features
    shapes = chain.shape, rewards.shape, mu.shape, features.shape[:-1]
    if shapes != ((states, states), (states,), (states,), (states,)) or not features.size:
        given = f"{chain.shape}, {rewards.shape}, {mu.shape} and {features.shape}"
        raise InputError(f"chain, rewards, mu and features have shapes {given}. Give (S, S), (S,), (S,) and (S, d).")
    if mu.min() < 0 or abs(mu.sum() - 1) > SUM_TOLERANCE:
        raise InputError("mu must hold probabilities of states that sum to 1. Divide counts by their sum.")
    chain = sparse.csr_array(chain, dtype=float)
    lacking = 1 - chain.sum(axis=1)
    ending = np.where(lacking > 1e-12, lacking, 0.0)[:, None]
    closed = sparse.block_array([[chain, ending], [None, np.ones((1, 1))]], format="csr")
    process = FiniteMDP(closed, np.append(rewards, 0.0)[:, None], gamma)
    v = evaluate_policy(process, np.zeros(states + 1, int)).v[:-1]
    return process.transitions[:-1, :-1], v, mu / mu.sum(), features
