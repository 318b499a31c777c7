"""What `learn` and `evaluate` do otherwise for a log in parts: splitting it, and fitting on all of its rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.sums import SUMS, merged
from bellfit.base.arrays import Floats
from bellfit.base.progress import Progress
from bellfit.batch.bounds import value_bounds
from bellfit.batch.censoring import evened
from bellfit.batch.refit import refit
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts
from bellfit.logs.time_limit import with_clock
from bellfit.policies.policy import Policy
from bellfit.workflows.candidates import Fitted, Fitting
from bellfit.workflows.holdout import chose_the_policy


def hold_out_parts(parts: Parts, share: float, rng: np.random.Generator) -> tuple[Parts, Parts]:
    """Return the parts that choose a policy, and those that score it. Each part is a random sample already."""
    count = len(parts.parts)
    held = rng.permutation(count) < min(count - 1, max(1, round(share * count)))
    choosing, scoring = ([part for part, one in zip(parts.parts, held, strict=True) if one == side] for side in (0, 1))
    return replace(parts, parts=choosing), replace(parts, parts=scoring)


def without_choosers(parts: Parts, policy: Policy) -> Parts:
    """Leave out the groups that took part in choosing the policy. The pilot tells whether matches are by chance."""
    matched = np.isin(parts.fingerprints, policy.train_episodes)
    if matched[: parts.pilot.episodes].any() and not chose_the_policy(parts.pilot, policy).any():
        return parts
    by_part = np.split(matched, np.cumsum([part.episodes for part in parts.parts[:-1]]))
    return parts.select([~np.isin(part.group, part.group[own]) for part, own in zip(parts.parts, by_part, strict=True)])


def evened_parts(parts: Parts) -> Parts:
    return parts.changed(evened) if len(parts.pilot.cut_off) and parts.extremes.terminated.any() else parts


def clocked_parts(parts: Parts) -> Parts:
    """Count the steps in every part, if the pilot shows a time limit."""
    if (limit := parts.pilot.time_limit) is None:
        return parts
    return replace(parts.changed(partial(with_clock, limit=limit)), extremes=with_clock(parts.extremes, limit))


def _summand(episodes: int, log: Log) -> Sample:
    return Sample.of(log).as_partial_sum(log.episodes / episodes)


def _with_no_amounts(sample: Sample) -> tuple[Sample, Floats]:
    return sample, np.zeros((len(sample.states), 0))


def on_all_rows(
    parts: Parts, gamma: float, progress: Progress, fits: list[Fitted], rng: np.random.Generator
) -> list[Fitted]:
    """Fit the pilot's candidates to all parts. A network is no sum over rows, and stays as it is."""
    workers, bounds, pilot = parts.workers, value_bounds(parts.extremes, gamma), Sample.of(parts.pilot)
    samples = workers.keep(partial(_summand, parts.episodes), parts.logs)

    def fitted(fit: Fitted) -> Fitted:
        candidate = fit.candidate
        if candidate.method == "table":
            whole = merged(workers.map(_with_no_amounts, samples))[0]
            return Fitting(whole, gamma, bounds).fit(candidate, rng) or fit
        if type(fit.function) not in SUMS:
            return fit
        policy = Policy(fit.schema, fit.function, fit.support, candidate.min_rows)
        rows = (pilot, workers, samples, parts.transitions)
        function = refit(
            policy, candidate.function_class, *rows, gamma=gamma, steps=bounds.effective_horizon, progress=progress
        )
        return replace(fit, function=function)

    return list(map(fitted, fits))
