"""Where the log is thin for a policy: the choices that add most to its value's variance, for their rows."""

from dataclasses import dataclass

import numpy as np

from bellfit.diagnostics.summaries import Places, few_places, some_rows
from bellfit.logs.schema import Schema
from bellfit.ope.estimate import Nuisances
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.influence import studentised
from bellfit.ope.problem import Problem

_MAX_PLACES = 6
_MAX_SPOTS = 5
_MIN_SHARE = 0.03  # of the variance
_MIN_HOLE = 0.005  # of the policy's time
_MIN_DENSITY = 1.5  # times the variance of an average row


@dataclass(frozen=True, eq=False)
class Spot:
    """An action in a place."""

    schema: Schema
    places: Places | None
    place: int  # -1 for the states that the log never acts in
    action: int | None  # None for one that the log never takes, or rules out
    rows: int
    log_share: float  # of the scored rows
    policy_share: float  # of the policy's time
    noise_share: float | None  # of the variance of the policy's value; None where there are no rows


def variance_contributions(evaluation: Evaluation) -> list[Spot]:
    """Return the holes that the policy meets, and then the spots where one more row would cut the most noise."""
    problem = evaluation.problem
    estimate = evaluation.estimate
    if problem is None or estimate is None:
        return []
    gaps = estimate.gaps
    holes = [
        Spot(problem.data.summary.schema, gaps.places, hole.place, hole.action, 0, 0.0, hole.share, None)
        for hole in gaps.holes
        if hole.share >= _MIN_HOLE
    ]
    if not (estimate.stable and estimate.nuisances):
        return holes
    return holes + _noisy_spots(problem, problem.data.fetch(estimate.nuisances[0]))


def _noisy_spots(problem: Problem, fit: Nuisances) -> list[Spot]:
    log = problem.first.log
    time = np.maximum(fit.weights, 0)
    noise = (fit.weights * studentised(fit)) ** 2
    total = noise.sum() + fit.v[log.starts].var() * log.episodes / problem.data.summary.episodes**2
    if not (0 < noise.sum() < np.inf and time.any()):
        return []

    # Cut the states where the noise is denser or sparser than the rows. Weights, unlike residuals, change smoothly.
    rows = some_rows(log.transitions, len(log.schema.columns))
    squares = time[rows] ** 2
    squares *= squares.sum() / (squares @ squares or 1)
    states = np.tile(log.states[log.point[rows]], (2, 1))
    places = few_places(
        log.schema, states, np.repeat([0, 1], len(rows)), np.append(np.ones(len(rows)), squares), _MAX_PLACES
    )
    cell = places.locate(log.states[log.point])[0] * len(log.actions) + log.action
    counts = np.bincount(cell)
    times = np.bincount(cell, time) / time.sum()
    shares = np.bincount(cell, noise) / total
    density = shares / np.maximum(counts, 1) * log.transitions
    thin = np.flatnonzero((shares >= _MIN_SHARE) & (density > _MIN_DENSITY * noise.sum() / total))
    spots = []
    for one in thin[np.argsort(-density[thin], kind="stable")][:_MAX_SPOTS]:
        log_share = counts[one] / log.transitions
        amounts = (round(log_share * problem.data.transitions), log_share, float(times[one]), float(shares[one]))
        place, action = divmod(int(one), len(log.actions))
        spots.append(Spot(log.schema, places, place, action, *amounts))
    return spots
