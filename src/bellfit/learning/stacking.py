"""Weighing candidate fits by how well they predict, on held-out rows, what the choice of action changes."""

import numpy as np

from bellfit.base.arrays import Bools, Floats
from bellfit.base.statistics import spaced
from bellfit.batch.bvft import bvft_scores
from bellfit.learning.fitted_q import Candidate
from bellfit.learning.last_backup import greedy_targets
from bellfit.learning.settings import SETTINGS
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy


def stack(fits: dict[Candidate, Policy], log: Log, gamma: float) -> tuple[Floats, Floats]:
    """Return weights that sum to 1, and the BVFT scores.

    BVFT drops the fits whose values are far from consistent. Differences between whole policies' values drown in
    noise, so the rest are weighed by regression on every row, as in R-stacking (Nie and Wager, 2021):

        target - v(s) = sum_j weight_j * advantage_j(s, a)
    """
    policies = list(fits.values())
    q, targets = map(np.array, zip(*(greedy_targets(policy, log, gamma) for policy in policies), strict=True))
    rows = np.arange(log.transitions)
    taken = q[:, rows, log.action]
    some = spaced(rows, SETTINGS.max_tournament_rows)
    scores = bvft_scores(taken[:, some], targets[:, some])
    sound = np.flatnonzero(scores <= SETTINGS.outclassed * scores.min())

    counts = policies[sound[-1]].counts(log.states[log.point])
    means = np.einsum("cra,ra->cr", q[sound], counts / counts.sum(axis=1, keepdims=True))
    surprise = targets[sound].mean(axis=0) - means.mean(axis=0)
    columns = np.column_stack([(taken[sound] - means).T, surprise])
    # What the fits disagree on about the states themselves is not about the actions, so it is taken out first.
    nuisance = np.column_stack([np.ones(len(rows)), (means - means.mean(axis=1, keepdims=True)).T / (means.std() or 1)])
    columns = (columns - nuisance @ np.linalg.lstsq(nuisance, columns)[0]) / (np.abs(columns).max() or 1)
    if log.weight is not None:
        columns *= np.sqrt(log.weight)[:, None]
    is_doubted = np.array([candidate.uses_unselected_columns for candidate in fits])[sound]
    weights = np.zeros(len(fits))
    weights[sound] = _shrunken_weights(columns[:, :-1], columns[:, -1], is_doubted & ~is_doubted.all())
    return weights, scores


def _shrunken_weights(advantages: Floats, surprise: Floats, is_doubted: Bools) -> Floats:
    """Non-negative least squares, pulled towards equal shares. A doubted fit is pulled twice as hard, towards 0."""
    from scipy.optimize import nnls

    prior = ~is_doubted / np.count_nonzero(~is_doubted)
    pull = (surprise.std() + 1e-12) * (1 + is_doubted) / SETTINGS.prior_spread
    found = nnls(np.vstack([advantages, np.diag(pull)]), np.append(surprise, pull * prior))[0]
    found[found < np.minimum((1 + is_doubted) * SETTINGS.min_weight * found.sum(), found.max())] = 0
    return np.asarray(found / found.sum() if found.any() else prior)
