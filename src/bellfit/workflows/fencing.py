"""Keeping a policy inside the log.

A fit follows the bulk of the rows. At the edge it may go on taking an action that leads further out, where nothing is
known. If it does, each action is fenced in to the range where the log took it, as loosely as will keep the policy in.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.diagnostics.intervals import Errors
from bellfit.diagnostics.valuation import Valuer
from bellfit.diagnostics.verdict import judge
from bellfit.policies.policy import Policy
from bellfit.policies.targets import target_probabilities
from bellfit.workflows.holdout import at_most

_MAX_ROWS = 20_000
_TOLERATED = 0.05  # the discounted chance of meeting a gap
_TRIMMED_ROWS = (0, 8, 40)  # how many of an action's most extreme rows lie outside its fence


def fenced(valuer: Valuer, policy: Policy, rng: np.random.Generator) -> Policy:
    """Return the policy itself if it stays in the log, or if no fence helps."""
    log, support = valuer.log, policy.support
    if support is None or not isinstance(support.places, Regions) or log.terminated.all():
        return policy
    some = at_most(log, _MAX_ROWS, rng)
    judged = valuer if some is log else Valuer(some, valuer.gamma, rng)

    def assess(one: Policy) -> tuple[float, float]:
        """Return the chance of a gap, and the interval's lower end, or -inf where the log cannot tell."""
        valuation = judged.value(one, judged.scope(one, target_probabilities(judged.log, one).probabilities))
        errors = Errors.of(valuation, judged.log, judged.bounds)
        known = judge(valuation, errors, judged.log, judged.bounds)[0] != "unsupported"
        return valuation.gaps.chance, errors.estimate - errors.half_width - errors.below if known else -np.inf

    best, (chance, best_low) = policy, assess(policy)
    for trimmed in _TRIMMED_ROWS:
        if chance <= _TOLERATED:
            break
        tighter = replace(policy, support=replace(support, fences=_fences(valuer.sample, valuer.relevant, trimmed)))
        chance, low = assess(tighter)
        if low > best_low:
            best, best_low = tighter, low
    return best


def _fences(sample: Sample, relevant: Bools, trimmed: int) -> Floats:
    """Return (2, actions, columns). An action is not fenced on a side where it has the log's own extreme."""
    fences = np.full((2, sample.actions, len(relevant)), np.inf)
    fences[0] = -np.inf
    for column in np.flatnonzero(relevant & [one.categories is None for one in sample.schema.columns]):
        values = sample.states[sample.state, column]
        for action in range(sample.actions):
            own = (sample.action == action) & ~np.isnan(values)
            if own.any():
                share = min(0.2, trimmed / sample.count[own].sum())
                ends = np.quantile(values[own], [share, 1 - share], weights=sample.count[own], method="inverted_cdf")
                fences[:, action, column] = np.where(
                    ends == [np.nanmin(values), np.nanmax(values)], [-np.inf, np.inf], ends
                )
    return fences
