"""Sequential importance weights: the product, over an episode so far, of the policy's probability over the log's.

The doubly robust form (Jiang and Li, 2016; Thomas and Brunskill, 2016) weighs a fit's Bellman residuals by them. It is
unbiased whatever the fit, and whatever the state leaves out. For the logged behaviour every weight is 1.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.base.arrays import Floats, sums
from bellfit.base.errors import InputError
from bellfit.base.statistics import clustered_error, effective_size
from bellfit.logs.history import NEGLIGIBLE_TAIL
from bellfit.logs.log import Log
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.gaps import Gaps
from bellfit.ope.influence import weighted_estimate
from bellfit.ope.problem import PolicyLog, Problem
from bellfit.ope.settings import SETTINGS

_MAX_LOG_RATIO = 150.0  # Its fourth power still fits in a float. An estimate that reaches it has no useful digit.


def cumulative_ratios(log: Log, probabilities: Floats) -> Floats:
    """Return each transition's weight, or NaN where it overflows."""
    assert log.propensity is not None
    chosen = probabilities[log.point, log.action]
    first = np.arange(log.transitions) - log.step

    def running(terms: Floats) -> Floats:
        totals = np.cumsum(terms)
        return np.asarray(totals - (totals - terms)[first])

    logarithms = running(np.log(np.where(chosen > 0, chosen, 1)) - np.log(log.propensity))
    ratios = np.where(logarithms > _MAX_LOG_RATIO, np.nan, np.exp(np.minimum(logarithms, _MAX_LOG_RATIO)))
    return np.where(running(1.0 * (chosen == 0)) > 0, 0.0, ratios)


def _mean_ratios(log: Log, ratios: Floats) -> Floats:
    """Return each step's mean weight over the episodes, which is about 1. One that has stopped keeps its last."""
    counts = np.ones(log.transitions) if log.count is None else log.count
    stopped = sums(log.step + 1, ratios * counts * log.is_last, log.step.max() + 2).cumsum()[:-1]
    return np.asarray((sums(log.step, ratios * counts) + stopped) / counts[log.is_last].sum())


def has_weights(problem: Problem) -> bool:
    log = problem.first.log
    return log.propensity is not None and log.has_starts


def _nuisances(gamma: float, episodes: float, part: PolicyLog, fit: Nuisances) -> Nuisances:
    log = part.log
    ratios = np.nan_to_num(cumulative_ratios(log, part.probabilities), nan=np.exp(_MAX_LOG_RATIO))
    weights = log.discounts_so_far(gamma) * ratios / np.maximum(_mean_ratios(log, ratios), 1e-100)[log.step] / episodes
    return replace(fit, weights=weights if log.weight is None else weights * log.weight)


@dataclass(frozen=True, eq=False)
class DoublyRobust:
    """Corrects another estimator's fit, and leaves that one's estimate as it is."""

    fitted: Estimate

    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        if not has_weights(problem):
            raise InputError("Importance weights need episodes and a propensity column. Choose another estimator.")
        episodes = problem.data.summary.starts
        fits = problem.data.store.keep(
            partial(_nuisances, problem.gamma, episodes), problem.parts, self.fitted.nuisances
        )
        estimate = weighted_estimate("importance", problem, fits)

        log = problem.first.log
        ratios = np.nan_to_num(cumulative_ratios(log, problem.first.probabilities), nan=np.inf)
        unrecorded = log.unrecorded_share(problem.gamma, ratios)
        bias_terms = {name: unrecorded * size for name, size in self.fitted.bias_terms.items() if unrecorded}
        variance_terms = estimate.variance_terms
        if unrecorded > NEGLIGIBLE_TAIL:  # The fit stands for what follows, and most of the value may lie there.
            variance_terms = variance_terms | {"truncation": self.fitted.variance}
        # The weights pass no cell that is empty by chance. The logged behaviour meets gaps only after its records.
        gaps = replace(self.fitted.gaps, share=self.fitted.gaps.chance, stray_visits=0.0, stray_squares=0.0)
        gaps = Gaps() if problem.policy is None and not unrecorded else gaps
        is_stable = estimate.stable and (log.count is not None or _average_one(log, ratios))
        return replace(
            estimate,
            variance_terms=variance_terms,
            bias_terms=bias_terms,
            gaps=gaps,
            stable=is_stable,
            history=self.fitted.history,
        )


