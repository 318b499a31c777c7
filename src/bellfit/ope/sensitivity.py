"""An evaluation under hidden confounding, and the strength at which its gain is no longer shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.ope.choice import Regression
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.evaluation import Evaluation, value_limits
from bellfit.ope.interval import Interval, Uncertainty
from bellfit.ope.problem import Problem
from bellfit.ope.propensity import ChoiceModel
from bellfit.ope.worst_case import Shift, WorstCase

MAX_STRENGTH = 1000.0  # A gain that outlasts it has no breakdown point.

_FIRST_GUESS = 1.3
_PRECISION = 0.003  # of the strength's logarithm
_ATTEMPTS = 25


@dataclass(frozen=True)
class Bounds:
    """The estimates of the least and the greatest value that a hidden cause allows, without their noise."""

    value: tuple[float, float]
    improvement: tuple[float, float] | None


def with_weights(problem: Problem, estimate: Estimate) -> Estimate:
    """Return the estimate, or where it weighs no rows, a fit of the same policy that does."""
    return (
        estimate if estimate.nuisances else estimate.fitted or Regression().estimate(problem, np.random.default_rng(0))
    )


class Sensitivity:
    """Of an evaluation that has a value. A large log's first part stands for all of it in the shifts."""

    def __init__(self, evaluation: Evaluation, level: float) -> None:
        assert evaluation.problem is not None and evaluation.estimate is not None
        self._evaluation = evaluation
        self._level = level
        self.problem = evaluation.problem
        self._errors = Uncertainty.of(evaluation.estimate, self.problem.structure.bounds)
        self.weighted = with_weights(self.problem, evaluation.estimate)
        self.fit: Nuisances = self.problem.data.fetch(self.weighted.nuisances[0])
        self.choices = ChoiceModel(self.problem)

    @cached_property
    def _own(self) -> WorstCase:
        return WorstCase(self.choices, self.fit, self.problem.first.probabilities)

    @cached_property
    def _baseline(self) -> "Sensitivity | None":
        baseline = self._evaluation.baseline
        return None if baseline is None or baseline.value.estimate is None else Sensitivity(baseline, self._level)

    @cached_property
    def _in_doubt(self) -> list[WorstCase]:
        """What the gain adds, and then what it takes away. The logged behaviour was observed, and does not move.

        In one step, a hidden cause moves both policies alike where they agree. Over more steps each is bounded alone.
        """
        other = self._baseline
        if other is None:
            return [self._own]
        if self.problem.first.log.discounts(self.problem.gamma).any():
            return [self._own, other._own]
        excess = self.problem.first.probabilities - other.problem.first.probabilities
        return [
            WorstCase(self.choices, self.fit, excess.clip(0)),
            WorstCase(other.choices, other.fit, (-excess).clip(0)),
        ]

    def _gain(self, strength: float, side: int) -> Uncertainty:
        gain = self._evaluation.gain
        assert gain is not None
        for sign, case in zip((1, -1), self._in_doubt, strict=False):
            gain = _shifted(gain, case.shift(strength, sign * side), sign)
        return gain

    def at(self, strength: float) -> tuple[Evaluation, Bounds]:
        """Widen the intervals, so that they cover the bounds. The estimates stay those of no confounding."""
        evaluation = self._evaluation
        limits = value_limits(self.problem)
        low, high = (_shifted(self._errors, self._own.shift(strength, side), 1) for side in (-1, 1))
        value = _spanning(evaluation.value, low.interval(self._level, *limits), high.interval(self._level, *limits))
        baseline = evaluation.baseline if self._baseline is None else self._baseline.at(strength)[0]
        widened = replace(evaluation, value=value, baseline=baseline)
        bounds = Bounds((max(low.value, limits[0]), min(high.value, limits[1])), None)
        gain = evaluation.gain
        if gain is None:
            return widened, bounds
        low, high = (self._gain(strength, side) for side in (-1, 1))
        improvement = _spanning(evaluation.improvement, widened.gain_interval(low), widened.gain_interval(high))
        gain = replace(gain, below=low.below + gain.value - low.value, above=high.above + high.value - gain.value)
        return replace(widened, improvement=improvement, gain=gain), replace(
            bounds, improvement=(low.value, high.value)
        )

    def breakdown(self) -> float | None:
        """Return the least strength at which a gain that is shown is so no longer, if there is one."""
        shown = self._evaluation.improvement.low
        assert shown is not None and shown > 0

        def lower_limit(logarithm: float) -> float:
            gain = self._gain(math.exp(logarithm), -1)
            return gain.value - gain.half_width(self._evaluation.gain_level) - gain.below

        root = _first_root(lower_limit, shown)
        return None if root is None else math.exp(root)


def allowing_for(evaluation: Evaluation, strength: float, level: float) -> Evaluation:
    if strength == 1 or evaluation.value.estimate is None:
        return evaluation
    return Sensitivity(evaluation, level).at(strength)[0]


def _shifted(errors: Uncertainty, shift: Shift, sign: int) -> Uncertainty:
    influence = errors.influence.copy()
    influence[: len(shift.influence)] += sign * shift.influence
    below = errors.below + shift.allowance
    above = errors.above + shift.allowance
    return replace(errors, value=errors.value + sign * shift.value, influence=influence, below=below, above=above)


def _spanning(plain: Interval, lower: Interval, upper: Interval) -> Interval:
    return Interval(plain.estimate, min(plain.low or 0.0, lower.low or 0.0), max(plain.high or 0.0, upper.high or 0.0))


def _first_root(falling: Callable[[float], float], at_zero: float) -> float | None:
    """Take secant steps, kept inside the bracket once there is one. The function is nearly straight."""
    left = 0.0
    right = math.inf
    top = math.log(MAX_STRENGTH)
    last = (0.0, at_zero)
    x = math.log(_FIRST_GUESS)
    for _ in range(_ATTEMPTS):
        y = falling(x)
        if y <= 0:
            right = x
        elif x >= top:
            return None
        else:
            left = x
        slope = (y - last[1]) / (x - last[0])
        guess = min(top, x - y / slope) if slope < 0 else top
        if not left <= guess <= right:
            guess = (left + min(right, top)) / 2
        if abs(guess - x) <= _PRECISION:
            return guess
        last = (x, y)
        x = guess
    return x
