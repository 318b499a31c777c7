"""How far the log supports an estimate. The report puts each concern into words."""

from dataclasses import replace
from enum import Enum, auto
from typing import Literal

import numpy as np

from bellfit.batch.bounds import ValueBounds
from bellfit.logs.summary import Summary
from bellfit.ope.estimate import Estimate
from bellfit.ope.interval import Uncertainty
from bellfit.ope.settings import SETTINGS

Verdict = Literal["supported", "weak", "unsupported"]

_LEVEL = 0.95  # The verdict is about the log, so it does not move with the level that is asked for.


class Concern(Enum):
    NO_EPISODES_LEFT = auto()
    HIDDEN_OVERLAP = auto()
    NOT_REPEATED = auto()
    TOO_FEW_TO_SPLIT = auto()
    UNADJUSTED = auto()
    LARGE_GAPS = auto()
    TOO_FEW_EPISODES = auto()
    UNSTABLE = auto()
    NOISE_BEYOND_RANGE = auto()

    GAPS = auto()
    FEW_EPISODES = auto()
    APPROXIMATION = auto()
    POOLED_LEVELS = auto()
    DISAGREEMENT = auto()
    MEMORISING = auto()
    POSSIBLE_OVERLAP = auto()
    MEMORY = auto()
    DRIFT = auto()
    CONSTANT_REWARD = auto()
    NO_BASELINE = auto()

    @property
    def is_fatal(self) -> bool:
        return self.value < Concern.GAPS.value


_OF_BIAS_TERMS = {
    "disagreement": Concern.DISAGREEMENT,
    "memorising": Concern.MEMORISING,
    "memory": Concern.MEMORY,
    "overlap": Concern.POSSIBLE_OVERLAP,
}


def verdict_of(concerns: list[Concern]) -> Verdict:
    return "unsupported" if any(one.is_fatal for one in concerns) else "weak" if concerns else "supported"


def concerns_about(estimate: Estimate, summary: Summary, bounds: ValueBounds) -> list[Concern]:
    """Return the first fatal concern, or else all the others."""
    errors = Uncertainty.of(estimate, bounds)
    gaps = estimate.gaps
    half_width = errors.half_width(_LEVEL)
    fatal = {
        Concern.UNADJUSTED: any(one.is_severe for one in estimate.confounders),
        Concern.LARGE_GAPS: gaps.chance > SETTINGS.max_gap_chance or gaps.share > SETTINGS.max_gap_share,
        Concern.TOO_FEW_EPISODES: estimate.effective_episodes < SETTINGS.min_episodes,
        Concern.UNSTABLE: not (estimate.stable and np.isfinite(half_width)),
        Concern.NOISE_BEYOND_RANGE: bounds.certain and 0 < bounds.span < half_width,
    }
    if any(fatal.values()):
        return [next(concern for concern, holds in fatal.items() if holds)]

    noise = errors.noise(_LEVEL)
    bias = estimate.bias_terms
    from_gaps = (errors.below + errors.above) / 2 + bias.get("empty cells", 0)
    with_pooling = replace(errors, bias=bias.get("confounding", 0), times=None).half_width(_LEVEL)
    lowest, highest = summary.rewards
    doubts = {
        Concern.GAPS: from_gaps > SETTINGS.notable_share * noise,
        Concern.FEW_EPISODES: estimate.effective_episodes < SETTINGS.ample_episodes,
        Concern.APPROXIMATION: approximation_bias(estimate) > noise,
        Concern.POOLED_LEVELS: with_pooling > (1 + SETTINGS.notable_share) * noise,
        **{concern: name in bias for name, concern in _OF_BIAS_TERMS.items()},
        Concern.DRIFT: errors.drift > 0,
        Concern.CONSTANT_REWARD: lowest == highest and not summary.final_rewards,
    }
    return [concern for concern, holds in doubts.items() if holds]


def approximation_bias(estimate: Estimate) -> float:
    return estimate.bias_terms.get("approximation", 0) + estimate.bias_terms.get("model", 0)
