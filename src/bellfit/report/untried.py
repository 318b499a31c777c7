"""The gain that a policy forgoes, where the fit favours an action that the log never takes."""

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy
from bellfit.report import wording

_MAX_ROWS = 5000
_MIN_SHARE = 0.05  # of the rows, for a region to be worth a sentence


def untried_gain(policy: Policy, log: Log) -> list[str]:
    """Name the largest such region of a one-step log. Over several steps the fit says too little of it."""
    support = policy.support
    if support is None or not isinstance(support.places, Regions) or log.schema.amounts or not log.terminated.all():
        return []
    points = spaced(log.point, _MAX_ROWS)
    states = log.observed.states[points]
    allowed = None if log.allowed is None else log.allowed[points]
    q = policy.action_values(states)
    gains = q - q[np.arange(len(q)), policy.choose(states, allowed), None]
    place = support.places.locate(states)[0]
    is_forgone = (support.counts[place] == 0) & (gains > 0) & (True if allowed is None else allowed)
    shares = np.zeros(support.counts.shape)
    np.add.at(shares, place, is_forgone / len(points))
    region, action = np.unravel_index(shares.argmax(), shares.shape)
    if shares[region, action] < _MIN_SHARE:
        return []
    gain = gains[is_forgone[:, action] & (place == region), action].mean()
    where = wording.where(policy.schema, support.places, int(region))
    return [
        f"`{policy.actions[action]}` is never taken {where}, so the policy avoids it there. Going by the other rows, "
        f"it might add about {wording.number(gain, gain)} a decision in {wording.percent(shares[region, action])} of "
        "the log. If nothing speaks against it, a trial there would tell."
    ]
