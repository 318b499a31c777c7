"""Weighing candidate fits by how well they predict, on held-out rows, what the choice of action changes."""

import numpy as np

from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Floats
from bellfit.batch.bvft import bvft_scores
from bellfit.logs.log import Log
from bellfit.workflows.candidates import Fitted

_MAX_ROWS = 20_000  # for the tournament, whose cost grows with the square of the candidates
_OUTCLASSED = 4.0  # times the tournament's best score
_PRIOR_SPREAD = 0.25  # of each weight around an equal share
_MIN_WEIGHT = 0.08


def held_out_values(fits: list[Fitted], log: Log, gamma: float) -> tuple[Floats, Floats]:
    """Return each candidate's q (candidates, rows, actions) and its Bellman targets (candidates, rows)."""
    values, targets = [], []
    for fit in fits:
        q = fit.function(log.states)
        eligible = eligible_actions(fit.support(log.states), log.allowed, fit.candidate.min_rows)
        values.append(q[log.point])
        targets.append(log.reward + gamma * np.append(np.where(eligible, q, -np.inf).max(axis=1), 0)[log.next_point])
    return np.array(values), np.array(targets)


def tournament(q: Floats, targets: Floats, log: Log) -> Floats:
    """Return each candidate's BVFT score. Lower is better."""
    rows = np.arange(0, log.transitions, 1 + log.transitions // _MAX_ROWS)
    return bvft_scores(q[:, rows, log.action[rows]], targets[:, rows])


def stack(fits: list[Fitted], log: Log, gamma: float) -> tuple[Floats, Floats]:
    """Return weights that sum to 1, and the BVFT scores.

    BVFT drops the fits whose values are far from consistent. Differences between whole policies' values drown in
    noise, so the rest are weighed by regression on every row: target - v(s) = sum_j weight_j * advantage_j(s, a).
    """
    from scipy.optimize import nnls

    q, targets = held_out_values(fits, log, gamma)
    scores = tournament(q, targets, log)
    sound = np.flatnonzero(scores <= _OUTCLASSED * scores.min())
    counts = fits[sound[-1]].support(log.states[log.point])
    means = np.einsum("cra,ra->cr", q[sound], counts / counts.sum(axis=1, keepdims=True))
    advantages = (q[sound][:, np.arange(log.transitions), log.action] - means).T
    surprise = targets[sound].mean(axis=0) - means.mean(axis=0)
    # What the fits disagree on about the states themselves is not about the actions, so it is taken out first.
    nuisance = np.column_stack(
        [np.ones(log.transitions), (means - means.mean(axis=1, keepdims=True)).T / (means.std() or 1)]
    )
    both = np.column_stack([advantages, surprise])
    both = (both - nuisance @ np.linalg.lstsq(nuisance, both)[0]) / (np.abs(both).max() or 1)
    doubted = np.array([fits[index].candidate.doubted for index in sound])
    trusted = ~doubted | doubted.all()
    prior = trusted / trusted.sum()
    pull = (both[:, -1].std() + 1e-12) / np.where(trusted, _PRIOR_SPREAD, _PRIOR_SPREAD / 2)
    found = nnls(np.vstack([both[:, :-1], np.diag(pull)]), np.append(both[:, -1], pull * prior))[0]
    found[found < np.minimum(np.where(trusted, 1, 2) * _MIN_WEIGHT * found.sum(), found.max())] = 0
    found = found if found.any() else prior
    weights = np.zeros(len(fits))
    weights[sound] = found / found.sum()
    return weights, scores
