"""Where the log is thin for a policy: the choices that add most to its value's doubt, for their rows."""

from dataclasses import dataclass

import numpy as np

from bellfit.diagnostics.appraisal import Appraisal
from bellfit.diagnostics.rules import few_places, some_rows, where
from bellfit.logs.log import Log

_MAX_PLACES, _MAX_SPOTS = 6, 5
_MIN_SHARE = 0.03  # of the noise
_MIN_HOLE = 0.005  # of the policy's time


@dataclass(frozen=True)
class Spot:
    """An action in a place."""

    where: str
    action: str | None  # None for one that the log never takes, or rules out
    rows: int
    log_share: float  # of the scored rows
    policy_share: float  # of the policy's time
    noise_share: float | None  # of the variance of the policy's value; None where there are no rows

    @property
    def narrowing(self) -> float:
        """By what share twice as many rows here would narrow the noise of the value."""
        return 1 - float(np.sqrt(1 - (self.noise_share or 0) / 2))


def thin_spots(log: Log, appraisal: Appraisal) -> list[Spot]:
    """Return the holes that the policy meets, and then the spots where one more row would cut the most noise."""
    if (valuation := appraisal.valuation) is None:
        return []
    schema, spots = log.schema, []
    for hole in valuation.gaps.holes:
        if hole.share >= _MIN_HOLE:
            place = where(valuation.naming(schema), valuation.support.places, hole.place) if hole.place >= 0 else None
            action = None if hole.action is None else str(schema.actions[hole.action])
            place = place or ("in any state" if action is None else "in states where the log stops")
            spots.append(Spot(place, action, 0, 0.0, hole.share, None))
    fitted = valuation.reading
    time, noise = np.maximum(fitted.weights, 0), (fitted.weights * fitted.residuals) ** 2
    total = noise.sum() + fitted.v[log.starts].var() / log.episodes
    if not (valuation.stable and 0 < noise.sum() < np.inf and time.any()):
        return spots

    # Cut the states where the noise is denser or sparser than the rows. Weights, unlike residuals, change smoothly.
    rows = some_rows(log.transitions, len(schema.columns))
    squares = time[rows] ** 2
    squares *= squares.sum() / (squares @ squares or 1)
    states = log.states[log.point[rows]]
    sides = np.repeat([0, 1], len(rows))
    places = few_places(schema, np.vstack([states, states]), sides, np.append(np.ones(len(rows)), squares), _MAX_PLACES)
    cell = places.locate(log.states[log.point])[0] * len(log.actions) + log.action
    counts, times, shares = np.bincount(cell), np.bincount(cell, time) / time.sum(), np.bincount(cell, noise) / total
    density = shares / np.maximum(counts, 1) * log.transitions
    thin = np.flatnonzero((shares >= _MIN_SHARE) & (density > 1.5 * noise.sum() / total))
    for one in thin[np.argsort(-density[thin], kind="stable")][:_MAX_SPOTS]:
        index, code = divmod(int(one), len(log.actions))
        amounts = (int(counts[one]), counts[one] / log.transitions, float(times[one]), float(shares[one]))
        spots.append(Spot(where(schema, places, index), str(schema.actions[code]), *amounts))
    return spots
