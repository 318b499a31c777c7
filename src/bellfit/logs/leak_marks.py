"""The statistical marks of a column that was written after the action, and whether such columns change the answer.

Each kind has a screen, which is cheap and runs on a sample, and a test, which runs on the suspects alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Bools, Floats
from bellfit.logs.leak_design import Design, Regression, Slope, spline, standardised

_SUSPICIOUS = 2.5  # standard errors, in a screen
_SURE = 5.0  # in a test, which is then wrong less than once in a thousand logs, however many columns were screened
_SURPRISE = 12.0  # rows that would break a pattern if it were chance; none does with probability exp(-12)
_FORETOLD = 0.25  # A column of which the previous row explains this share is carried over, and is no outcome.
_MATERIAL = 0.05  # the share of variance from which a dependence counts
_CLOSE_COPY = 0.9  # Such a copy also hides effects that are too small to show in it.
_NEAR_COPY = 0.98  # Above this share the two directions fit alike, and no forecast is so good.
_LIKELIER = 6.0  # twice the log likelihood ratio, which misleads at most 0.7% of the time (Royall, 2000)
_EXACT = 1e-3  # the share of variance that an exact fit leaves, with rounding
_MIN_SHOWN = 0.01  # the share of the action's variance that a column's previous value explains
_SLIGHT = 0.1  # With many rows no model fits exactly, so a misfit this small beside its rival's is none.


@dataclass(frozen=True)
class Mark:
    screen: Callable[[Design], list[int]]
    test: Callable[[Design, int], bool]
    finding: str


def _zeros(design: Design, column: int, cells: Floats) -> Bools:
    """Return where a column is 0 or empty, or for categories, where it holds the commonest."""
    if design.log.schema.columns[column].categories is None:
        return np.asarray((cells == 0) | np.isnan(cells))
    codes = np.nan_to_num(design.cells[column], nan=-1).astype(np.int64)
    return np.asarray(np.nan_to_num(cells, nan=-1) == np.bincount(codes + 1).argmax() - 1)


def _fixed_rewards(design: Design, rows: Bools) -> Floats | None:
    """Return the one reward of each action in these rows, NaN for an action that they lack, or None if it varies."""
    rewards = design.log.reward[design.rows[rows]]
    fixed = np.full(len(design.log.actions), np.nan)
    fixed[design.taken[rows]] = rewards
    return fixed if (fixed[design.taken[rows]] == rewards).all() else None


def _surprise_of_fixing(design: Design, column: int) -> float:
    """Where the zeros fix the reward, return how many of them would not, if they were like the other rows."""
    is_zero = _zeros(design, column, design.cells[column])
    if not is_zero.any() or is_zero.all() or (fixed := _fixed_rewards(design, is_zero)) is None:
        return 0.0
    differs = np.abs(design.log.reward[design.rows] - fixed[design.taken]) > 0
    zeros = np.count_nonzero(is_zero) - np.count_nonzero(~np.isnan(fixed))
    return float(-differs.sum() * np.log1p(-zeros / len(design)))


def _screen_outcomes(design: Design) -> list[int]:
    return [column for column in range(len(design.cells)) if _is_second_outcome(design, column, _SUSPICIOUS)]


def _is_second_outcome(design: Design, column: int, surprise: float = _SURPRISE) -> bool:
    """Whether the reward is fixed wherever the column is zero, as a purchase is wherever nothing was spent."""
    if _surprise_of_fixing(design, column) < surprise or _sets_reward(design, column):
        return False
    if not design.follows.any():
        return True
    is_zero = standardised(1.0 * _zeros(design, column, design.cells[column]))
    was_zero = _zeros(design, column, design.previous_cells[column])
    others = design.others([column])
    past = Regression(design.past([column, *others]), 1.0 * was_zero, was_zero * design.previous_actions)
    return past.variance(is_zero) > 1 - _FORETOLD


def _sets_reward(design: Design, column: int) -> bool:
    """Whether zero is just one value of a state that sets the reward: others fix it too, at levels of their own."""
    cells = design.cells[column]
    is_zero = _zeros(design, column, cells)
    values, counts = np.unique(cells[~is_zero], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:3]
    tables = [_fixed_rewards(design, rows) for rows in (is_zero, *(cells == value for value in values[commonest]))]
    fixed = np.array([table for table in tables if table is not None])
    if len(fixed) < len(tables) or 10 * counts.max() < is_zero.sum():
        return False
    lifts = (fixed[1:] - fixed[0])[~np.isnan(fixed[1:] - fixed[0])]
    return not np.allclose(lifts, lifts[:1])


def _screen_copies(design: Design) -> list[int]:
    """Return the columns that go with the reward, and with little else once the reward is known."""
    rows = len(design)
    with_reward = design.states @ design.reward / rows
    columns = [column for column in design.ranked.tolist() if with_reward[column] ** 2 > _MATERIAL]
    if not columns:
        return []
    ranked = design.ranked.tolist()
    curve = spline(design.reward)
    variables = np.vstack([design.states[ranked], design.actions, design.past(ranked), curve])
    left = 1 / _precision(variables).diagonal()[[ranked.index(column) for column in columns]]
    own = Regression(curve).residuals(design.states[columns]).var(axis=1)
    misfit = 1 - left / np.maximum(own, _EXACT)  # the share that the rest explains beyond the reward
    chance = (len(variables) + _SURE * np.sqrt(2 * len(variables))) / rows
    return [column for column, fits in zip(columns, misfit < chance + _SLIGHT * (1 - own), strict=True) if fits]


def _precision(variables: Floats) -> Floats:
    """Return the inverse of the covariance matrix, whose entries are the partial correlations up to sign and scale."""
    return np.linalg.inv(np.cov(variables, bias=True) + 1e-6 * np.eye(len(variables)))


def _is_noisy_copy(design: Design, column: int) -> bool:
    """Whether the chain (state, action) -> reward -> column fits, and better than (state, action) -> column -> reward.

    A copy is independent of all else given the reward. A forecast is not, since the reward holds more than it. The
    chain must also beat a third model, in which the column is a cause of the reward that is unrelated to the others.
    """
    others = design.others([column])
    values = design.states[column]
    reward = design.reward
    controls = design.controls(others)
    effects = design.effects(others)
    is_close = np.mean(values * reward) ** 2 > _CLOSE_COPY
    if not is_close and _largest_t(values, effects, Regression(controls)) < _SUSPICIOUS:
        return False  # It carries no action's effect, so it moves the answer only by chance.
    causes = np.vstack([controls, effects, design.past([column, *others]), design.propensities])
    by_causes = Regression(causes)
    shared = Slope.of(by_causes.residuals(reward), by_causes.residuals(values))
    if by_causes.variance(reward) < _EXACT or shared.share < _MATERIAL or abs(shared.t) < _SURE:
        return False

    on_column = _largest_t(values, design.actions, Regression(spline(reward), controls))
    on_reward = _largest_t(reward, design.actions, Regression(spline(values), controls))
    if on_column > max(_SUSPICIOUS, _SLIGHT * on_reward):
        return False
    misfit, freedom = _misfit(values, spline(reward), causes)
    rival, _ = _misfit(reward, spline(values), causes)
    as_cause = np.mean(values * reward) ** 2 * (rival - freedom)  # the misfit of an independent cause of the reward
    if misfit - freedom > max(3 * np.sqrt(2 * freedom), _SLIGHT * as_cause):
        return False
    is_foretold = by_causes.variance(values) < (1 - _MATERIAL) * Regression(controls, effects).variance(values)
    if shared.share > _NEAR_COPY and not is_foretold:
        return rival - misfit > -_LIKELIER
    noise = 2 * np.sqrt(freedom * (1 - shared.share))  # of the ratio, from causes that explain neither
    unrelated, _ = _misfit(values, np.zeros((0, len(design))), causes)
    return bool(rival - misfit > _LIKELIER + noise and unrelated - misfit > _LIKELIER)


def _misfit(target: Floats, mediator: Floats, causes: Floats) -> tuple[float, int]:
    """Return the chi-squared statistic and its degrees of freedom, that the causes act only through the mediator.

    It is the score test that allows unequal variances (Wooldridge, 1990).
    """
    chain = Regression(mediator)
    scores = standardised(chain.residuals(target)) * chain.residuals(causes)
    totals = scores.sum(axis=1)
    weights, _, freedom, _ = np.linalg.lstsq(scores @ scores.T, totals, rcond=1e-8)
    statistic = float(totals @ weights)
    return statistic / max(1 - statistic / len(target), _EXACT), int(freedom)


def _largest_t(target: Floats, features: Floats, given: Regression) -> float:
    residuals = given.residuals(target)
    return max(abs(Slope.of(residuals, feature).t) for feature in given.residuals(features))


def _screen_amounts(design: Design) -> list[int]:
    return [column for column in design.ranked.tolist() if _action_sets_zeros(design, column)]


def _action_sets_zeros(design: Design, column: int) -> bool:
    is_zero = _zeros(design, column, design.cells[column])
    if min(is_zero.sum(), (~is_zero).sum()) < _SURPRISE:
        return False
    rows = np.bincount(2 * design.taken + is_zero, minlength=2 * len(design.log.actions)).reshape(-1, 2)
    return not rows.min(axis=1).any()


def _is_amount_of_action(design: Design, column: int) -> bool:
    """Whether the action tells exactly where the column is zero, as with a dose given or a counter that it resets.

    A rule that always acts at zero leaves the same pattern, but its action shows in the column a row later.
    """
    propensity = design.log.propensity
    if not _action_sets_zeros(design, column) or (propensity is not None and (propensity == 1).all()):
        return False
    cells = design.cells[column]
    if len(np.unique(cells)) < 3 or design.log.schema.columns[column].categories is not None:
        return False
    if not design.follows.any():
        return True
    before = Regression(1.0 * design.follows, spline(design.previous_states[column]), design.actions)
    return _largest_t(design.states[column], design.previous_actions, before) < _SURE


def _screen_shown(design: Design) -> list[int]:
    """Return the columns whose value and previous value both go with the action, given each other, in opposite ways."""
    if design.follows.sum() < _SURE**2:
        return []
    columns = design.ranked
    variables = np.vstack([design.states[columns], design.previous_states[columns], design.actions])
    variables = variables.compress(design.follows, axis=1)
    precision = _precision(variables)
    scale = np.sqrt(precision.diagonal())
    now, before = np.split((precision / scale / scale[:, None])[: 2 * len(columns), 2 * len(columns) :], 2)
    is_suspect = (-now * before > _MIN_SHOWN / 2).any(axis=1)
    if is_suspect.any():
        is_suspect &= _jumps_at_once(design)
    is_held = 1 / precision.diagonal()[len(columns) : 2 * len(columns)] < _EXACT  # by another column of this row
    is_fixed = (design.cells[columns] == design.previous_cells[columns]).sum(axis=1) == design.follows.sum()
    lagged = [column for column in columns[is_held & ~is_fixed].tolist() if design.lags_of(column)]
    return [*columns[is_suspect].tolist(), *lagged]


def _jumps_at_once(design: Design) -> Bools:
    """Return whether each column, given the previous row, goes more with its own row's action than the one before."""
    columns = design.ranked
    now = design.states[columns].compress(design.follows, axis=1)
    causes = np.vstack([design.actions, design.previous_actions, design.previous_states[columns]])
    causes = causes.compress(design.follows, axis=1)
    slopes = np.abs(now @ causes.T @ _precision(causes) / now.shape[1])
    own, previous, _ = np.split(slopes, [len(design.actions), 2 * len(design.actions)], axis=1)
    return np.asarray(previous.max(axis=1) < own.max(axis=1) / 2)


