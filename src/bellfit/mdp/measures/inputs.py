"""What the measures take besides the model, checked at the door, and the shapes of what they return."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bellfit.base.arrays import Bools, Floats
from bellfit.base.errors import InputError
from bellfit.mdp.checks import SUM_TOLERANCE, numbers
from bellfit.mdp.finite import FiniteMDP

Kind = Literal["exact", "lower bound", "upper bound"]

# Errors below this share of the largest value are rounding.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Place:
    """Where a measure is attained, as indices. The step is 0 where there is no horizon."""

    step: int
    state: int
    action: int | None = None


@dataclass(frozen=True, eq=False)
class Condition:
    """Whether a condition holds, by how much it is missed, and the witness."""

    holds: bool | None  # None where the model is too large to decide
    error: float
    kind: Kind = "exact"  # what `error` is
    theta: Floats | None = None  # (d,), or (H, d) with one parameter a step
    place: Place | None = None
    policy: np.ndarray | None = None


def step_count(mdp: FiniteMDP) -> int:
    return mdp.horizon or 1


def live_pairs(mdp: FiniteMDP) -> Bools:
    """Return the (steps, S, A) mask of the available actions in states where the process has not ended."""
    allowed = np.stack([stage.allowed for stage in mdp.stages]) & ~mdp.terminal[:, None]
    return np.broadcast_to(allowed, (step_count(mdp), mdp.n_states, mdp.n_actions))


def by_step(mdp: FiniteMDP, array: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    """Return an array of this shape, or of one for each step, as (steps, *shape)."""
    stepped = (step_count(mdp), *shape)
    if array.shape not in (shape, stepped):
        wanted = f"{shape} or {stepped}" if mdp.horizon else f"{shape}"
        raise InputError(f"{name} has shape {array.shape}, and this model needs {wanted}.")
    return np.broadcast_to(array, stepped)


def finite_numbers(values: Any, name: str) -> Floats:
    array = numbers(values, name)
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{name} holds {array[index]} at index {index}. Give finite numbers.")
    return array


def distribution(mdp: FiniteMDP, mu: Any) -> Floats:
    """Return a data distribution as (steps, S, A). It sums to one at each step, or over all steps together."""
    masses = by_step(mdp, finite_numbers(mu, "mu"), "mu", (mdp.n_states, mdp.n_actions))
    totals = masses.sum(axis=(1, 2))
    if masses.min() < 0 or min(np.abs(totals - 1).max(), abs(totals.sum() - 1)) > SUM_TOLERANCE:
        raise InputError("mu must hold probabilities of state-action pairs that sum to 1. Divide counts by their sum.")
    return masses


def candidate_tables(mdp: FiniteMDP, candidates: Any, name: str = "candidates") -> Floats:
    """Return a finite class as (candidates, steps, S, A), with 0 for unavailable actions and terminal states."""
    tables = numbers(candidates, name)
    if tables.ndim < 3 or not len(tables):
        raise InputError(f"{name} must be one or more Q tables, of shape (candidates, [steps,] states, actions).")
    stepped = np.stack([by_step(mdp, table, f"Each of the {name}", mdp.allowed.shape) for table in tables])
    return finite_numbers(np.where(live_pairs(mdp), stepped, 0.0), name)


def backups(mdp: FiniteMDP, tables: Floats, step: int) -> Floats:
    """Return (T f)(s, a) = r + gamma * E[max_b f(s', b)] at one step, as (candidates, S, A)."""
    stage, following = mdp.stage(step), step + 1 if mdp.horizon else 0
    if following == mdp.horizon:
        return np.broadcast_to(stage.rewards, tables[:, step].shape)
    values = np.where(mdp.stage(following).allowed, tables[:, following], -np.inf).max(axis=2)
    return stage.rewards + mdp.gamma * np.moveaxis(stage.expect(values.T), 2, 0)
