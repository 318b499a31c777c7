"""Returns measured by fresh rollouts."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bellfit.base.progress import Progress, silent
from bellfit.planning.lookahead import Episode, Look, Lookahead, play
from bellfit.simulators.meter import BudgetError, Counted


@dataclass(frozen=True)
class MeasuredReturn:
    """The mean discounted return of fresh episodes, and a 95% interval for its expectation."""

    estimate: float
    low: float
    high: float
    episodes: int


def mean_return(returns: Sequence[float], rare: float, cut_off: float = 0.0) -> MeasuredReturn:
    """Return Student's interval, widened by `cut_off` for what episodes that were cut short could still have earned.

    Its variance is at least that of four episodes that differ by `rare`. Otherwise 50 successes in a row would claim
    that the policy never fails.
    """
    from scipy.special import stdtrit

    count, mean = len(returns), float(np.mean(returns))
    if count == 1:
        return MeasuredReturn(mean, -math.inf, math.inf, 1)
    variance = max(float(np.var(returns, ddof=1)), 4 * rare**2 / count)
    width = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / count) + cut_off + 1e-12 * abs(mean)
    return MeasuredReturn(mean, mean - width, mean + width, count)


def measure_return(
    simulator: Counted,
    policy: Lookahead,
    episodes: int,
    length: int,
    seed: int,
    *,
    repeats: bool = False,
    progress: Progress = silent,
    watch: Callable[[Look], Look | None] | None = None,
) -> MeasuredReturn:
    """Roll a policy out, for as many of the episodes as the budget allows. `repeats` says that all should be equal.

    Each episode has its own stream, so two policies measured with one seed meet the same starts.
    """
    played: list[Episode] = []
    with suppress(BudgetError):
        for rng in np.random.default_rng(seed).spawn(min(episodes, 8) if repeats else episodes):
            simulator.reseed(rng)
            played.append(play(simulator, policy, policy.task.start(simulator), length, watch))
            progress("measuring the return", len(played), episodes)
    if not played:
        raise BudgetError("The budget of samples does not cover one episode. Raise it.")
    largest, gamma = max(episode.largest_reward for episode in played), policy.task.gamma
    cut_off = 0.0 if all(episode.ended for episode in played) else largest * gamma**length / (1 - gamma)
    return mean_return([episode.discounted_return for episode in played], 0.0 if repeats else largest, cut_off)
