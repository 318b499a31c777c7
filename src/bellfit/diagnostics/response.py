"""How the reward responds to the amount, averaged over the logged states.

One regression of r + gamma * v(s') on a spline in the amount gives the whole curve. The spline's coefficients vary
with the few columns that matter most, and the others adjust. All are centred, so the plain spline is the average.
That average needs every state to have had a chance of the amount. Where the state all but fixes the amount it would be
an extrapolation, so there one shape serves all states.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.statistics import spaced
from bellfit.diagnostics.summaries import sums_by
from bellfit.logs.log import Log

_MAX_ROWS = 20_000
_MIN_ROWS = 100
_MAX_COORDINATES = 150
_ROWS_A_TERM = 20
_DEGREE = 3
_PIECES = 3
_TAIL = 0.025  # of the rows on each side, beyond which the curve is not drawn
_USUAL = 0.01  # of the amounts' residuals on each side, beyond which a state has no chance of an amount
_OVERLAP = 0.8  # of the states, which must have had a chance of an amount
_POINTS = 41
_BINS = 30


@dataclass(frozen=True, eq=False)
class Response:
    amounts: Floats
    estimate: Floats
    low: Floats  # of a pointwise band, which allows for noise only
    high: Floats
    is_relative: bool  # Over many steps it is the change that one decision makes, against the logged amounts.
    has_one_shape: bool  # whether that had to be assumed, since few amounts were tried in most states
    edges: Floats  # of the bins of the logged amounts
    shares: Floats  # of the rows in each bin

    @property
    def peak(self) -> float:
        return float(self.amounts[self.estimate.argmax()])


def response_to_amount(log: Log, v: Floats, gamma: float, level: float) -> Response | None:
    """`v` is the policy's value at each point. Return None where the rows are too few, or too alike."""
    from scipy.interpolate import BSpline
    from scipy.special import stdtrit

    assert log.amount is not None
    rows = spaced(np.arange(log.transitions), _MAX_ROWS)
    amounts = log.amount[log.point[rows]]
    knots = np.unique(np.quantile(amounts, np.linspace(_TAIL, 1 - _TAIL, _PIECES + 1)))
    unit = _units(log, rows)
    if len(rows) < _MIN_ROWS or len(knots) < 2 or unit.max() < 2:
        return None
    weights = np.ones(len(rows)) if log.weight is None else log.weight[rows] / log.weight[rows].mean()
    targets = log.bellman_targets(v, gamma)[rows]
    padded = np.concatenate([[amounts.min()] * (_DEGREE + 1), knots[1:-1], [amounts.max()] * (_DEGREE + 1)])
    spline = BSpline.design_matrix(amounts, padded, _DEGREE).toarray()
    x, scores = _controls(log, rows, np.column_stack([amounts, targets]), weights)
    is_drawn = (amounts >= knots[0]) & (amounts <= knots[-1])
    is_common = is_drawn & _is_open_to_most(amounts, scores[:, 0])
    has_one_shape = bool(is_common.mean() < 0.5)
    design = np.hstack([spline, x])
    if not has_one_shape:
        is_drawn = is_common
        design = np.hstack([design, _interactions(spline, scores, weights)])

    inverse = np.linalg.pinv((design.T * weights) @ design, rcond=1e-10, hermitian=True)
    theta = inverse @ (design.T @ (weights * targets))
    own = slice(spline.shape[1])
    terms = (design @ inverse[:, own]) * (weights * (targets - design @ theta))[:, None]
    if log.count is not None:  # A row stands for so many independent ones.
        terms /= np.sqrt(log.count[rows])[:, None]
    influence = sums_by(unit, terms, unit.max() + 1)

    tried = np.unique(amounts[is_drawn])
    grid = tried if len(tried) <= _POINTS else np.linspace(tried[0], tried[-1], _POINTS)
    is_relative = bool(log.discounts(gamma).any())
    at_grid = BSpline.design_matrix(grid, padded, _DEGREE).toarray() - is_relative * np.average(spline, 0, weights)
    estimate = at_grid @ theta[own]
    reach = stdtrit(unit.max(), (1 + level) / 2) * np.linalg.norm(influence @ at_grid.T, axis=0)
    counts, edges = np.histogram(amounts, _BINS, weights=weights)
    shares = counts / counts.sum()
    return Response(grid, estimate, estimate - reach, estimate + reach, is_relative, has_one_shape, edges, shares)


def _units(log: Log, rows: Ints) -> Ints:
    """Number the independent units: the groups, or the levels of a column that are fewer."""
    partitions = [log.group[log.episode], *(() if log.clusters is None else log.clusters.T)]
    return min((np.unique(one[rows], return_inverse=True)[1] for one in partitions), key=np.max)


def _centred(columns: Floats, weights: Floats) -> Floats:
    return np.asarray(columns - np.average(columns, 0, weights))


def _controls(log: Log, rows: Ints, predicted: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the state's coordinates with their squares, and what they predict of these columns, all centred."""
    states = log.states[log.point[rows]]
    standardiser = Standardiser.of(log.schema, states)
    x = standardiser(states)[:, : min(_MAX_COORDINATES, len(rows) // (2 * _ROWS_A_TERM))]
    x = _centred(np.hstack([x, x[:, standardiser.level[: x.shape[1]] < 0].clip(-3, 3) ** 2]), weights)
    return x, x @ np.linalg.lstsq(x.T @ x, x.T @ _centred(predicted, weights), rcond=1e-10)[0]


def _is_open_to_most(amounts: Floats, expected: Floats) -> Bools:
    """Whether each row's amount would have been no outlier in most states."""
    low, high = np.quantile(amounts - expected, [_USUAL, 1 - _USUAL])
    ordered = np.sort(expected)
    states = np.searchsorted(ordered, amounts - low, side="right") - np.searchsorted(ordered, amounts - high)
    return np.asarray(states >= _OVERLAP * len(amounts))


def _interactions(spline: Floats, scores: Floats, weights: Floats) -> Floats:
    """What the state predicts of the amount and of the outcome carries most of the confounding."""
    scores = scores / np.maximum(scores.std(axis=0), 1e-300)
    modifiers = _centred(np.column_stack([scores, scores[:, 0] ** 2]), weights)
    modifiers = modifiers[:, : len(spline) // (2 * _ROWS_A_TERM * spline.shape[1])]
    return (spline[:, :, None] * modifiers[:, None]).reshape(len(spline), -1)
