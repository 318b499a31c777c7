"""A policy's value, the logged behaviour's, and their difference, each with an interval, and a verdict."""

from dataclasses import dataclass, field

import numpy as np

from bellfit.base.progress import Progress, silent
from bellfit.ope.choice import Choice
from bellfit.ope.estimate import Estimate
from bellfit.ope.importance import StandardEstimate, standard_estimates
from bellfit.ope.interval import Interval, Uncertainty, plain_interval
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.ope.verdict import Concern, Verdict, concerns_about, verdict_of
from bellfit.policies.targets import TargetPolicy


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

    @property
    def episodes(self) -> int:
        """How many scored the policy."""
        return 0 if self.problem is None else self.problem.data.summary.episodes

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.concerns)


def evaluate_on(
    structure: LogStructure,
    policy: TargetPolicy,
    estimators: Choice,
    level: float,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Evaluation:
    target_rng, behaviour_rng = rng.spawn(2)
    problem = Problem(structure, policy)
    progress("scoring", 0, 2)
    target = estimators.target.estimate(problem, target_rng)
    progress("scoring", 1, 2)
    behaviour = estimators.behaviour.estimate(Problem(structure, None), behaviour_rng)
    if "disagreement" in behaviour.bias_terms and target.nuisances:
        # A fit of this kind misses even the log's own returns, so the state leaves something out.
        target = target.with_bias(memory=behaviour.bias_terms["disagreement"])
    return compared(problem, target, behaviour, level)


def compared(problem: Problem, target: Estimate, behaviour: Estimate, level: float) -> Evaluation:
    summary = problem.data.summary
    bounds = problem.structure.bounds
    # Rewards that never vary say nothing about their range.
    lowest, highest = bounds.limits if bounds.span else (-np.inf, np.inf)
    errors = Uncertainty.of(target, bounds)
    logged_errors = Uncertainty.of(behaviour, bounds)
    concerns = concerns_about(target, summary, bounds)
    is_known = verdict_of(concerns) != "unsupported"
    logged_is_known = verdict_of(concerns_about(behaviour, summary, bounds)) != "unsupported"
    value = errors.interval(level, lowest, highest) if is_known else Interval()
    logged_value = logged_errors.interval(level, lowest, highest) if logged_is_known else Interval()
    improvement = Interval()
    if is_known and logged_is_known:
        limits = (lowest - (logged_value.high or 0), highest - (logged_value.low or 0))
        improvement = (errors - logged_errors).interval(level, *limits)
    elif is_known:
        concerns.append(Concern.NO_BASELINE)
    noise = errors.noise(level)
    return Evaluation(
        concerns=concerns,
        value=value,
        logged_value=logged_value,
        improvement=improvement,
        plain_value=plain_interval(target, level) if is_known else Interval(),
        width=Width(noise, errors.half_width(level) - noise, errors.below, errors.above),
        problem=problem,
        estimate=target,
        standard_estimates=standard_estimates(problem),
    )
