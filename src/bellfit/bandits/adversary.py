"""The adversary of relaxed regret: it knows where the arms come from, but sees only rewards.

With X the (successes, failures) of the tried arms, n pulls left and p the chance that an arm pays,

    V(X, n) = max over tried arms and a new one of  p (1 + V(X + success, n - 1)) + (1 - p) V(X + failure, n - 1)

That is exact but grows fast, so long games get a proven range instead. Its low end is the best adversary that never
goes back to an arm: an optimal stopping problem. Its high end is an adversary that learns an arm's mean in one pull.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bellfit.bandits.reservoirs import Arms, BetaReservoir, Reservoir, Source
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.base.kernels import blocks, kernel

MAX_PULLS = 10_000_000
MAX_STATES = 1_000_000
QUICK_STATES = 30_000  # About a second.
_ORDERS_A_STATE = 200  # Weighing this many orders of the arms costs as much as one state.
_WORK = 600_000_000  # Inner steps for each end of the range: about a second.

Tried = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class AdversaryValue:
    """The adversary's best expected total lies between `low` and `high`, which are equal where it is exact."""

    low: float
    high: float

    @property
    def exact(self) -> bool:
        return self.low == self.high


def adversary_value(source: Source, pulls: int) -> AdversaryValue:
    """Return the best expected total of `pulls` pulls: exactly where that is quick, and otherwise as a range."""
    check_count("pulls", pulls, maximum=MAX_PULLS)
    if source.noiseless or _cost(source, pulls) <= QUICK_STATES:
        value = exact_value(source, pulls)
        return AdversaryValue(value, value)
    if isinstance(source, Arms):
        # Drawing from the set with replacement imitates the reservoir, so the permutation adversary earns no less.
        reservoir: Reservoir | BetaReservoir = Reservoir(source.means)
        high = float(source.expected_best(pulls).sum())
    else:
        reservoir = source
        high = _revealed_value(*source.rounded_up(min(2000, _WORK // pulls)), source.mean, pulls)
    trial = pulls if pulls**3 <= 6 * _WORK else math.isqrt(2 * _WORK // pulls)
    if isinstance(reservoir, Reservoir):
        trial = min(trial, max(1, math.isqrt(_WORK // (10 * len(reservoir.means)))))
    low = stopping_value(reservoir, pulls, trial=trial)
    return AdversaryValue(min(low, high), high)


def exact_value(source: Source, pulls: int) -> float:
    """Return V by dynamic programming. For `Arms` it is the adversary that knows the means but not their order."""
    check_count("pulls", pulls, maximum=MAX_PULLS)
    if isinstance(source, Reservoir) and source.noiseless:
        if len(source.means) * pulls > 30 * _WORK:
            raise LimitError(f"{len(source.means):,} means are too many for {pulls:,} pulls. Round the means.")
        return _revealed_value(source.means, source.weights, source.mean, pulls)
    if _cost(source, pulls) > MAX_STATES:
        raise LimitError(f"The exact value of {pulls} pulls needs too many states. Use adversary_value for a range.")
    probabilities = (
        _permutation_probabilities(source) if isinstance(source, Arms) else _independent_probabilities(source, pulls)
    )

    @cache
    def value(tried: Tried, left: int) -> float:
        options = tried if len(tried) == source.size else (*tried, (0, 0))
        if left == 1:
            return max(probabilities(options))
        best = 0.0
        for arm, ((successes, failures), probability) in enumerate(zip(options, probabilities(options), strict=True)):
            others = tried[:arm] + tried[arm + 1 :]
            total = probability
            for weight, record in (
                (probability, (successes + 1, failures)),
                (1 - probability, (successes, failures + 1)),
            ):
                if weight > 1e-14:  # A history that cannot happen has no posterior.
                    total += weight * value(tuple(sorted((*others, record))), left - 1)
            best = max(best, total)
        return best

    return value((), pulls)


def stopping_value(reservoir: Reservoir | BetaReservoir, pulls: int, *, trial: int | None = None) -> float:
    """Return the best expected total of an adversary that never goes back to an arm.

    With `trial`, an arm that has had so many pulls is left or kept for good, which costs pulls * trial^2, not pulls^3.
    """
    check_count("pulls", pulls, maximum=MAX_PULLS)
    trial = pulls if trial is None else trial
    check_count("trial", trial, maximum=pulls)
    if reservoir.noiseless:
        raise InputError("The stopping form is for arms that pay 0 or 1. Use exact_value for noiseless arms.")
    if trial**2 * (3 * pulls - 2 * trial) > 100 * _WORK:
        raise LimitError(f"{pulls:,} pulls with a trial of {trial:,} would take too long. Give a shorter trial.")
    table = reservoir.success_probabilities(trial)
    probabilities = np.zeros_like(table)  # By (pulls, successes), so that the inner loop runs along a row.
    rows, successes = np.tril_indices(trial + 1)
    probabilities[rows, successes] = table[successes, rows - successes]
    staying = np.zeros_like(probabilities)
    for block in blocks(pulls, max(1, _WORK // (5 * trial**2))):
        _stopping_steps(probabilities, staying, block.start, block.stop, pulls)
    return float(staying[0, 0])


@kernel
def _stopping_steps(probabilities: Floats, staying: Floats, first: int, last: int, pulls: int) -> None:
    """Extend, from `first` to `last` pulls left, the value of pulling the present arm once more."""
    trial = len(probabilities) - 1
    for left in range(first + 1, last + 1):
        fresh = staying[0, 0]
        for count in range(min(trial, pulls - left + 1)):
            row = staying[count]
            after = staying[count + 1]
            probability = probabilities[count]
            for paid in range(count + 1):
                failed = max(after[paid], fresh)
                row[paid] = failed + probability[paid] * (1 + max(after[paid + 1], fresh) - failed)
        for paid in range(trial + 1):
            staying[trial, paid] = left * probabilities[trial, paid]


def _revealed_value(means: Floats, weights: Floats, mean: float, pulls: int) -> float:
    """Return the best expected total where one pull shows an arm's mean."""
    values = np.zeros(len(means))
    for block in blocks(pulls - 1, max(1, _WORK // (10 * len(means)))):
        _revealed_steps(means, weights, mean, values, block.stop - block.start)
    return mean + float(weights @ values)


@kernel
def _revealed_steps(means: Floats, weights: Floats, mean: float, values: Floats, steps: int) -> None:
    """Add `steps` pulls to the value of holding each mean as the best so far."""
    for _ in range(steps):
        better = 0.0
        share = 0.0
        for held in range(len(means) - 1, -1, -1):
            value = values[held]
            values[held] = max(means[held] + value, mean + better + (1 - share) * value)
            better += weights[held] * value
            share += weights[held]


def _independent_probabilities(reservoir: Reservoir | BetaReservoir, pulls: int) -> Callable[[Tried], Sequence[float]]:
    table = reservoir.success_probabilities(pulls).tolist()
    return lambda arms: [table[successes][failures] for successes, failures in arms]


def _permutation_probabilities(arms: Arms) -> Callable[[Tried], Sequence[float]]:
    orders = np.array(list(_distinct_orders(tuple(arms.means)))).T

    def probabilities(tried: Tried) -> Sequence[float]:
        means = orders[: len(tried)]
        records = np.array(tried)
        likelihoods = (means ** records[:, :1] * (1 - means) ** records[:, 1:]).prod(axis=0)
        return (means @ likelihoods / likelihoods.sum()).tolist()

    return probabilities


def _distinct_orders(means: tuple[float, ...]) -> Iterator[tuple[float, ...]]:
    if len(set(means)) == 1:
        yield means
        return
    for mean in sorted(set(means)):
        place = means.index(mean)
        yield from ((mean, *rest) for rest in _distinct_orders(means[:place] + means[place + 1 :]))


def _cost(source: Source, pulls: int) -> float:
    """Return the work of the exact recursion, in states."""
    if pulls > 100 or (source.size or 0) > 100:
        return math.inf
    # ways[k, n] counts the multisets of k records with n pulls in all. An arm with m pulls has m + 1 records.
    ways = np.zeros((min(source.size or pulls, pulls) + 1, pulls))
    ways[0, 0] = 1
    for count in range(1, pulls):
        for _ in range(count + 1):
            for arms in range(1, min(len(ways), pulls - count + 1)):
                ways[arms, count:] += ways[arms - 1, :-count]
        if ways.sum() > MAX_STATES:
            return math.inf
    if not isinstance(source, Arms):
        return float(ways.sum())
    repeats = np.unique(source.means, return_counts=True)[1]
    orders = math.factorial(source.size) / math.prod(math.factorial(count) for count in repeats)
    return float(ways.sum()) * (1 + orders / _ORDERS_A_STATE) + orders
