"""Local fits at rising resolutions. The change between the finest two measures the error of approximation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bellfit.approx.radial import RadialMap
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats
from bellfit.batch.bounds import ValueBounds
from bellfit.batch.level import Level
from bellfit.batch.relevance import pilot
from bellfit.diagnostics.focus import Focus
from bellfit.diagnostics.lenses import LocalLens, View
from bellfit.diagnostics.mixes import Mixes, OfMixes
from bellfit.diagnostics.readings import Reading, corrected
from bellfit.diagnostics.scope import Basis, Features, Scope
from bellfit.diagnostics.trends import trends

_LOGGED_FOCUS = 0.1
_COARSEST = 16  # centres
_MAX_UNKNOWNS = 1400  # centres times actions, since the solve is dense
_SMOOTHINGS = (0.003, 0.03, 0.3, 1.0)
_MAX_CANCELLATION = 1.6
_MAX_NOISE_GROWTH = 2.0  # A finer fit whose standard error grows by more than this is too thin to believe.


@dataclass(frozen=True, eq=False)
class Rung:
    basis: Basis
    features: Features
    lens: LocalLens
    smoothing: float
    view: View
    reading: Reading


@dataclass(frozen=True, eq=False)
class Ladder:
    rungs: list[Rung]  # coarse to fine; at least two
    corrected: Reading  # the pilot forest, corrected by the finest weights: a family that fails in other ways
    smoothing_bias: float

    @property
    def finest(self) -> Rung:
        return self.rungs[-1]

    @property
    def bias(self) -> float:
        """How far the finest fit may be off through approximation alone."""
        rivals = (self.rungs[-2].reading, self.corrected)
        return max(self.smoothing_bias, *(abs(rival.estimate - self.finest.reading.estimate) for rival in rivals))


def is_stable(fitted: Reading, bounds: ValueBounds) -> bool:
    slack = 0.05 * (bounds.high - bounds.low) + 1e-6 * abs(bounds.high)
    inside = min(bounds.low, 0) - slack <= fitted.estimate <= max(bounds.high, 0) + slack
    endless = fitted.tally.total > (20 if bounds.open_ended else 1.1) * bounds.effective_horizon
    return inside and not endless and fitted.cancellation <= _MAX_CANCELLATION


def climb(
    scope: Scope,
    relevant: Bools,
    mixes: Mixes | None,
    *,
    bounds: ValueBounds,
    rng: np.random.Generator,
) -> Ladder:
    """Fit the policy coarsely, and then as finely as the effective number of rows bears."""
    level = Level.of(scope.log, scope.gamma)
    sample, at_states, gamma = level.removed(scope.sample), scope.filled_at_states, scope.gamma
    seen = sample if mixes is None else mixes.widened(sample)
    guide = pilot(seen, lambda q: at_states, relevant, gamma=gamma, steps=bounds.effective_horizon, rng=rng)
    standardiser, logged = Standardiser.of(seen.schema, seen.states), sample.visits / sample.rows
    global_trends = trends(sample, guide.targets)

    def plainly(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        return function if mixes is None else OfMixes(function, mixes)

    def rung(centres: int, used: Floats, below: Rung | None) -> Rung:
        """`used` is the policy's share of time in each state, as far as it is known. Half of the centres follow it."""
        focus = Focus.of(standardiser, guide.stretch, seen.states, used + _LOGGED_FOCUS * logged)
        local = RadialMap.of(focus, seen.states, logged + used, centres, rng)
        basis = Basis(plainly(local), global_trends, level)
        lens = scope.lens(basis, features := basis(sample.states))
        for smoothing in _SMOOTHINGS:
            view = lens.view(at_states, gamma, smoothing)
            fitted = scope.read(view)
            calm = below is None or fitted.variance <= _MAX_NOISE_GROWTH**2 * below.reading.variance
            if calm and is_stable(fitted, bounds):
                break
        return Rung(basis, features, lens, smoothing, view, fitted)

    most = max(1, _MAX_UNKNOWNS // sample.actions)
    rungs = [rung(min(_COARSEST, -(-most // 4)), logged, None)]
    finest = int(np.clip(0.8 * rungs[0].reading.effective_rows ** (2 / 3), min(most, 2 * _COARSEST), most))
    # The coarsest fit is the finest one's rival only if it is near enough, and was stable without much smoothing.
    between = [finest // 3] if finest > 4.5 * _COARSEST else [finest // 2] * (rungs[0].smoothing >= _SMOOTHINGS[-2])
    for centres in filter(None, (*between, finest)):  # Hundreds of actions leave one centre, which has no half.
        used = np.bincount(sample.state, sample.count * np.maximum(rungs[-1].view.weights, 0), len(sample.states))
        rungs.append(rung(centres, used / (used.sum() or 1), rungs[-1]))
    by_forest = scope.read(rungs[-1].view, partial(corrected, partial(level.restored, plainly(guide.function))))
    smoothing_bias, top = 0.0, rungs[-1]
    if top.smoothing >= _SMOOTHINGS[-2]:  # The bias grows in step with the smoothing, so extend its line back to 0.
        other = scope.read(top.lens.view(at_states, gamma, 1.3 - top.smoothing))
        smoothing_bias = min(abs(other.estimate - top.reading.estimate), bounds.high - bounds.low) * top.smoothing / 0.7
    return Ladder(rungs, by_forest, smoothing_bias)