def despite_overfitting(problem: Problem, fitted: Estimate, weighted: Estimate, rng: np.random.Generator) -> Estimate:
    """Return the doubly robust estimate, or that of the weights alone if a fit of few rows a term has spoiled it.

    Such a fit absorbs the very residuals by which the weights would remove a hidden cause.
    """
    fit = problem.data.fetch(weighted.nuisances[0])
    if fit.weights @ fit.leverage <= SETTINGS.negligible_leverage * fit.weights.sum():
        return weighted
    levels = problem.data.store.keep(partial(_levels, problem.gamma), problem.parts)
    alone = DoublyRobust(replace(fitted, nuisances=levels)).estimate(problem, rng)
    error = np.sqrt(alone.variance_of_difference(weighted))
    return alone if abs(alone.value - weighted.value) > SETTINGS.overfitting_score * error else weighted


def _levels(gamma: float, part: PolicyLog) -> Nuisances:
    """Return a fit of one value a step: the weighted mean of its targets."""
    log = part.log
    ratios = np.nan_to_num(cumulative_ratios(log, part.probabilities)) * (1.0 if log.weight is None else log.weight)
    v = np.zeros(len(log.states))
    for step in range(log.step.max(), -1, -1):
        rows = log.step == step
        v[log.point[rows]] = ratios[rows] @ log.bellman_targets(v, gamma)[rows] / (ratios[rows].sum() or 1)
    return Nuisances(v, log.bellman_targets(v, gamma) - v[log.point], ratios, np.zeros(log.transitions))


def _average_one(log: Log, ratios: Floats) -> bool:
    """The weights do if the propensities are right, and the log could have taken every action that is needed."""
    final = ratios[log.is_last]
    if not (np.isfinite(final).all() and final.any()):
        return False
    return bool(abs(np.log(final.mean())) <= 4 / np.sqrt(effective_size(final)))


@dataclass(frozen=True)
class StandardEstimate:
    """A textbook estimator's answer. It covers sampling noise only, and is NaN where the weights overflow."""

    name: str
    estimate: float
    standard_error: float
    effective_rows: float  # (sum w)^2 / sum w^2 over the rows


def importance_sampling(log: Log, probabilities: Floats, gamma: float) -> list[StandardEstimate]:
    """Return the per-decision estimator (Precup, Sutton and Singh, 2000), plain and self-normalised.

    They add up logged rewards only, so they leave out what follows a truncation.
    """
    step = log.step
    ratios = cumulative_ratios(log, probabilities)
    discounts = gamma ** np.arange(step.max() + 1)
    size = effective_size(np.nan_to_num(ratios) * discounts[step])

    def summarised(name: str, value: float, terms: Floats) -> StandardEstimate:
        error = clustered_error(sums(log.episode, terms, log.episodes), log.group) if log.groups > 1 else np.nan
        return StandardEstimate(name, value if size else np.nan, error, size)

    plain = ratios * discounts[step] * log.reward / log.episodes
    # An episode that has terminated keeps its last weight, and earns nothing.
    ended = sums(step + 1, ratios * log.terminated, len(discounts) + 1).cumsum()[:-1]
    totals = np.maximum(sums(step, ratios) + ended, 1e-140)
    means = sums(step, ratios * log.reward) / totals
    later = np.append((discounts * means / totals)[::-1].cumsum()[::-1], 0)[1:]
    deviations = ratios * ((discounts / totals)[step] * (log.reward - means[step]) - log.terminated * later[step])
    return [
        summarised("per-decision importance sampling", float(plain.sum()), plain),
        summarised("weighted importance sampling", float(discounts @ means), deviations),
    ]


def _of_part(gamma: float, part: PolicyLog) -> list[StandardEstimate]:
    return importance_sampling(part.log, part.logged_probabilities, gamma)


def standard_estimates(problem: Problem) -> list[StandardEstimate]:
    """Return `importance_sampling`, averaged over the parts."""
    log = problem.first.log
    if not has_weights(problem) or log.count is not None or log.carry is not None:
        return []
    data = problem.data
    shares = np.array([part.summary.episodes for part in data.parts]) / data.summary.episodes
    pooled = []
    for same in zip(*data.store.map(partial(_of_part, problem.gamma), problem.parts), strict=True):
        means, errors, rows = np.array([(one.estimate, one.standard_error, one.effective_rows) for one in same]).T
        size = float(1 / (shares**2 @ (1 / rows))) if rows.all() else 0.0
        pooled.append(
            StandardEstimate(same[0].name, float(shares @ means), float(np.linalg.norm(shares * errors)), size)
        )
    return pooled
