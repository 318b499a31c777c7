"""Finding the policies that get stuck.

A fit can predict single steps well, and still lead into a loop or a wall that it has smoothed away. Only following its
policy to the end shows that, so a fine forest scores each one on the rows that it was fitted to.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.forest import Forest
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.batch.loop import Outcome, bellman_loop
from bellfit.diagnostics.valuation import Valuer
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy
from bellfit.workflows.candidates import fine_leaf, relevant_names
from bellfit.workflows.holdout import at_most

_MAX_ROWS = 15_000
_FLATTERY = 0.4  # of the noise of a fine leaf, which a policy has learned and the scoring forest sees again
_STANDARD_ERRORS = 5
_ROUGHLY = 1e-2


class Screen:
    def __init__(self, valuer: Valuer, log: Log, rng: np.random.Generator) -> None:
        self._valuer, self._log, self._seed = valuer, at_most(log, _MAX_ROWS, rng), rng.integers(2**32)
        self._sample, bounds = Sample.of(self._log), valuer.bounds
        self._gamma = (
            1 - 0.5 / bounds.effective_horizon if bounds.open_ended else valuer.gamma
        )  # A loop then has a finite value.

    def _followed(self, policy: Policy, reward: Floats) -> Outcome:
        sample, steps = replace(self._sample, reward=reward), self._valuer.bounds.effective_horizon
        choices = np.eye(sample.actions)[policy.choose(sample.states, sample.allowed)]
        fitter = Forest(trees=8, columns=relevant_names(self._valuer)).bind(sample, np.random.default_rng(self._seed))
        return bellman_loop(
            sample, fitter, lambda q: choices, gamma=self._gamma, steps=steps, tol=_ROUGHLY, max_jumps=2, max_plain=99
        )

    def length(self, policy: Policy) -> float:
        """Return the discounted number of steps that the policy lasts."""
        return float(self._sample.starts @ self._followed(policy, np.ones(len(self._sample.count))).v)

    def passed(self, policies: list[Policy]) -> Bools:
        """Return which policies score nearly as well as the best."""
        log, sample = self._log, self._sample
        if log.terminated.all() or len(policies) < 2:
            return np.ones(len(policies), bool)
        outcomes = [self._followed(policy, sample.reward) for policy in policies]
        values = np.array([sample.starts @ outcome.v for outcome in outcomes])
        best = int(values.argmax())
        q, v = outcomes[best].q, np.append(outcomes[best].v[sample.of_point], 0)
        noise = np.std(log.reward + self._gamma * v[log.next_point] - q[sample.of_point[log.point], log.action])
        flattery = _FLATTERY * np.sqrt(2 * np.log(sample.actions) / fine_leaf(self._valuer.sample))
        a_step = noise * max(flattery, _STANDARD_ERRORS * np.sqrt(sample.actions / sample.rows))
        margin = self.length(policies[best]) * a_step + _ROUGHLY * abs(values[best])
        return np.asarray(values >= values[best] - margin)
