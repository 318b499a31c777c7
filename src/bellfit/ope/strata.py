"""Places within which a log's rows are alike: its states where they repeat, and otherwise strata of a few scores."""

from itertools import chain, cycle, islice

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import spaced
from bellfit.ope.estimate import Nuisances
from bellfit.ope.propensity import ChoiceModel
from bellfit.ope.settings import SETTINGS

_ROUNDS = 9  # of splitting, after those by the step
_CUTTING_ROWS = 12_000  # that place the cuts


def states_suffice(choices: ChoiceModel, fit: Nuisances) -> bool:
    """Whether the fit has a value of its own for each state and action, so that no cell's residuals have a mean."""
    if choices.problem.structure.index is None:
        return False
    terms = fit.weights * fit.residuals
    return bool(np.abs(sums(choices.problem.first.sample.of_row, terms)).sum() <= 1e-6 * np.abs(terms).sum() + 1e-12)


def strata(choices: ChoiceModel, fit: Nuisances) -> Ints:
    """Return each point's stratum. Halve by the step, and then in turn by propensity, value and spread.

    These are what a worst case depends on (compare Rosenbaum and Rubin, 1984).
    """
    log = choices.log
    follows = choices.problem.first.probabilities[log.point, log.action]
    rows = np.flatnonzero(follows)
    points = log.point[spaced(rows, _CUTTING_ROWS)]
    least = SETTINGS.stratum_rows * len(points) / max(1, len(rows))
    scores = cycle([choices.chance, fit.v, choices.smoothed(np.abs(fit.residuals), follows)])
    clock = log.schema.clock
    steps = [] if clock is None else [log.states[:, clock]] * min(4, int(log.states[:, clock].max()).bit_length())
    place: Ints = np.zeros(len(log.states), np.int64)
    for score in chain(steps, islice(scores, _ROUNDS)):
        if 2 * (place.max() + 1) > SETTINGS.max_strata:
            break
        place = halved(place, score, points, least)
    return place


def halved(place: Ints, score: Floats, points: Ints, least: float) -> Ints:
    """Cut each place next to the median of these points, if that leaves enough of them on both sides."""
    own = place[points]
    values = score[points]
    counts = np.bincount(own, minlength=place.max() + 1)
    if not len(points) or counts.max() < 2 * least:
        return place
    ordered = values[order_within(own, values)]
    median = ordered[np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(points) - 1)]
    above = np.bincount(own, values > median[own], len(counts))
    below = np.bincount(own, values < median[own], len(counts))
    cut = np.where(above >= below, median, np.nextafter(median, -np.inf))
    cut[np.maximum(above, below) < least] = np.inf
    is_cut = np.isfinite(cut)
    first = np.cumsum(1 + is_cut) - (1 + is_cut)
    return np.asarray(first[place] + (score > cut[place]))


def order_within(group: Ints, values: Floats) -> Ints:
    """Sort by group, and then by value. One key is several times faster than `lexsort`."""
    low = values.min()
    return np.argsort(group + (values - low) / (2 * (values.max() - low) or 1))