def _shows_own_action(design: Design, column: int) -> bool:
    """Whether the column jumps with its own row's action, and not with the action before.

    Whoever acts on a column acts on its level, so its previous value tells nothing more about the action. If instead
    the action moved it, then the action goes with its change: with its level, and against its previous value.
    """
    design = Design(design.log, design.rows[design.follows])
    if len(design.contrasted) < 2:
        return False
    others = design.others([column, *design.lags_of(column)])
    values = design.states[column]
    before = design.previous_states[column]
    state = [design.controls(others), *(spline(design.states[other]) for other in others[:6])]
    given_now = Regression(*state, spline(values), values * design.states[others[:6]])
    given_both = Regression(*state, spline(values), design.past(others))
    given_past = Regression(*state, spline(before), design.past(others))
    given_action = Regression(*state, spline(before), design.previous_states[others], design.actions)
    given_own = Regression(*state, design.past(others), design.actions)
    persistence = Slope.of(given_own.residuals(values), given_own.residuals(before))
    if persistence.estimate < 0 or persistence.share < _MATERIAL:
        return False
    change = given_past.residuals(values)
    carried = [Slope.of(given_action.residuals(values), one) for one in given_action.residuals(design.previous_actions)]
    delayed = max(abs(one.estimate) - _SUSPICIOUS * one.error for one in carried)
    for action in design.actions:
        jump = Slope.of(change, given_past.residuals(action))
        echoes = [Slope.of(fit.residuals(action), fit.residuals(before)) for fit in (given_now, given_both)]
        is_change = all(-np.sign(jump.t) * echo.t > _SURE and echo.share > _MIN_SHOWN for echo in echoes)
        if is_change and abs(jump.t) > _SURE and jump.share > _MATERIAL and delayed < abs(jump.estimate) / 4:
            return True
    return False


