"""The one Bellman loop: v <- mean under a rule of fit(r + gamma * v(s'))."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bellfit.approx.protocol import Adaptive, BellmanProblem, Descending, Fitter
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.base.errors import ConvergenceError
from bellfit.base.kernels import kernel
from bellfit.base.progress import Progress, silent

Backup = Callable[[Floats], Floats]
"""From q (states, actions) to the probability of each action: greedy for control, fixed for evaluation."""

# Values change fastest at first, so a structure is reshaped at gaps that double, and for the last iteration.
_RESHAPED_AT = frozenset(2**power - 2 for power in range(1, 20))
_WARM_UP = 31  # plain iterations that shape an adaptive fitter before the loop jumps to fixed points
_MAX_JUMPS = 40
_MAX_REFITS = 200  # for a fitter that is not linear, where each iteration is a whole refit
_WORK = 2e7  # cells visited by plain iterations where jumps fail
_KRYLOV_WORK = 4e6  # numbers kept in a Krylov basis, beyond its least size
_BLOWN_UP = 1e3  # times the attainable range
_DESCENT_TOLERANCE = 0.05  # Gradient steps are noisy, so only a drift of this share of the values is a shortfall.


@kernel
def _greedy_probabilities(q: Floats, eligible: Bools) -> Floats:
    probabilities = np.zeros(q.shape)
    for i in range(len(q)):
        best, value = 0, -np.inf
        for a in range(q.shape[1]):
            if eligible[i, a] and q[i, a] > value:
                best, value = a, q[i, a]
        probabilities[i, best] = 1.0
    return probabilities


@dataclass(frozen=True, eq=False)
class _Greedy:
    eligible: Bools

    def __call__(self, q: Floats) -> Floats:
        return _greedy_probabilities(np.ascontiguousarray(q, float), self.eligible)


def maximising(eligible: Bools) -> Backup:
    """Return the rule that takes the best eligible action."""
    return _Greedy(eligible)


@dataclass(frozen=True, eq=False)
class Outcome:
    q: Floats  # (states, actions)
    v: Floats  # (states,)
    iterations: int  # fits made, counting those inside jumps
    residual: float  # the largest change of v in the last iteration
    converged: bool


def bellman_loop(
    sample: Sample,
    fitter: Fitter | Descending,
    rule: Backup,
    *,
    gamma: float,
    steps: float,
    iterations: int | None = None,
    tol: float = 1e-9,
    max_jumps: int = _MAX_JUMPS,
    max_plain: int = 100_000,
    limits: tuple[float, float] = (-math.inf, math.inf),
    progress: Progress = silent,
) -> Outcome:
    """Iterate from v = 0: exactly `iterations` times, or else until steps * residual <= tol * max |v|.

    `steps` is the effective horizon. With no count given and a linear fitter, the loop jumps: it holds the rule's
    probabilities fixed and solves for their fixed point by GMRES. That is policy iteration, and its cost follows the
    chain's mixing time and not 1 / (1 - gamma).

    A descending fitter makes the backups itself, and keeps the next states' values within `limits`.
    """
    if isinstance(fitter, Descending):
        return _descend(sample, fitter, rule, gamma, steps, limits, iterations, progress)
    adaptive = fitter if isinstance(fitter, Adaptive) else None
    jumping = iterations is None and fitter.linear and gamma > 0
    warm_up = min(_WARM_UP, math.ceil(3 * steps)) * bool(sample.successors.nnz) if adaptive else 1
    limit = iterations or min(max_plain, max(500, int(_WORK / len(sample.count))) if jumping else _MAX_REFITS)
    ceiling = _BLOWN_UP * steps * np.abs(sample.reward).max()
    v, extra_fits, jumps, next_jump = np.zeros(len(sample.states)), 0, 0, warm_up - 1
    for iteration in range(limit):
        progress("fitting", iteration, iterations or min(limit, warm_up + max_jumps))
        targets = sample.targets(v, gamma)
        # After a first jump the values have their final shape, so that is the last time to reshape.
        is_due = iteration + 1 == iterations or (jumping and iteration == warm_up)
        is_rough = adaptive is not None and jumping and iteration < warm_up
        if adaptive and (is_due or (iteration in _RESHAPED_AT and not jumps)):
            adaptive.adapt(targets, rough=is_rough)
        q = fitter.fit(targets)
        probabilities = rule(q)
        change = np.einsum("sa,sa->s", probabilities, q) - v
        v = v + change
        residual, size = float(np.abs(change).max()), float(np.abs(v).max())
        if not size <= ceiling and (gamma < 1 or not np.isfinite(size)):
            raise ConvergenceError(
                f"The fit diverged: after {iteration + 1} iterations a value is {size:.4g}, far beyond what the "
                "rewards can add up to. This function class extrapolates from the log; use Forest or Table."
            )
        # A residual cannot fall below rounding, however long the horizon.
        converged = gamma == 0 or residual <= size * max(tol / steps, 1e-14)
        if iterations is None and not is_rough and (converged or jumps >= max_jumps):
            break
        if jumping and iteration >= next_jump and iteration < limit - 1:
            correction, fits = _jump(sample, fitter, probabilities, gamma, change, size * tol / steps / 2)
            extra_fits += fits
            if correction is None:  # At discount 1 an early policy may never end. Plain iterations mend that.
                next_jump = 2 * iteration + 10
            else:
                v, jumps = v - change + correction, jumps + 1
    return Outcome(q, v, iteration + 1 + extra_fits, residual, converged)


def _descend(
    sample: Sample,
    fitter: Descending,
    rule: Backup,
    gamma: float,
    steps: float,
    limits: tuple[float, float],
    backups: int | None,
    progress: Progress,
) -> Outcome:
    """Train, and judge the result by its mean Bellman residual: how far one more exact backup would move it."""
    greedy = isinstance(rule, _Greedy)
    choices = rule.eligible * 1.0 if isinstance(rule, _Greedy) else rule(np.zeros((len(sample.states), sample.actions)))
    going_on = float(sample.count @ sample.successors.sum(axis=1)) / sample.rows
    logged_steps = 1 / max(1 - gamma * going_on, 1 / steps)
    limits = (min(limits[0], 0), max(limits[1], 0)) if backups else limits
    made = fitter.descend(BellmanProblem(choices, greedy, gamma, steps, logged_steps, limits, backups), progress)
    q = fitter.function()(sample.states)
    v = np.einsum("sa,sa->s", rule(q), q)
    errors = sample.targets(v.clip(*limits), gamma) - q[sample.state, sample.action]
    residual = abs(float(np.average(errors, weights=sample.count)))
    return Outcome(q, v, made, residual, residual * logged_steps <= _DESCENT_TOLERANCE * np.abs(v).max())


def _jump(
    sample: Sample, fitter: Fitter, probabilities: Floats, gamma: float, change: Floats, enough: float
) -> tuple[Floats | None, int]:
    """Solve (I - gamma P) x = change for the fitted chain P. Return x, or None if that fails, and the fits made."""
    from scipy.sparse.linalg import LinearOperator, gmres

    fits = 0

    def apply(x: Floats) -> Floats:
        nonlocal fits
        fits += 1
        return np.asarray(x - gamma * np.einsum("sa,sa->s", probabilities, fitter.fit(sample.successors @ x)))

    size = len(change)
    operator = LinearOperator((size, size), apply, dtype=float)
    # A rough solve will do while the policy still changes; the next jump refines it.
    basis = min(size, max(30, min(200, int(_KRYLOV_WORK / size))))
    correction, failed = gmres(
        operator, change, rtol=1e-2 if size > 2000 else 1e-6, atol=enough, restart=basis, maxiter=5
    )
    if gamma == 1 and (failed or np.abs(correction).max() > 1e9 * np.abs(change).max()):
        return None, fits
    return correction, fits
