"""Which state columns matter, and how much.

A column matters if it predicts the reward, the end of the episode, or the next value of a column that matters. Fitted
values cannot settle this: a column that is constant within episodes cuts the log into separate problems, whose values
differ by noise, and the backups then amplify that noise until it looks real.
"""

from collections.abc import Iterator

import numpy as np

from bellfit.approx.forest import Forest
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Bools, Floats
from bellfit.batch.loop import Backup, bellman_loop

_PROBE_TREES, _SCALING_TREES = 4, 8
_MAX_PROBES = 14
_MAX_ITERATIONS = 28
_BLOCKS = 40
_MAX_CELLS = 16_000
_MAX_SUSPECTS = 12
_SIGNIFICANT = 2.7  # standard errors
_MIN_GAIN = 0.002  # as a share of the variance
_PERSISTENT = 0.8  # A column can drift out of the log only if its next value correlates this much with itself,
_STEERED = 0.1  # and the actions explain this share of the rest.
_MIN_SCALE = 0.35
_CATEGORY_SCALE = 2.0  # Local features that straddle categories would let the fitted chain leak between them.


def _leaf_rows(sample: Sample) -> int:
    return max(5, round(np.sqrt(sample.rows / sample.actions) / 3))


class _Probe:
    """Finds the columns that help a forest grown on one half of the log to predict the other half."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._sample = sample
        self._rng = rng
        # Cells stand in the log's order, so a block of them holds whole episodes, and blocks are independent.
        cells = np.arange(len(sample.count))
        self._block = cells * _BLOCKS // len(cells)
        kept = cells % -(-len(cells) // _MAX_CELLS) == 0
        self._halves = [cells[kept & (self._block % 2 == side)] for side in (0, 1)]

    def predictors(self, targets: Floats, known: Bools) -> Bools:
        if known.all() or np.ptp(targets) <= 1e-9 * np.abs(targets).max() or not all(map(len, self._halves)):
            return known
        losses, spread = np.zeros((len(known), _BLOCKS)), np.average((targets - targets.mean()) ** 2)
        for grown_on, tested_on in (self._halves, self._halves[::-1]):
            half, other = self._sample.subset(grown_on), self._sample.subset(tested_on)
            fitter = Forest(trees=_PROBE_TREES, min_leaf=_leaf_rows(half)).bind(half, self._rng)
            fitter.adapt(targets[grown_on])
            fitter.fit(targets[grown_on])
            function, gains, rows = fitter.function(), fitter.importances().sum(axis=0), np.arange(len(tested_on))
            errors = (function(other.states)[rows, other.action] - targets[tested_on]) ** 2
            for column in np.argsort(-gains * ~known)[: min(_MAX_SUSPECTS, np.count_nonzero(gains * ~known))]:
                shuffled = other.states.copy()
                self._rng.shuffle(shuffled[:, column])
                worse = (function(shuffled)[rows, other.action] - targets[tested_on]) ** 2 - errors
                losses[column] += np.bincount(self._block[tested_on], other.count * worse, _BLOCKS)
        rows_tested = sum(self._sample.count[half].sum() for half in self._halves)
        noise = _SIGNIFICANT * np.sqrt(_BLOCKS) * losses.std(axis=1, ddof=1)
        return np.asarray(known | (losses.sum(axis=1) > np.maximum(noise, _MIN_GAIN * spread * rows_tested)))


def relevant_columns(sample: Sample, rng: np.random.Generator) -> Bools:
    """Return which columns matter, by permutation importance (Breiman, 2001). The clock counts without a test."""
    columns = len(sample.schema.columns)
    relevant = np.arange(columns) == sample.schema.clock
    if columns == 1:
        return np.ones(1, bool)
    standardiser = Standardiser.of(sample.schema, sample.states)
    predictors = _Probe(sample, rng).predictors

    def surprises(column: int) -> Iterator[Floats]:
        """Yield what the next value of a column holds beyond its present one."""
        x = standardiser.weighted((np.arange(columns) == column).astype(float))(sample.states)
        if x.shape[1]:
            surprise, _ = _beyond_itself(sample, (x @ rng.normal(size=x.shape[1]))[:, None])
            if surprise.std() > 1e-6:
                yield surprise[:, 0]

    relevant = predictors(sample.reward, relevant)
    relevant = predictors(sample.successors.sum(axis=1).round(9), relevant)
    probed = np.zeros(columns, bool)
    while sample.successors.nnz and not relevant.all() and (relevant & ~probed).any() and probed.sum() < _MAX_PROBES:
        column = int(np.argmax(relevant & ~probed))
        probed[column] = True
        for surprise in surprises(column):
            relevant = predictors(surprise, relevant)
    return relevant if relevant.any() else ~relevant


def _beyond_itself(sample: Sample, x: Floats) -> tuple[Floats, Floats]:
    """Regress each column's next value on its present one. Return the residuals (cells, k), and the correlations."""
    going_on = sample.successors.sum(axis=1)
    weights = sample.count * going_on / (sample.count @ going_on)
    now, after = x[sample.state], (sample.successors @ x) / np.maximum(going_on, 1e-12)[:, None]
    now, after = now - weights @ now, after - weights @ after
    slope = weights @ (now * after) / np.maximum(weights @ now**2, 1e-12)
    correlation = slope * np.sqrt(weights @ now**2 / np.maximum(weights @ after**2, 1e-12))
    return (after - slope * now) * (going_on > 0)[:, None], correlation