def _imbalance(design: Design, values: Floats) -> Floats:
    """Return, for each variable, the t statistic of its going with an action more than the propensities allow.

    For any f >= 0 that is known before the action, E[f 1(action = a) / propensity] <= E[f], with equality where the
    action is always possible. With two actions both chances are known, and E[f (1(action = a) - chance)] = 0.
    """
    assert design.log.propensity is not None
    propensity = design.log.propensity[design.rows]
    is_taken = design.taken == design.contrasted[:, None]
    if len(design.log.actions) == 2 and design.log.allowed is None:
        surplus = np.where(is_taken[0], 1 - propensity, propensity - 1)
        variance = np.maximum(values**2 @ surplus**2, values**2 @ (propensity * (1 - propensity)))
        return np.asarray(np.abs(values @ surplus) / np.sqrt(variance + 1))
    surplus = is_taken / np.maximum(propensity, 1e-6) - 1
    tails = np.stack([np.maximum(values, 0), np.maximum(-values, 0)])
    return np.asarray((tails @ surplus.T / np.sqrt(tails**2 @ (surplus**2).T + 1)).max(axis=(0, 2)))


def _screen_unbalanced(design: Design) -> list[int]:
    if design.log.propensity is None:
        return []
    values = design.states[design.ranked]
    own_parts = standardised(_precision(values) @ values)  # Each is a column's residual on the others.
    return list(design.ranked[_imbalance(design, own_parts) > _SUSPICIOUS + 1].tolist())


