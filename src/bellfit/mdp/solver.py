"""The optimal values and policy of a finite MDP, with a proven bound on their error."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.base.progress import Progress, silent
from bellfit.mdp import methods
from bellfit.mdp.episodic import ShortestPath
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.greedy import Greedy
from bellfit.mdp.proof import Proven, refine, solve_discounted, solve_undiscounted
from bellfit.mdp.rows import Rows
from bellfit.mdp.stage import Stage

METHODS: dict[str, methods.Method] = {
    "auto": methods.automatic,
    "value_iteration": methods.value_iteration,
    "policy_iteration": methods.policy_iteration,
    "linear_program": methods.linear_program,
}


@dataclass(frozen=True, eq=False)
class Values:
    """State values. With a horizon, `v` and `q` have a leading axis of H steps, and `v[0]` is the whole return."""

    mdp: FiniteMDP
    v: Floats  # (S,) or (H, S)
    error_bound: float  # proven: max |v - true value| is at most this

    @cached_property
    def q(self) -> Floats:
        """Action values (S, A) or (H, S, A), with -inf for unavailable actions."""
        return action_values(self.mdp, self.mdp.stages, self.v)

    @property
    def start_value(self) -> float:
        """The expected return from the start distribution."""
        return float((self.mdp.start * np.atleast_2d(self.v)[0]).sum())


@dataclass(frozen=True, eq=False)
class Solution(Values):
    """The optimal `Values`, and a policy whose own value is within twice `error_bound` of the optimum."""

    actions: Ints  # (S,) or (H, S): indices into mdp.actions


def action_values(mdp: FiniteMDP, stages: tuple[Stage, ...], v: Floats) -> Floats:
    if mdp.horizon is None:
        return stages[0].backup(v, mdp.gamma)
    following = [*v[1:], np.zeros(mdp.n_states)]
    return np.stack([stages[step % len(stages)].backup(values, mdp.gamma) for step, values in enumerate(following)])


def solve(mdp: FiniteMDP, tol: float | None = None, *, method: str = "auto", progress: Progress = silent) -> Solution:
    """Return the optimal values and a policy, with `error_bound <= tol`, or raise ConvergenceError.

    Args:
        tol: 1e-6 by default; less if the rewards are smaller than 1, and a billionth of the values if that is more.
        method: "auto", "value_iteration", "policy_iteration" or "linear_program". With a horizon all of them are
            backward induction, which is exact.
    """
    if not isinstance(mdp, FiniteMDP):
        raise InputError(f"solve takes a FiniteMDP, not a {type(mdp).__name__}. Build one, or use read_model.")
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if tol is not None and not 0 < tol < math.inf:
        raise InputError(f"tol is {tol}. Give a finite number above 0.")
    aim = tol or 1e-6 * min(1.0, _reward_scale(mdp))
    solution = _solution(mdp, METHODS[method], aim, progress)
    if not (solution.error_bound <= aim or (tol is None and solution.error_bound <= 1e-9 * np.abs(solution.v).max())):
        mend = 'use method "auto"' if method != "auto" else "use a discount further from 1"
        lingers = mdp.episodes is not None and solution.error_bound > 1e-9 * np.abs(solution.v).max()
        lingering = " A nearly optimal policy can go on almost for ever." if lingers else ""
        raise ConvergenceError(
            f"Method {method} can prove an error of only {solution.error_bound:.3g} on this model, not {aim:.3g}."
            f"{lingering} Raise tol, or {mend}."
        )
    return solution


def solve_finely(mdp: FiniteMDP) -> Solution:
    """Solve as closely as ordinary floating point allows. The measures need that to tell zero from small."""
    solution = _solution(mdp, methods.automatic, 0.0, silent)
    return solution if solution.error_bound <= 1e-6 * np.abs(solution.v).max() else solve(mdp)


def _reward_scale(mdp: FiniteMDP) -> float:
    """Return the size of the best rewards, or where none is positive that of the worst."""
    best = float(max(stage.rewards.max() for stage in mdp.stages))
    return best if best > 0 else -float(min(stage.rewards.min() for stage in mdp.stages)) or 1.0


def _solution(mdp: FiniteMDP, method: methods.Method, tol: float, progress: Progress) -> Solution:
    if mdp.horizon is not None:
        v, actions, bound = backward_induction(mdp.stages, mdp.gamma, mdp.horizon, progress)
        return Solution(mdp, v, bound, actions)
    found = solve_endless(mdp.stage(), mdp.gamma, mdp.episodes, method, tol, progress)
    np.putmask(found.v, mdp.terminal, 0.0)
    return Solution(mdp, found.v, found.bound, found.policy - np.arange(0, mdp.allowed.size, mdp.n_actions))


def solve_endless(
    stage: Stage, gamma: float, episodes: ShortestPath | None, method: methods.Method, tol: float, progress: Progress
) -> Proven:
    if episodes is None:
        found = solve_discounted(rows := Rows.of(stage, gamma), method, tol, progress)
    else:
        found = solve_undiscounted(rows := episodes.rows, method, episodes.proper, progress)
    # Only rounding is refined away. A method that stopped far short is reported.
    if 0 < tol < found.bound < math.inf and found.residual <= 1e-9 * np.abs(found.v).max():
        found = refine(rows, found, tol, progress)
    if episodes is None:
        return found
    return Proven(found.v[episodes.nodes], episodes.expand(found.policy), found.bound, found.residual)


def backward_induction(
    stages: tuple[Stage, ...], gamma: float, horizon: int, progress: Progress
) -> tuple[Floats, Ints, float]:
    """Return the (H, S) values and actions, and a bound on the rounding."""
    states = len(stages[0].rewards)
    v, actions = np.empty((horizon + 1, states)), np.empty((horizon, states), np.int32)
    v[horizon], error, bound, rise = 0.0, 0.0, 0.0, None
    for step in reversed(range(horizon)):
        if step == horizon - 1 or len(stages) > 1:
            greedy, rise = Greedy(Rows.of(stages[step % len(stages)], gamma)), None
        backup = greedy(v[step + 1], v[step], rise)
        np.subtract(greedy.policy, greedy.rows.first[:-1], out=actions[step].view(np.uint32))
        rise, error = backup.high, backup.rounding + gamma * (1 + greedy.rows.sum_error) * error
        bound = max(bound, error)
        progress("backward induction", horizon - step, horizon)
    return v[:horizon], actions, bound
