"""What could change a recommendation: more episodes, or a rare loss that the log never met."""

import math
from dataclasses import dataclass

from scipy.special import ndtri

from bellfit.ope.evaluation import Evaluation

_POWER = 0.8


@dataclass(frozen=True)
class Settling:
    gain_allowed: float  # the top of the improvement's interval
    gain_sought: float  # half of that. The estimate itself would promise too much.
    more_episodes: int | None  # None where gaps and the fit's error alone would hide such a gain


@dataclass(frozen=True)
class RareLoss:
    loss: float  # in discounted reward
    once_in: int  # episodes


def episodes_for(spread: float, gain: float, level: float) -> float:
    """Return how many episodes, whose scores have this spread, show this gain four times in five."""
    return float(((ndtri((1 + level) / 2) + ndtri(_POWER)) * spread / gain) ** 2)


def settling(evaluation: Evaluation) -> Settling | None:
    gain = evaluation.gain
    allowed = evaluation.improvement.high
    if evaluation.recommendation != "inconclusive" or gain is None or allowed is None:
        return None
    sought = allowed / 2
    visible = sought - gain.bias - gain.below
    if visible <= 0:
        return Settling(allowed, sought, None)
    episodes = evaluation.episodes
    needed = episodes_for(gain.standard_error * math.sqrt(episodes), visible, evaluation.gain_level)
    return Settling(allowed, sought, max(0, math.ceil(needed) - episodes))


def rare_loss(evaluation: Evaluation, level: float) -> RareLoss | None:
    """Return the commonest event that the log could have missed, and the loss at which it cancels the gain shown.

    An event with chance p is absent from n episodes with chance exp(-n p): the rule of three (Hanley and Lippman-Hand,
    1983).
    """
    low = evaluation.improvement.low
    if low is None or low <= 0 or evaluation.estimate is None or evaluation.problem is None:
        return None
    once_in = max(1, round(evaluation.estimate.effective_episodes / -math.log1p(-level)))
    return RareLoss(low * once_in, once_in)
