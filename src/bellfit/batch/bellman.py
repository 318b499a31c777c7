"""Fitted Q iteration and evaluation (Ernst, Geurts and Wehenkel, 2005): all rows, no splitting and no verdict."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.approx.protocol import Adaptive, Descending, Fitter, FunctionClass, QFunction
from bellfit.approx.regressor import as_function_class
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support, eligible_actions
from bellfit.approx.table import StateIndex, TableFitter
from bellfit.base.arrays import Floats, sums
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import AccuracyWarning, ConvergenceError, InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.adjustment import settle_adjustment
from bellfit.batch.bounds import ValueBounds, discount, value_bounds
from bellfit.batch.loop import Backup, Outcome, bellman_loop, maximising
from bellfit.batch.prepare import correct_ends
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.read import in_memory
from bellfit.logs.timing import discount_a_row, with_carry
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance
from bellfit.policies.targets import as_target

_TOLERANCE = 1e-10
_ROUGH_TOLERANCE = 1e-4  # for fits that are random or inexact themselves
_OVERSHOOT = 0.25  # A sound linear fit can pass the attainable range by a little; this share of it is too much.
_STRAY_SHARE = 0.01
_BANDS = 20  # Five remove 90% of a confounder's bias, and twenty 99% (Cochran, 1968).


@dataclass(frozen=True, eq=False)
class Fit:
    policy: Policy  # greedy for the fitted values, among the supported actions
    start_value: float
    gamma: float
    iterations: int
    residual: float  # the largest change of a value in the last iteration
    converged: bool

    def q(self, rows: Any) -> Floats:
        """Return the fitted values (rows, actions) of raw rows, in the order of `policy.actions`."""
        return self.policy.function(self.policy.schema.encode(rows))


def fqi(
    log: Log,
    function_class: Any,
    *,
    gamma: float | None = None,
    iterations: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Fit q <- r + gamma * max q(s', a'), with the maximum over the actions that the log supports at s'.

    Runs exactly `iterations` backups from 0, or without that until the values are within `tol` of the fixed point,
    as a share of the largest. A fit that diverges raises; one that stops short warns, and has `converged` False.
    """
    prepared = Prepared.of(log, gamma)

    def rule(sample: Sample, support: Support) -> Backup:
        return maximising(eligible_actions(support(sample.states), sample.allowed))

    fit = _fit(prepared, function_class, rule, iterations, tol, seed, progress)
    if not prepared.is_adjusted:
        return fit
    # The maximum saw the adjusting columns, and the policy does not.
    own = _fit(prepared, function_class, partial(_following, prepared.log, fit.policy), iterations, tol, seed, progress)
    return replace(fit, start_value=own.start_value)


