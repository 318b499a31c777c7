"""Classical and relaxed regret of the learners, by simulation.

Classical regret is T times the best mean, less the learner's expected total. Relaxed regret puts the adversary's value
in place of the first term. Both average over the hidden draw of the arms: on one fixed draw the best adversary is the
one that happens to play the best arm, and the two regrets would be the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bellfit.bandits.adversary import MAX_PULLS, AdversaryValue, adversary_value
from bellfit.bandits.learners import LEARNERS, BanditLearner
from bellfit.bandits.reservoirs import Source
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.base.kernels import blocks, in_threads, thread_count
from bellfit.base.progress import Progress, silent

MAX_RUNS = 1_000_000
MAX_TOTAL_PULLS = 10**10
CURVE_POINTS = 50


@dataclass(frozen=True, eq=False)
class Regrets:
    """One learner's means over the runs. `error` is the standard error of the total, and so of each regret."""

    learner: str
    total: float
    error: float
    regret: float
    relaxed_low: float
    relaxed_high: float
    simple_regret: float  # the best mean less that of the recommended arm
    arms_tried: float
    curve: Floats  # classical regret after each of the comparison's `checkpoints`


@dataclass(frozen=True, eq=False)
class Comparison:
    pulls: int
    runs: int
    best_mean: float
    adversary: AdversaryValue
    checkpoints: tuple[int, ...]
    learners: tuple[Regrets, ...]

    def __getitem__(self, learner: str) -> Regrets:
        return {result.learner: result for result in self.learners}[learner]


def compare_learners(
    source: Source,
    learners: Sequence[str] = tuple(LEARNERS),
    *,
    pulls: int,
    runs: int = 200,
    arms: int | None = None,
    tail: float = 1.0,
    seed: int = 0,
    progress: Progress = silent,
) -> Comparison:
    """Run each learner on fresh draws of arms, and measure it against the best arm and against the adversary."""
    check_count("pulls", pulls, maximum=MAX_PULLS)
    check_count("runs", runs, minimum=2, maximum=MAX_RUNS)
    if pulls * runs > MAX_TOTAL_PULLS:
        raise LimitError(f"{runs:,} runs of {pulls:,} pulls are over {MAX_TOTAL_PULLS:,} pulls. Ask for fewer runs.")
    if isinstance(learners, str) or not learners:
        raise InputError(f"learners must be a list of names from {', '.join(LEARNERS)}.")
    for name in learners:  # Refuse a bad name or setting before the work starts.
        BanditLearner(name, pulls=pulls, arms=arms, tail=tail)
    progress("adversary", 0, 1)
    adversary = adversary_value(source, pulls)
    checkpoints = np.unique(np.linspace(0, pulls, 1 + np.clip(pulls // 100, 1, CURVE_POINTS)).astype(int))
    results = []
    for name in learners:
        rows = simulate_runs(source, name, checkpoints.tolist(), runs, arms, tail, seed, progress)
        totals = rows[:, :-2].cumsum(axis=1)
        recommended = rows[:, -2]
        tried = rows[:, -1]
        total = float(totals[:, -1].mean())
        results.append(
            Regrets(
                learner=name,
                total=total,
                error=float(totals[:, -1].std(ddof=1)) / math.sqrt(runs),
                regret=pulls * source.best - total,
                relaxed_low=adversary.low - total,
                relaxed_high=adversary.high - total,
                simple_regret=source.best - float(recommended.mean()),
                arms_tried=float(tried.mean()),
                curve=checkpoints[1:] * source.best - totals.mean(axis=0),
            )
        )
    return Comparison(pulls, runs, source.best, adversary, tuple(checkpoints[1:].tolist()), tuple(results))


def simulate_runs(
    source: Source,
    name: str,
    checkpoints: Sequence[int],
    runs: int,
    arms: int | None = None,
    tail: float = 1.0,
    seed: int = 0,
    progress: Progress = silent,
) -> Floats:
    """Return a row a run: the total between each two checkpoints, the recommended arm's mean, and the arms tried."""
    pulls = checkpoints[-1]
    make = partial(BanditLearner, name, pulls=pulls, arms=arms, available=source.size, tail=tail)

    def one(run: int) -> list[float]:
        rng = np.random.default_rng([seed, run])
        learner = make(seed=rng)
        means = source.draw(learner.capacity, rng)
        totals = [learner.simulate(means, span, noiseless=source.noiseless) for span in np.diff(checkpoints).tolist()]
        return [*totals, means[learner.recommend()], learner.drawn]

    rows: list[list[float]] = []
    for block in blocks(runs, max(thread_count(), min(1000, 5_000_000 // pulls))):
        progress(name, block.start, runs)
        numbers = range(block.start, block.stop)
        # Short runs are mostly Python, where threads only get in each other's way.
        rows += in_threads(one, numbers) if pulls // len(checkpoints) >= 1000 else map(one, numbers)
    return np.array(rows)


def moss_bound(source: Source, pulls: int, arms: int) -> tuple[float, float]:
    """Return the two terms that bound the relaxed regret of MOSS on K = `arms` drawn arms.

    The first, the sum over t of m_t - m_K with m_t the expected best of t means, is what further draws could add.
    The second, 39 sqrt(K T) + K, is the cost of finding the best of the K.
    """
    check_count("pulls", pulls, maximum=MAX_PULLS)
    check_count("arms", arms, maximum=min(pulls, source.size or pulls))
    best = source.expected_best(pulls)
    return float((best - best[arms - 1]).sum()), 39 * math.sqrt(arms * pulls) + arms
