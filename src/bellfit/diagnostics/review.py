"""What a reviewer asks of an answer from a log: overlap, balance, attrition and a placebo."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, sums
from bellfit.diagnostics.balance import Balance, Placebo, balance, placebo, placebo_values, upper_half, weightings_of
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.ope.propensity import ChoiceModel, Driver
from bellfit.ope.sensitivity import Sensitivity

RARE = 0.05  # A propensity below it is commonly taken for poor overlap (Crump et al., 2009, suggest up to 0.1).

_BINS = 20
_MAX_STAGES = 8


@dataclass(frozen=True)
class Overlap:
    """How likely the log was to take the policy's action, over the logged decisions."""

    edges: list[float]
    followed: list[float]  # a share of all decisions for each bin: those that did as the policy does
    departed: list[float]
    median: float
    rare_share: float  # of the decisions, where the chance is below RARE


@dataclass(frozen=True)
class Stage:
    first_step: int  # from 1
    last_step: int
    reached: int  # episodes
    ended: int
    cut_off: int  # The record stops, and the process may have gone on.
    left_out: int  # before the first step


@dataclass(frozen=True)
class Review:
    overlap: Overlap
    balance: list[Balance]
    attrition: list[Stage]
    placebo: Placebo | None  # None where no column varies
    drivers: list[Driver]


def review(sensitivity: Sensitivity, left_out: int, control: str | None, level: float) -> Review:
    """All but the attrition come from a large log's first part."""
    choices = sensitivity.choices
    fit = sensitivity.fit
    log = choices.log
    weightings = weightings_of(choices, fit)
    columns = balance(log, weightings)
    tested = None
    if control is not None:
        tested = placebo(control, placebo_values(log, control), choices, fit, weightings, level)
    elif columns:
        tested = placebo(columns[0].column, upper_half(log, columns[0]), choices, fit, weightings, level)
    return Review(overlap(choices), columns, attrition(sensitivity.problem.data, left_out), tested, choices.drivers())


def overlap(choices: ChoiceModel) -> Overlap:
    log = choices.log
    chance = choices.chance[log.point]
    follows = choices.problem.first.logged_probabilities[log.point, log.action]
    if log.propensity is not None:
        chance = np.where(follows == 1, log.propensity, chance)
    shares = np.ones(log.transitions) if log.count is None else log.count
    shares = shares / shares.sum()
    bins = np.minimum(chance * _BINS + 1e-9, _BINS - 1).astype(int)
    return Overlap(
        edges=np.linspace(0, 1, _BINS + 1).round(9).tolist(),
        followed=sums(bins, shares * follows, _BINS).tolist(),
        departed=sums(bins, shares * (1 - follows), _BINS).tolist(),
        median=float(np.quantile(chance[choices.rows], 0.5, weights=shares[choices.rows], method="inverted_cdf")),
        rare_share=float(shares @ (chance < RARE)),
    )


def attrition(data: Dataset, left_out: int) -> list[Stage]:
    longest = data.summary.longest_episode
    width = -(-longest // _MAX_STAGES)
    ended, cut_off = np.sum([_padded(stops, longest) for stops in data.map(_stops)], axis=0).round().astype(int)
    cut_off[0] += data.summary.episodes - ended.sum() - cut_off.sum()  # A lone row has no transition.
    stages = []
    reached = data.summary.episodes
    for first in range(0, longest, width):
        stops = (int(ended[first : first + width].sum()), int(cut_off[first : first + width].sum()))
        stages.append(Stage(first + 1, min(first + width, longest), reached, *stops, 0 if first else left_out))
        reached -= sum(stops)
    return stages


def _stops(log: Log) -> Floats:
    last = log.is_last * (1.0 if log.count is None else log.count)
    return np.array([sums(log.step, last * log.terminated), sums(log.step, last * ~log.terminated)])


def _padded(stops: Floats, steps: int) -> Floats:
    return np.pad(stops, ((0, 0), (0, steps - stops.shape[1])))