def fqe(
    log: Log,
    policy: Any,
    function_class: Any,
    *,
    gamma: float | None = None,
    iterations: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Fit q <- r + gamma * q(s', policy). `policy` is whatever `evaluate` takes; the rest is as for `fqi`."""
    prepared = Prepared.of(log, gamma)
    return _fit(prepared, function_class, partial(_following, prepared.log, policy), iterations, tol, seed, progress)


def _following(log: Log, policy: Any, sample: Sample, support: Support) -> Backup:
    probabilities = evaluated_probabilities(log, sample, support, policy)
    return lambda q: probabilities


@dataclass(frozen=True, eq=False)
class Prepared:
    log: Log  # with its adjusting columns settled and its ends corrected, as they are for `evaluate`
    gamma: float
    row_gamma: float  # The backups use this. It differs where the discount applies per elapsed time.

    @classmethod
    def of(cls, source: Any, gamma: float | None) -> "Prepared":
        log = in_memory(source)
        if log.schema.adjusting:
            log = _in_bands(settle_adjustment(Dataset.of(log)).first)
        gamma = discount(log.summary, gamma)
        row_gamma = discount_a_row(log, gamma)
        return cls(correct_ends(log.time_limit, with_carry(gamma, row_gamma, log)), gamma, row_gamma)

    @property
    def is_adjusted(self) -> bool:
        """Whether any column adjusts, besides the count of steps."""
        return self.log.schema.adjusting > (self.log.time_limit is not None)


def _in_bands(log: Log) -> Log:
    """Group the values of each adjusting number, so that a table too finds several actions in a cell."""
    states = log.states.copy()
    for index in range(len(log.schema.observed.columns), len(log.schema.columns)):
        is_filled = ~np.isnan(states[:, index])
        values = states[is_filled, index]
        if log.schema.columns[index].categories is None and len(np.unique(values)) > _BANDS:
            band = np.searchsorted(np.quantile(values, np.arange(1, _BANDS) / _BANDS), values)
            states[is_filled, index] = sums(band, values)[band] / np.bincount(band)[band]
    return replace(log, states=states)


def greedy_policy(
    prepared: Prepared, function: QFunction, support: Support, function_class: FunctionClass, seed: int
) -> Policy:
    """Return the policy of a fit, on the user's columns alone."""
    log = prepared.log
    if log.schema.adjusting:
        sample = (_averaged if prepared.is_adjusted else _at_first_step)(log, function, support)
        fitter = function_class.bind(sample, np.random.default_rng(seed))
        everywhere = maximising(np.ones((len(sample.states), sample.actions), bool))
        bellman_loop(sample, fitter, everywhere, gamma=0.0, steps=1.0, iterations=1)
        function = fitter.function()
        support = support_of(Sample.of(log.observed), fitter)
    return Policy(log.schema.observed, function, support, provenance=Provenance.of_fit(log, prepared.gamma))


def _averaged(log: Log, function: QFunction, support: Support) -> Sample:
    """Return every action in every state, with its fitted value averaged over the state's adjusting columns.

    All actions are averaged over the same rows, so the log's choices no longer go with those columns.
    """
    states = log.states[log.point]
    if log.time_limit is not None:
        at_first_step = np.column_stack([states[:, :-1], np.zeros(len(states))])
        states = np.where(support.inside(at_first_step)[:, None], at_first_step, states)
    sample = Sample.of(log.observed)
    of_row = sample.state[sample.of_row]
    weight = np.ones(log.transitions) if log.weight is None else log.weight
    totals = np.column_stack([sums(of_row, weight * q, len(sample.states)) for q in function(states).T])
    state = np.repeat(np.flatnonzero(sample.visits), sample.actions)
    action = np.arange(len(state)) % sample.actions
    return replace(
        sample,
        state=state,
        action=action,
        count=sample.visits[state] / sample.actions,
        reward=totals[state, action] / sample.visits[state],
        successors=sparse.csr_array((len(state), len(sample.states))),
    )


def _at_first_step(log: Log, function: QFunction, support: Support) -> Sample:
    """Return the log without its count of steps, with the fitted values of the first step in place of the rewards.

    Where no episode begins with a state and an action, the earliest step that shows them stands in.
    """
    sample = Sample.of(log.observed)
    earliest = np.full(len(sample.count), np.inf)
    np.minimum.at(earliest, sample.of_row, log.step)
    states = np.column_stack([sample.states[sample.state], np.zeros(len(earliest))])
    cells = np.arange(len(earliest))
    is_shown = support.inside(states) & (support(states)[cells, sample.action] > 0)
    states[:, -1] = np.where(is_shown, 0, earliest)
    return replace(sample, reward=function(states)[cells, sample.action])


def evaluated_probabilities(log: Log, sample: Sample, support: Support, policy: Any) -> Floats:
    """Return the policy's probabilities at the sample's states, and warn where the log does not support them."""
    target = as_target(policy).probabilities_at(log)
    if target.unlogged:
        raise InputError(
            f"The policy takes {', '.join(map(repr, target.unlogged))}, which the log never does, so nothing can be "
            "fitted for it. `evaluate` allows for such gaps."
        )
    probabilities = sample.state_means(target.probabilities)
    needed = sample.starts + sample.successors.T @ sample.count / sample.rows
    strays = (probabilities * (support(sample.states) == 0)).sum(axis=1)
    if (share := needed @ strays / needed.sum()) > _STRAY_SHARE:
        warnings.warn(
            f"In {share:.0%} of the logged states the policy takes an action that the log never takes there, so its "
            "value there is a guess. `evaluate` allows for such gaps.",
            AccuracyWarning,
            stacklevel=6,
        )
    return probabilities


def support_of(sample: Sample, fitter: Fitter | Descending | None = None) -> Support:
    """Count by state for a table, and where the state is one category, which has no neighbours; else by region."""
    if isinstance(fitter, TableFitter):
        return Support.of(sample, fitter.index)
    return Support.of(sample, StateIndex.of(sample) if sample.has_no_neighbours else None)


def check_attainable(value: float, bounds: ValueBounds) -> None:
    if not bounds.admits(value, _OVERSHOOT):
        raise ConvergenceError(
            f"The fit diverged: it gives the value {value:.4g}, but the logged rewards add up to between "
            f"{bounds.limits[0]:.4g} and {bounds.limits[1]:.4g}. This function class extrapolates; use Forest or Table."
        )


@repeatable()
def _fit(
    prepared: Prepared,
    function_class: Any,
    rule: Callable[[Sample, Support], Backup],
    iterations: int | None,
    tol: float | None,
    seed: int,
    progress: Progress,
) -> Fit:
    log = prepared.log
    gamma = prepared.row_gamma
    check_count("seed", seed, minimum=0)
    if iterations is not None:
        check_count("iterations", iterations)
    function_class = as_function_class(function_class)
    sample, bounds = Sample.of(log), value_bounds(log.summary, gamma)
    fitter = function_class.bind(sample, np.random.default_rng(seed))
    if tol is None:
        exact = fitter.linear and not isinstance(fitter, Adaptive) and iterations is None
        tol = _TOLERANCE if exact else _ROUGH_TOLERANCE
    check_number("tol", tol, minimum=0)
    if iterations is None and not fitter.linear and not isinstance(fitter, Descending) and log.horizon:
        iterations = log.horizon
    support = support_of(sample, fitter)
    outcome = bellman_loop(
        sample,
        fitter,
        rule(sample, support),
        gamma=gamma,
        steps=bounds.effective_horizon,
        iterations=iterations,
        tol=tol,
        limits=bounds.limits,
        progress=progress,
    )
    start_value = float(sample.starts @ outcome.v)
    check_attainable(start_value, bounds)
    converged = outcome.converged or (log.horizon is not None and (iterations or 0) >= log.horizon)
    if not converged:
        _report_shortfall(outcome, endless=gamma == 1 and iterations is None and fitter.linear)
    policy = greedy_policy(prepared, fitter.function(), support, function_class, seed)
    return Fit(policy, start_value, prepared.gamma, outcome.iterations, outcome.residual, converged)


def _report_shortfall(outcome: Outcome, *, endless: bool) -> None:
    moving = f"After {outcome.iterations:,} iterations a value still changes by {outcome.residual:.3g} in each"
    if endless:
        raise ConvergenceError(f"{moving}: at gamma 1 the policy can go on earning for ever. Give a gamma below 1.")
    warnings.warn(f"{moving}, so the values are short of their fixed point.", AccuracyWarning, stacklevel=5)
