"""Bellman residual minimisation (Baird, 1995): the least mean of e^2, with e = f(s, a) - r - gamma * max f(s', .).

That mean is the Bellman error plus the variance of the target. Where transitions are random the variance depends on f,
and the minimiser is biased. The double-sample form multiplies the residuals of two rows that share a state and an
action, and has no such bias.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.approx.finite import Finite, check_size
from bellfit.approx.linear import Linear, LinearFunction
from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import AccuracyWarning, ConvergenceError, InputError
from bellfit.batch.bounds import discount
from bellfit.batch.minimax import Choice, Learned, allowed_values, bind_members
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance

_MAX_STEPS = 200
_HALVINGS = 30


@dataclass(frozen=True, eq=False)
class LinearResidual(Learned):
    theta: Floats
    loss: float


class _Residuals:
    """The rows of a log, and the loss on them."""

    def __init__(self, log: Log, gamma: float | None, double_sample: bool) -> None:
        self.sample = Sample.of(log)
        state = self.sample.of_point[log.point]
        cell, sizes = self.sample.of_row, self.sample.count
        used = sizes[cell] >= 1 + double_sample
        if not used.any():
            raise InputError("No two rows share a state and an action, so there is no double sample. Use minimax.")
        if used.mean() < 0.5:
            warnings.warn(
                f"Only {used.mean():.0%} of the rows have a double sample. The rest are left out.", AccuracyWarning, 3
            )
        self.state, self.action, self.reward = state[used], log.action[used], log.reward[used]
        self.following = self.sample.of_point[log.next_point[used]]
        self.discounts = discount(log.summary, gamma) * ~log.terminated[used]
        self._double, self._cell, self._others = double_sample, cell[used], sizes[cell[used]] - 1
        self._sums = sparse.csr_array((np.ones(used.sum()), (self._cell, np.arange(used.sum()))))

    def errors(self, q: Floats) -> Floats:
        best = allowed_values(q, self.sample).max(axis=1)
        return q[self.state, self.action] - self.reward - self.discounts * best[self.following]

    def partners(self, values: Floats) -> Floats:
        """Return what each row's residual is multiplied by: itself, or the mean over the other rows of its cell."""
        return (((self._sums @ values)[self._cell] - values).T / self._others).T if self._double else values

    def loss(self, q: Floats) -> float:
        errors = self.errors(q)
        return float(errors @ self.partners(errors) / len(errors))


class _Span:
    """q = phi . theta, with phi (states, actions, d)."""

    def __init__(self, rows: _Residuals, features: Any, theta: Any, seed: int) -> None:
        check_count("seed", seed, minimum=0)
        self._rows, sample = rows, rows.sample
        self._map = features.feature_map(sample, np.random.default_rng(seed)) if isinstance(features, Linear) else None
        if self._map is None:
            if np.ndim(features) != 3:
                raise InputError("Give the features as Linear(...), or as an array (states, actions, d).")
            self._basis = Finite(np.moveaxis(features, 2, 0)).bind(sample)
            self.phi = np.moveaxis(self._basis.values, 0, 2)
        else:
            own = self._map(sample.states)
            check_size(own.shape[1] * sample.actions, own.shape[0] * sample.actions)
            own = own.toarray() if sparse.issparse(own) else own
            self.phi = np.einsum("sk,ab->sakb", own, np.eye(sample.actions)).reshape(len(own), sample.actions, -1)
        size = self.phi.shape[2]
        check_size(size, max(size, len(rows.state)))
        self.start = np.zeros(size) if theta is None else np.array(theta, float)
        if self.start.shape != (size,) or not np.isfinite(self.start).all():
            raise InputError(f"theta must be {size} finite numbers, one for each feature.")

    def gradients(self, theta: Floats, *, through_target: bool = True) -> Floats:
        """Return the gradient of each row's residual."""
        rows = self._rows
        own = self.phi[rows.state, rows.action]
        if not through_target:
            return own
        greedy = allowed_values(self.phi @ theta, rows.sample).argmax(axis=1)
        return own - rows.discounts[:, None] * self.phi[rows.following, greedy[rows.following]]

    def result(self, log: Log, theta: Floats) -> LinearResidual:
        function: QFunction
        if self._map is None:
            function = self._basis.combination(theta)
        else:
            function = LinearFunction(self._map, theta.reshape(-1, len(log.actions)))
        policy = Policy(log.schema, function, provenance=Provenance.of_fit(log))
        return LinearResidual(policy, theta, self._rows.loss(self.phi @ theta))


def brm(log: Log, functions: Finite, *, gamma: float | None = None, double_sample: bool = False) -> Choice:
    """Return the member of a finite class with the least residual."""
    log = in_memory(log).observed
    rows = _Residuals(log, gamma, double_sample)
    members = bind_members(functions, rows.sample)
    return Choice.of(log, members, np.array([rows.loss(q) for q in members.values]))


def linear_brm(
    log: Log,
    features: Any,
    *,
    gamma: float | None = None,
    double_sample: bool = False,
    theta: Any = None,
    seed: int = 0,
) -> LinearResidual:
    """Minimise the residual by Gauss-Newton steps from `theta`. With several actions the minimum may be a local one.

    `features` is a `Linear` class, or an array (states, actions, d) for a log whose one state column counts from 0.
    """
    log = in_memory(log).observed
    rows = _Residuals(log, gamma, double_sample)
    span = _Span(rows, features, theta, seed)
    theta, loss = span.start, rows.loss(span.phi @ span.start)
    for _ in range(_MAX_STEPS):
        gradients = span.gradients(theta)
        gradients /= (scales := np.linalg.norm(gradients, axis=0) + ~gradients.any(axis=0))
        paired = rows.partners(gradients)
        curvature = paired.T @ gradients
        if np.linalg.eigvalsh(curvature)[0] < -1e-9:
            raise ConvergenceError(
                "The double-sample loss has no minimum on so few rows. Use more rows or fewer features."
            )
        step = np.linalg.lstsq(curvature, paired.T @ rows.errors(span.phi @ theta), rcond=1e-13)[0] / scales
        tries = ((rows.loss(span.phi @ (moved := theta - step / 2**k)), moved) for k in range(_HALVINGS))
        better = next((each for each in tries if each[0] < loss - 1e-12 * abs(loss)), None)
        if better is None:
            return span.result(log, theta)
        loss, theta = better
    raise ConvergenceError(f"The residual still falls after {_MAX_STEPS} steps. Use fewer features.")


def descend(
    log: Log,
    features: Any,
    *,
    through_target: bool,
    steps: int,
    rate: float,
    gamma: float | None = None,
    theta: Any = None,
    seed: int = 0,
) -> LinearResidual:
    """Take full-batch gradient steps on the residual.

    `through_target` is the slides' one line of difference: with it this is BRM, and without it DQN's semi-gradient,
    which treats the target as a constant and can diverge.
    """
    check_count("steps", steps, minimum=0, maximum=10**8)
    check_number("rate", rate, minimum=0)
    log = in_memory(log).observed
    rows = _Residuals(log, gamma, double_sample=False)
    span = _Span(rows, features, theta, seed)
    theta = span.start
    for step in range(steps):
        errors = rows.errors(span.phi @ theta)
        theta = theta - rate * errors @ span.gradients(theta, through_target=through_target) / len(errors)
        if not np.abs(theta).max() < 1e100:
            raise ConvergenceError(
                f"The weights passed 1e100 after {step + 1:,} steps. Lower the rate, or use linear_brm."
            )
    return span.result(log, theta)
