"""A policy's value, the logged behaviour's, and their difference, each with an interval, and a verdict."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.progress import Progress, silent
from bellfit.batch.importance import Estimate
from bellfit.diagnostics.intervals import Errors, Interval
from bellfit.diagnostics.valuation import Valuation, Valuer
from bellfit.diagnostics.verdict import Verdict, judge
from bellfit.diagnostics.wording import number
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts
from bellfit.policies.targets import target_probabilities

_ENOUGH_WEIGHTED_EPISODES = 200
_DISAGREEMENT = 3.0  # standard errors


@dataclass(frozen=True)
class Width:
    """What each source of error adds to the value's interval, on each side."""

    noise: float
    approximation: float
    gaps_below: float
    gaps_above: float


@dataclass(frozen=True, eq=False)
class Appraisal:
    verdict: Verdict
    reasons: list[str]
    value: Interval = field(default_factory=Interval)
    logged_value: Interval = field(default_factory=Interval)
    improvement: Interval = field(default_factory=Interval)
    estimator: str | None = None
    width: Width | None = None
    effective_episodes: float | None = None
    gap_chance: float | None = None
    estimates: tuple[Estimate, ...] = ()
    valuation: Valuation | None = None
    probabilities: Floats | None = None  # the policy's, (points, actions)


def appraise(
    log: Log,
    policy: Any,
    gamma: float,
    rng: np.random.Generator,
    progress: Progress = silent,
    parts: Parts | None = None,
) -> Appraisal:
    """Score a policy on a log, or on all the `parts` whose pilot the log is."""
    progress("scoring", 0, 3)
    target, valuer = target_probabilities(log, policy), Valuer(log, gamma, rng, parts)
    scope, extremes = valuer.scope(policy, target.probabilities), valuer.extremes
    valuation, bounds = valuer.value(policy, scope), valuer.bounds
    progress("scoring", 2, 3)
    behaviour, mismatch = valuer.logged(valuation)
    errors, logged_errors = Errors.of(valuation, extremes, bounds), Errors.of(behaviour, extremes, bounds)
    verdict, reasons = judge(valuation, errors, extremes, bounds, target.unlogged)

    fitted = valuation.reading
    estimates = []
    if valuation.method != "doubly robust":  # whose weights come from the propensities
        weighted = fitted.tally.earned
        estimates.append(Estimate("marginalised weights", weighted, errors.standard_error, fitted.effective_rows))
    doubts = []
    if mismatch > logged_errors.noise / 4 and valuation.method not in ("replay", "doubly robust"):
        errors = replace(errors, bias=errors.bias + mismatch)
        doubts.append(
            f"The same fit misses the logged behaviour's own returns by {number(mismatch)}, so the state columns may "
            "leave out something that matters. The interval is widened by that much."
        )
    if log.propensity is not None and log.has_starts:
        estimates[:0] = scope.importance(fitted.view)
        robust = estimates[2]
        apart, noise = abs(robust.estimate - errors.estimate), np.hypot(robust.standard_error, errors.half_width / 2)
        if robust.effective_rows >= _ENOUGH_WEIGHTED_EPISODES and apart > _DISAGREEMENT * noise:
            errors = replace(errors, bias=max(errors.bias, apart + 2 * robust.standard_error))
            doubts.append(
                f"The estimate that uses the logged propensities is {number(robust.estimate, apart)}, further off than "
                "noise explains. Either they are wrong, or something outside the state columns drove the choices. "
                "The interval covers both."
            )
    if doubts and verdict != "unsupported":
        verdict, reasons = "weak", reasons + doubts

    # Rewards that never vary say nothing about their range.
    limits = bounds.limits if bounds.low < bounds.high else (-np.inf, np.inf)
    logged_known = judge(behaviour, logged_errors, extremes, bounds)[0] != "unsupported"
    value = Interval() if verdict == "unsupported" else errors.interval(*limits)
    logged_value = logged_errors.interval(*limits) if logged_known else Interval()
    improvement = Interval()
    if value.estimate is not None and logged_value.estimate is not None:
        difference = replace(errors - logged_errors, estimate=value.estimate - logged_value.estimate)
        improvement = difference.interval(limits[0] - (logged_value.high or 0), limits[1] - (logged_value.low or 0))
    elif value.estimate is not None:
        reasons = [
            *reasons,
            "The log does not show where its own behaviour leads, so there is nothing to compare with.",
        ]
        verdict = "weak"
    return Appraisal(
        verdict,
        reasons,
        value,
        logged_value,
        improvement,
        estimator=valuation.method,
        width=Width(errors.noise, errors.half_width - errors.noise, errors.below, errors.above),
        effective_episodes=errors.effective_episodes,
        gap_chance=valuation.gaps.chance,
        estimates=tuple(estimates),
        valuation=valuation,
        probabilities=target.probabilities,
    )
