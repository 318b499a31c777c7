"""How well a data distribution covers the policies, and how well the best one can.

Occupancies are those of `occupancy`. Terminal states need no data, and do not count. 0 / 0 is 0 and c / 0 is infinite.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.checks import whole_number
from bellfit.mdp.evaluation import occupancy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import Kind, Place, distribution, live_pairs
from bellfit.mdp.measures.reach import MAX_WORK, largest_occupancies, reach_and_ceiling, visiting_policy


@dataclass(frozen=True, eq=False)
class Coverability:
    value: float  # the largest of `by_step`
    kind: Kind
    by_step: Floats  # (H,), or (1,) where there is no horizon
    mu: Floats  # the best distribution: (S, A), or (H, S, A) with one for each step


@dataclass(frozen=True, eq=False)
class Concentrability:
    value: float  # the largest of `by_step`
    kind: Kind
    by_step: Floats
    place: Place  # the pair with the largest ratio
    policy: np.ndarray | None  # a policy that attains it; None beside an upper bound
    ceiling: float  # an upper bound, which is `value` unless that is a lower bound


def _occupancies(mdp: FiniteMDP, policy: Any) -> Floats:
    return occupancy(mdp, policy) * live_pairs(mdp)


def coverability(mdp: FiniteMDP, *, policies: Sequence[Any] | None = None) -> Coverability:
    """Return min_mu max_pi max_{s,a} d^pi(s, a) / mu(s, a), which is sum_{s,a} max_pi d^pi(s, a).

    The maximum is over all policies, or over those given. Xie, Foster, Bai, Jiang and Kakade (2023).
    """
    if policies is None:
        return coverability_of(mdp, *largest_occupancies(mdp))
    if not len(policies):
        raise InputError("policies is empty. Give at least one policy, or leave it out to take them all.")
    largest = _occupancies(mdp, policies[0])
    for policy in policies[1:]:
        largest = np.maximum(largest, _occupancies(mdp, policy))
    return coverability_of(mdp, largest, exact=True)


def coverability_of(mdp: FiniteMDP, largest: Floats, exact: bool) -> Coverability:
    totals = largest.sum(axis=(1, 2))
    # Where an episode can repeat a pair for ever no distribution is best, and those pairs get all the mass.
    masses = np.isinf(largest) * 1.0 if np.isinf(totals).any() else largest
    mu = masses / masses.sum(axis=(1, 2), keepdims=True).clip(np.finfo(float).tiny)
    return Coverability(float(totals.max()), "exact" if exact else "upper bound", totals, mu if mdp.horizon else mu[0])


def _ratios(visits: Floats, mu: Floats) -> tuple[Floats, Place]:
    ratios = np.divide(visits, mu, out=np.where(visits > 0, np.inf, 0.0), where=mu > 0)
    return ratios.max(axis=(1, 2)), Place(*map(int, np.unravel_index(ratios.argmax(), ratios.shape)))


def concentrability(mdp: FiniteMDP, mu: Any, *, policy: Any = None) -> Concentrability:
    """Return max d^pi(s, a) / mu(s, a) over the pairs, the steps of a horizon, and all policies or the one given.

    `mu` is (S, A), or (H, S, A) with a horizon. For an endless model see also `stepwise_concentrability`.
    """
    masses = distribution(mdp, mu)
    if policy is None:
        return concentrability_of(mdp, masses, *largest_occupancies(mdp))
    by_step, place = _ratios(_occupancies(mdp, policy), masses)
    return Concentrability(float(by_step.max()), "exact", by_step, place, np.asarray(policy), float(by_step.max()))


def concentrability_of(mdp: FiniteMDP, mu: Floats, largest: Floats, exact: bool) -> Concentrability:
    by_step, place = _ratios(largest, mu)
    policy, value = visiting_policy(mdp, place, mdp.horizon) if exact else None, float(by_step.max())
    return Concentrability(value, "exact" if exact else "upper bound", by_step, place, policy, value)


def stepwise_concentrability(mdp: FiniteMDP, mu: Any, *, steps: int = 100) -> Concentrability:
    """Return sup_h max_pi d_h^pi(s, a) / mu(s, a) over policies that may change with the step (Chen and Jiang, 2019).

    The first `steps` steps give `.value`, and `.ceiling` bounds all of them. The two need not meet.
    """
    if mdp.horizon is not None:
        return concentrability(mdp, mu)
    masses, steps = distribution(mdp, mu), whole_number(steps, "steps")
    found = reach_and_ceiling(mdp, steps)
    if found is None:
        raise LimitError(f"Steps times states times stored probabilities is over {MAX_WORK:,}. Ask for fewer steps.")
    by_step, place = _ratios(found[0][..., None] * live_pairs(mdp), masses)
    later, _ = _ratios(found[1][:, None] * live_pairs(mdp), masses)
    value = float(by_step.max())
    kind: Kind = "exact" if later[0] <= value * (1 + 1e-12) else "lower bound"
    return Concentrability(value, kind, by_step, place, visiting_policy(mdp, place, steps), max(value, float(later[0])))
