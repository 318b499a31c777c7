"""From a fit's weights and residuals to an estimate with its noise.

With w the policy's discounted visits that a row stands for, and delta its Bellman residual,

    estimate = mean v(start) + sum w delta

which is double reinforcement learning (Kallus and Uehara, 2020). To first order, its error is the sum over episodes of

    I = (v(start) - estimate) / episodes + sum w delta / sqrt(1 - leverage)

where the root undoes a row's pull on its own fit (MacKinnon and White, 1985).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.base.arrays import Floats, sums
from bellfit.base.cluster import Kept
from bellfit.base.statistics import effective_size
from bellfit.logs.log import Log
from bellfit.ope.clusters import ClusterSums, pooled
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.problem import Problem
from bellfit.ope.settings import SETTINGS


@dataclass(frozen=True, eq=False)
class _Totals:
    """Sums over the rows of one part. Each array has an entry a group."""

    starts: Floats
    copies: Floats  # how many equal and independent episodes the group stands for
    start_values: Floats
    corrections: Floats  # w delta, enlarged for leverage
    sizes: Floats  # |w|
    correction: float  # w delta as it is
    weight: float
    squared_weight: float
    leverage_variance: float
    largest_residual: float
    clusters: list[ClusterSums]


def studentised(fit: Nuisances) -> Floats:
    return np.asarray(fit.residuals / np.sqrt(1 - np.clip(fit.leverage, 0, SETTINGS.max_leverage)))


def by_group(log: Log, of_rows: Floats, of_points: Floats) -> Floats:
    """Add up terms of mean 0 into an influence. A row with a count stands for so many independent episodes."""
    group = log.group[log.point_episode]
    totals = sums(group, of_points + sums(log.point, of_rows, len(group)), log.groups)
    if log.count is None or log.groups != log.episodes:
        return totals
    return np.asarray(totals / np.sqrt(sums(group, log.start_counts, log.groups)))


def _cluster_sums(
    all_starts: float, log: Log, fit: Nuisances, corrections: Floats, copies: Floats
) -> list[ClusterSums]:
    """Where the levels are a sample, the luck that their terms have absorbed is noise as well.

    It shows in the values of a level's starts. A start holds the luck of many dates, though, so there rewards serve.
    """
    if log.clusters is None:
        return []
    group = log.group[log.episode]
    starts = log.start_counts[log.point] / all_starts
    squares = fit.weights**2 / (1.0 if log.count is None else log.count)
    scores_and_shares = {
        "fixed": (corrections, starts),
        "sampled": (corrections + starts * fit.v[log.point], starts),
        "passing": (fit.weights * log.reward, fit.weights),
    }
    return [
        ClusterSums.of(level, group, copies, *scores_and_shares[kind], squares)
        for level, kind in zip(log.clusters.T, log.cluster_kinds, strict=True)
    ]


def _totals(all_starts: float, log: Log, fit: Nuisances) -> _Totals:
    group = log.group[log.episode]
    residuals = studentised(fit if log.count is None else replace(fit, leverage=fit.leverage / log.count))
    count = 1.0 if log.count is None else log.count
    leverage = np.clip(fit.leverage / count, 0, 1)
    pooled_variance = fit.residuals @ fit.residuals / max(1.0, log.transitions - leverage.sum())
    start_group = log.group[log.point_episode]
    starts = sums(start_group, log.start_counts, log.groups)
    corrections = fit.weights * residuals
    copies = starts if log.count is not None and log.groups == log.episodes else np.ones(log.groups)
    return _Totals(
        starts=starts,
        copies=copies,
        start_values=sums(start_group, log.start_counts * fit.v, log.groups),
        corrections=sums(group, corrections, log.groups),
        sizes=sums(group, np.abs(fit.weights), log.groups),
        correction=float(fit.weights @ fit.residuals),
        weight=float(fit.weights.sum()),
        squared_weight=float(np.sum(fit.weights**2 / count)),
        leverage_variance=float(pooled_variance * np.sum((fit.weights * leverage) ** 2 / count)),
        largest_residual=float(np.abs(residuals).max()),
        clusters=_cluster_sums(all_starts, log, fit, corrections, copies),
    )


def weighted_estimate(name: str, problem: Problem, nuisances: list[Kept]) -> Estimate:
    parts = list(problem.data.map(partial(_totals, problem.data.summary.starts), nuisances))

    def joined(field: str) -> Floats:
        return np.hstack([getattr(part, field) for part in parts])

    shares = joined("starts") / problem.data.summary.starts
    start_values = joined("start_values") / problem.data.summary.starts
    value = float(start_values.sum() + joined("correction").sum())
    scores = start_values + joined("corrections")
    sizes = joined("sizes")
    copies = joined("copies")
    influence = (scores - shares * scores.sum()) / np.sqrt(copies)

    # Count one more row, as surprising as any in the log: a rare outcome may have missed the weighted rows.
    typical_weight = joined("squared_weight").sum() / (sizes.sum() or 1)
    surprise = _surprise(problem, value, float(joined("largest_residual").max()))
    variance_terms = {
        "leverage": float(joined("leverage_variance").sum()),
        "rare event": float(typical_weight * surprise) ** 2,
    }
    return Estimate(
        estimator=name,
        value=value,
        influence=influence,
        cluster_influences=tuple(map(pooled, zip(*(part.clusters for part in parts), strict=True))),
        times=_times(problem, len(influence)),
        variance_terms=variance_terms,
        effective_episodes=effective_size(sizes / copies, copies),
        stable=_is_stable(problem, value, float(joined("weight").sum()), float(sizes.sum())),
        instability=_instability(problem, nuisances),
        nuisances=nuisances,
    )


def _instability(problem: Problem, nuisances: list[Kept]) -> float:
    log = problem.first.log
    if problem.first.instability is None:
        return 0.0
    fit = problem.data.fetch(nuisances[0])
    noise = (fit.weights * studentised(fit)) ** 2 / (1 if log.count is None else log.count)
    return float(noise @ problem.first.instability[log.point])


def _times(problem: Problem, groups: int) -> Floats | None:
    log = problem.structure.log
    is_record = log.position is not None and groups == log.groups >= SETTINGS.min_episodes
    return log.position[log.step == 0] if log.position is not None and is_record else None


def _surprise(problem: Problem, value: float, largest_residual: float) -> float:
    lowest, highest = problem.data.summary.rewards
    if lowest == highest and largest_residual <= 1e-6 * abs(value):  # Where nothing varies, an end may still be rare.
        return abs(value) or 1.0
    return max(largest_residual, (highest - lowest) / 2)


def _is_stable(problem: Problem, value: float, visits: float, absolute_visits: float) -> bool:
    """True weights are never negative, so where they cancel the fit is extrapolating."""
    bounds = problem.structure.bounds
    is_endless = bounds.open_ended and visits > SETTINGS.max_lengthening * bounds.effective_horizon
    cancels = not absolute_visits <= SETTINGS.max_cancellation * visits
    return bounds.admits(value, SETTINGS.overshoot) and not is_endless and not cancels