def steered_columns(sample: Sample) -> Bools:
    """Return the number columns that a policy could push, step by step, beyond what the log shows."""
    steered = np.zeros(len(sample.schema.columns), bool)
    standardiser = Standardiser.of(sample.schema, sample.states)
    numbers = standardiser.level == NUMBER
    if not sample.successors.nnz or not numbers.any():
        return steered
    x = standardiser(sample.states)[:, numbers]
    surprise, correlation = _beyond_itself(sample, x)
    slow = correlation > _PERSISTENT
    surprise, x, column = surprise[:, slow], x[sample.state][:, slow], standardiser.column[numbers][slow]
    total = (surprise**2).sum(axis=0)
    for _ in range(2):  # The action moves a speed, and the speed a position.
        drivers = np.column_stack([np.eye(sample.actions)[sample.action], x[:, steered[column]]])
        moments = drivers.T @ surprise
        explained = (moments * np.linalg.lstsq(drivers.T @ drivers, moments)[0]).sum(axis=0)
        steered[column] |= explained > (_STEERED + 3 * drivers.shape[1] / len(drivers)) * total + 1e-9
    return steered


def column_scales(
    sample: Sample, rule: Backup, relevant: Bools, *, gamma: float, steps: float, rng: np.random.Generator
) -> Floats:
    """Return what to multiply standardised columns by before taking distances, from a quick, coarse forest fit."""
    names = [column.name for column, matters in zip(sample.schema.columns, relevant, strict=True) if matters]
    fitter = Forest(trees=_SCALING_TREES, min_leaf=_leaf_rows(sample), columns=names).bind(sample, rng)
    iterations = min(_MAX_ITERATIONS, int(np.ceil(1.5 * steps)) if steps > 1 else 1)
    bellman_loop(sample, fitter, rule, gamma=gamma, steps=steps, iterations=iterations)
    gains = fitter.importances().sum(axis=0)
    # The error of a local fit grows with a column's effect, and shrinks only slowly with more centres.
    scales = np.maximum((gains / gains.max()) ** (1 / 3), _MIN_SCALE) if gains.any() else np.ones_like(gains)
    scales *= [1 if column.categories is None else _CATEGORY_SCALE for column in sample.schema.columns]
    return np.asarray(scales * relevant)
