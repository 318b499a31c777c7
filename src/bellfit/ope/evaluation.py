"""A policy's value, a baseline's, and their difference, each with an interval, and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bellfit.ope.estimate import Estimate
from bellfit.ope.importance import StandardEstimate, standard_estimates
from bellfit.ope.interval import Interval, Uncertainty, plain_interval
from bellfit.ope.problem import PolicyLog, Problem
from bellfit.ope.simultaneous import joint_level
from bellfit.ope.verdict import Concern, Verdict, concerns_about, verdict_of

Recommendation = Literal["adopt", "keep", "inconclusive"]


@dataclass(frozen=True)
class Width:
    """What each source of error adds to the value's interval, on each side."""

    noise: float
    approximation: float
    gaps_below: float
    gaps_above: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    concerns: list[Concern]
    value: Interval = field(default_factory=Interval)
    logged_value: Interval = field(default_factory=Interval)
    improvement: Interval = field(default_factory=Interval)
    plain_value: Interval = field(default_factory=Interval)
    width: Width | None = None
    problem: Problem | None = None  # None where no episode could score the policy
    estimate: Estimate | None = None
    standard_estimates: list[StandardEstimate] = field(default_factory=list)
    behaviour: Estimate | None = None
    baseline: "Evaluation | None" = None  # of the policy that it is set against; None for the logged behaviour
    gain: Uncertainty | None = None  # behind `improvement`; None where that is unknown, or exactly 0
    gain_level: float = 0.95  # of `improvement`, which is above the values' where several must hold together

    @property
    def episodes(self) -> int:
        """How many scored the policy."""
        return 0 if self.problem is None else self.problem.data.summary.episodes

    @property
    def verdict(self) -> Verdict:
        own = verdict_of(self.concerns)
        return "weak" if own == "supported" and self.baseline is not None and self.baseline.concerns else own

    @property
    def baseline_value(self) -> Interval:
        return self.logged_value if self.baseline is None else self.baseline.value

    @property
    def is_baseline(self) -> bool:
        """Whether the policy does just what its baseline does."""
        return self.gain is None and self.improvement.estimate is not None

    @property
    def recommendation(self) -> Recommendation:
        return recommendation_of(self.improvement)

    def gain_interval(self, gain: Uncertainty) -> Interval:
        """Return the interval of a difference from the baseline, within what the rewards can add up to."""
        assert self.problem is not None
        lowest, highest = value_limits(self.problem)
        baseline = self.baseline_value
        return gain.interval(self.gain_level, lowest - (baseline.high or 0), highest - (baseline.low or 0))


def recommendation_of(improvement: Interval) -> Recommendation:
    if improvement.low is not None and improvement.low > 0:
        return "adopt"
    return "keep" if improvement.high is not None and improvement.high <= 0 else "inconclusive"


def value_limits(problem: Problem) -> tuple[float, float]:
    """Rewards that never vary say nothing about their range."""
    bounds = problem.structure.bounds
    return bounds.limits if bounds.span else (-np.inf, np.inf)


def compared(problem: Problem, target: Estimate, behaviour: Estimate, level: float) -> Evaluation:
    """Set a policy's finished estimate against the logged behaviour's, from the same groups."""
    if "disagreement" in behaviour.bias_terms and target.nuisances:
        # A fit of this kind misses even the log's own returns, so the state leaves something out.
        target = target.with_bias(memory=behaviour.bias_terms["disagreement"])
    summary = problem.data.summary
    bounds = problem.structure.bounds
    limits = value_limits(problem)
    errors = Uncertainty.of(target, bounds)
    logged_errors = Uncertainty.of(behaviour, bounds)
    concerns = concerns_about(target, summary, bounds)
    is_known = verdict_of(concerns) != "unsupported"
    logged_is_known = verdict_of(concerns_about(behaviour, summary, bounds)) != "unsupported"
    noise = errors.noise(level)
    evaluation = Evaluation(
        concerns=[*concerns, Concern.NO_BASELINE] if is_known and not logged_is_known else concerns,
        value=errors.interval(level, *limits) if is_known else Interval(),
        logged_value=logged_errors.interval(level, *limits) if logged_is_known else Interval(),
        plain_value=plain_interval(target, level) if is_known else Interval(),
        width=Width(noise, errors.half_width(level) - noise, errors.below, errors.above),
        problem=problem,
        estimate=target,
        standard_estimates=standard_estimates(problem),
        behaviour=behaviour,
        gain_level=level,
    )
    return _with_gain(evaluation, errors - logged_errors) if is_known and logged_is_known else evaluation


def against(evaluation: Evaluation, baseline: Evaluation) -> Evaluation:
    """Take the improvement from another policy, scored on the same groups, in place of the logged behaviour."""
    baseline = replace(baseline, concerns=_of_value(baseline.concerns))
    unknown = replace(
        evaluation, concerns=_of_value(evaluation.concerns), baseline=baseline, gain=None, improvement=Interval()
    )
    if evaluation.value.estimate is None or baseline.value.estimate is None:
        return unknown
    assert evaluation.problem and evaluation.estimate and baseline.problem and baseline.estimate
    if act_alike(evaluation.problem, baseline.problem):
        return replace(unknown, baseline=replace(baseline, value=evaluation.value), improvement=Interval(0.0, 0.0, 0.0))
    bounds = evaluation.problem.structure.bounds
    return _with_gain(unknown, Uncertainty.of(evaluation.estimate, bounds) - Uncertainty.of(baseline.estimate, bounds))


def together(evaluations: Sequence[Evaluation], level: float) -> list[Evaluation]:
    """Widen the improvements, so that all of them hold at once with this chance."""
    each = joint_level([one.gain for one in evaluations if one.gain is not None], level)
    return [one if one.gain is None else _with_gain(replace(one, gain_level=each), one.gain) for one in evaluations]


def act_alike(first: Problem, second: Problem) -> bool:
    return all(first.data.store.map(_have_equal_probabilities, first.parts, second.parts))


def _have_equal_probabilities(first: PolicyLog, second: PolicyLog) -> bool:
    return np.array_equal(first.logged_probabilities, second.logged_probabilities)


def _of_value(concerns: list[Concern]) -> list[Concern]:
    return [concern for concern in concerns if concern is not Concern.NO_BASELINE]


def _with_gain(evaluation: Evaluation, gain: Uncertainty) -> Evaluation:
    return replace(evaluation, gain=gain, improvement=evaluation.gain_interval(gain))
