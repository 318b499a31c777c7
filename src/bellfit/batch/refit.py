"""Carrying a fit from a pilot sample to all rows, in a few passes.

A pass makes one exact backup on all rows. The Bellman loop then solves, on the pilot alone, for what further backups
would add to the change that this one made. The pilot's noise touches only that correction, which shrinks with each
pass, so the fixed point is that of all rows, as in iterative refinement.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.sums import SUMS
from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Floats
from bellfit.base.cluster import Kept, Workers
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress, silent
from bellfit.batch.loop import Backup, bellman_loop, maximising
from bellfit.policies.policy import Policy

MAX_PASSES = 4
_SETTLED = 0.03  # of the first pass's change, which is the pilot's noise


def _sums(policy: Policy, gamma: float, with_design: bool, sample: Sample) -> list[Floats]:
    sums = SUMS[type(policy.function)](policy.function, sample)
    v = np.where(_eligible(policy, sample), sums.q(sums.parameters), -np.inf).max(axis=1)
    return [sums.moments(sample.targets(v, gamma)), *([sums.design()] if with_design else [])]


def _eligible(policy: Policy, sample: Sample) -> Any:
    assert policy.support is not None
    return eligible_actions(policy.support(sample.states), sample.allowed, policy.min_rows)


def _always(choices: Floats) -> Backup:
    return lambda q: choices


@dataclass(eq=False)
class _PilotFitter:
    sums: Any
    solve: Any
    parameters: Any = None
    linear = True

    def fit(self, targets: Floats) -> Floats:
        self.parameters = self.solve(self.sums.moments(targets))
        return np.asarray(self.sums.q(self.parameters))

    def function(self) -> Any:
        return self.sums.function(self.parameters)


def refit(
    policy: Policy,
    settings: Any,
    pilot: Sample,
    workers: Workers,
    samples: list[Kept],
    rows: int,
    *,
    gamma: float,
    steps: float,
    max_passes: int = MAX_PASSES,
    settled: float = _SETTLED,
    progress: Progress = silent,
) -> Any:
    """Return the policy's function with its structure kept and its numbers fitted to the samples' `rows` rows.

    `settings` is the `Linear` or `Forest` that it was fitted with. The pass whose change was the least counts.
    """
    sums = SUMS[type(policy.function)](policy.function, pilot)
    fitter = _PilotFitter(sums, sums.solver(settings, sums.design(), pilot.rows))
    rule, current, changes = maximising(_eligible(policy, pilot)), sums.parameters, []
    for done in range(max_passes):
        job = partial(_sums, replace(policy, function=sums.function(current)), gamma, not done)
        totals: list[Any] = [0.0, 0.0]
        for index, own in enumerate(workers.map(job, samples)):
            progress("fitting all rows", done * len(samples) + index, max_passes * len(samples))
            totals = [total + summand for total, summand in zip(totals, own, strict=False)]
        if not done:
            solve = sums.solver(settings, totals[1], rows)
        backed_up = solve(totals[0])
        before, after = sums.q(current), sums.q(backed_up)
        choices = rule(after)
        change = np.einsum("sa,sa->s", choices, after) - np.einsum("sa,sa->s", rule(before), before)
        changes.append(
            float(np.sqrt(np.average((after - before)[pilot.state, pilot.action] ** 2, weights=pilot.count)))
        )
        if changes[-1] <= min(changes):
            best = backed_up
        if not pilot.successors.nnz or not gamma or changes[-1] <= settled * changes[0] or done + 1 == max_passes:
            break
        rest = replace(pilot, reward=gamma * (pilot.successors @ change))
        try:
            bellman_loop(rest, fitter, _always(choices), gamma=gamma, steps=steps, tol=0.1, max_jumps=2, max_plain=300)
        except ConvergenceError:
            break
        current = backed_up + fitter.parameters
    return sums.function(best)