def _beats_propensity(design: Design, column: int) -> bool:
    values = design.states[column]
    own_part = Regression(design.controls(design.others([column])), design.past([column])).residuals(values)
    # Another column's leak passes into this one's residual, so the column itself must be out of balance as well.
    own, whole = _imbalance(design, standardised(np.vstack([own_part, values])))
    return bool(max(own, whole) > _SURE and min(own, whole) > _SUSPICIOUS)


SECOND_OUTCOME = Mark(_screen_outcomes, _is_second_outcome, "fixes the reward in {reward} wherever it is {zero}")
NOISY_COPY = Mark(_screen_copies, _is_noisy_copy, "behaves as a noisy copy of the reward in {reward}")
AMOUNT = Mark(_screen_amounts, _is_amount_of_action, "is {zero} exactly where {action} has certain values")
OWN_ACTION = Mark(_screen_shown, _shows_own_action, "moves with its own row's action in {action}, not the one before")
UNBALANCED = Mark(_screen_unbalanced, _beats_propensity, "predicts the action in {action} beyond the logged propensity")


def changes_answer(design: Design, columns: Sequence[int]) -> bool:
    """Whether these columns move some action's effect, on this reward or the next few, by more than its standard error.

    A bias of that size lowers the coverage of a 95% interval to 83%.
    """
    others = design.others(columns)
    effects = design.effects(others)
    known = [design.controls(others), design.past([*columns, *others])]
    suspects = [spline(design.states[column]) for column in columns]
    suspects += [1.0 * _zeros(design, column, design.cells[column]) for column in columns]
    outcomes = np.vstack([design.reward, design.later_rewards])
    without = Regression(*known)
    given = Regression(*known, *suspects)
    for outcome, adjusted in zip(without.residuals(outcomes), given.residuals(outcomes), strict=True):
        for effect, adjusted_effect in zip(without.residuals(effects), given.residuals(effects), strict=True):
            plain = Slope.of(outcome, effect)
            shifted = Slope.of(adjusted, adjusted_effect)
            if abs(shifted.estimate - plain.estimate) > min(plain.error, shifted.error):
                return True
    return False
