"""A test of whether an episode's past predicts what happens next, beyond what its state and action do.

Rows from different episodes are paired by action and nearest state. If the state holds all that matters, the difference
in a pair's outcomes is unrelated to the difference in its pasts. No fitted model stands in between, so a poor fit
cannot pass for memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.log import Log
from bellfit.mdp.measures.span import Span

_FEW_COLUMNS = 4  # Up to this many are all matched on, and beyond it only those that matter.
_MAX_COORDINATES = 20
_MAX_ROWS, _MAX_CELLS = 40_000, 160_000
_MIN_PAIRS = 30
_APART = 1e3  # how far from each other different actions and categories lie
_MIN_SHARE = 0.01  # Near states still differ a little, and in an outcome free of noise that shows, but stays small.
_DRAWS = 4000


@dataclass(frozen=True)
class MarkovTest:
    p_value: float  # allows for every outcome and part of the past tried
    outcome: str  # the one that the past predicts most clearly
    past: str
    share: float  # of the variance that the state and action leave in that outcome
    pairs: int


def markov_test(log: Log, relevant: Bools, held: Bools, rng: np.random.Generator) -> MarkovTest | None:
    """Pair each row with one in the other half. Return None if too few rows have a past."""
    columns = log.schema.columns
    relevant = relevant | (len(columns) <= _FEW_COLUMNS)
    rows = np.flatnonzero(log.step > 0)
    rows = rng.permutation(rows)[: max(3000, min(_MAX_ROWS, _MAX_CELLS // int(relevant.sum())))]
    if min(held[rows].sum(), (~held[rows]).sum()) < _MIN_PAIRS:
        return None
    one, other, exact = _pairs(log, rows, relevant, held, rng)
    if len(one) < _MIN_PAIRS:
        return None

    rows = np.append(one, other)
    standardiser = Standardiser.of(log.schema, log.states)
    kept = np.argsort(~relevant[standardiser.column], kind="stable")[:_MAX_COORDINATES]
    standardiser = replace(standardiser, **{name: part[kept] for name, part in vars(standardiser).items()})
    following = np.where(log.terminated, log.point, log.next_point)
    before, now, after = (
        standardiser(log.states[points]) for points in (log.point[rows - 1], log.point[rows], following[rows])
    )
    names, matters = [f"`{columns[j].name}`" for j in standardiser.column], relevant[standardiser.column]
    outcomes = [("the reward", log.reward[rows]), ("the end of the episode", 1.0 * log.terminated[rows])]
    outcomes += [(f"the next {names[j]}", after[:, j] - now[:, j]) for j in np.flatnonzero(matters)]
    pasts = [("the previous reward", log.reward[rows - 1])]
    pasts += [(name, amounts[rows]) for name, amounts in _earlier_luck(log, standardiser)]
    pasts += [(f"the previous {name}", before[:, j] - now[:, j]) for j, name in enumerate(names)]
    common = np.argsort(-np.bincount(log.action), kind="stable")[: min(len(log.actions) - 1, 8) or 1]
    pasts += [("the previous action", 1.0 * (log.action[rows - 1] == action)) for action in common]

    gaps = Span(np.subtract(*np.split(now, 2)))

    def differences(named: list[tuple[str, Floats]]) -> Floats:
        """Return each pair's difference in units of the amount's spread, less what the gap in state explains."""
        amounts = np.column_stack([amounts for _, amounts in named])
        spread = amounts.std(axis=0)
        varies = spread > 1e-9 * np.abs(amounts).max(axis=0)
        left = gaps.residual(np.subtract(*np.split(amounts / np.where(varies, spread, np.inf), 2)))
        return np.where(np.abs(left) > 1e-7, left, 0.0)

    y, x = differences(outcomes), differences(pasts)
    products = (y[:, :, None] * x[:, None, :]).reshape(len(one), -1)
    shares = ((y.T @ x) ** 2 / np.maximum((x**2).sum(axis=0), 1e-300) / (2 * len(one))).ravel()
    products /= np.maximum(np.linalg.norm(products, axis=0), 1e-300)
    scores = np.abs(products.sum(axis=0)) * (exact | (shares >= _MIN_SHARE))
    # With no memory each product is as likely to have either sign, so the scores are nearly normal.
    strengths, axes = np.linalg.eigh(products.T @ products)
    chance = np.abs(rng.normal(size=(_DRAWS, len(axes))) * np.sqrt(np.maximum(strengths, 0)) @ axes.T).max(axis=1)
    best = int(scores.argmax())
    p_value = (1 + int(np.count_nonzero(chance >= scores[best]))) / (1 + _DRAWS)
    outcome, past = divmod(best, len(pasts))
    share = float(shares[best] * 2 / (np.mean(y[:, outcome] ** 2) or 1))
    return MarkovTest(p_value, outcomes[outcome][0], pasts[past][0], share, len(one))


def _pairs(log: Log, rows: Ints, relevant: Bools, held: Bools, rng: np.random.Generator) -> tuple[Ints, Ints, bool]:
    """Return the closer pairs of mutual nearest neighbours, and whether their states are all equal."""
    from scipy.spatial import KDTree

    states = log.states[log.point[rows]][:, relevant]
    filled = np.nan_to_num(states)
    is_number = np.array([column.categories is None for column in log.schema.columns])[relevant]
    centred = np.where(
        np.isnan(states), 0, filled - filled.sum(axis=0) / np.maximum(np.isfinite(states).sum(axis=0), 1)
    )
    scales = np.where(is_number, centred.std(axis=0), 1 / _APART)
    x = np.where(np.isnan(states), -1e6 * _APART, centred / np.where(scales > 0, scales, 1))
    x = np.column_stack([x, _APART * log.action[rows]])
    # Equal states are told apart at random. In one coordinate only, a fair share of them find each other.
    shaken = np.column_stack([x, 1e-4 * rng.random(len(x))])
    first, second = np.flatnonzero(held[rows]), np.flatnonzero(~held[rows])
    nearest = KDTree(shaken[second]).query(shaken[first])[1]
    mutual = KDTree(shaken[first]).query(shaken[second[nearest]])[1] == np.arange(len(first))
    first, second = first[mutual], second[nearest[mutual]]
    distance = np.linalg.norm(x[first] - x[second], axis=1)
    close = distance <= min(np.median(distance), _APART / 2)
    return rows[first[close]], rows[second[close]], not distance[close].any()


def _earlier_luck(log: Log, standardiser: Standardiser) -> list[tuple[str, Floats]]:
    """Return how far an episode's earlier rewards lay above a straight-line fit: all, and the same action's."""
    states, luck = standardiser(log.states[log.point]), np.empty(log.transitions)
    for action in np.unique(log.action):
        own = log.action == action
        luck[own] = Span(np.column_stack([np.ones(own.sum()), states[own]])).residual(log.reward[own])
    luck[np.abs(luck) < 1e-9 * np.abs(log.reward).max()] = 0

    def earlier_mean(run: Ints) -> Floats:
        order = np.argsort(run, kind="stable")
        first = np.searchsorted(run[order], run[order])
        sums, means = np.cumsum(luck[order]) - luck[order], np.empty(len(run))
        means[order] = (sums - sums[first]) / (np.arange(len(run)) - first + 1)
        return means

    episode = log.episode.astype(np.int64)
    return [
        ("the episode's earlier rewards", earlier_mean(episode)),
        ("the same action's earlier rewards in the episode", earlier_mean(episode * len(log.actions) + log.action)),
    ]
