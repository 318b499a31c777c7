"""Finding the policies that get stuck.

A fit can predict single steps well, and still lead into a loop or a wall that it has smoothed away. Only following its
policy to the end shows that, so a fine forest scores each one on the rows that it was fitted to.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bellfit.approx.forest import Forest
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.batch.loop import Outcome, bellman_loop
from bellfit.learning.candidates import fine_leaf, relevant_names
from bellfit.learning.settings import SETTINGS
from bellfit.logs.log import Log
from bellfit.logs.sampling import subsample
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy


class Screen:
    def __init__(self, structure: LogStructure, log: Log, rng: np.random.Generator) -> None:
        bounds = structure.bounds
        self._structure = structure
        self._log = subsample(log, SETTINGS.max_screen_rows, rng)
        self._seed = rng.integers(
            2**32
        )  # Every policy gets the same draws, so that their scores differ less by chance.
        # A loop has a finite value only under a discount.
        self._gamma = 1 - 0.5 / bounds.effective_horizon if bounds.open_ended else structure.gamma

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(self._log)

    def _followed(self, policy: Policy, reward: Floats) -> Outcome:
        sample = replace(self._sample, reward=reward)
        choices = np.eye(sample.actions)[policy.choose(sample.states, sample.allowed)]
        forest = Forest(trees=SETTINGS.screen_trees, columns=relevant_names(self._structure))
        return bellman_loop(
            sample,
            forest.bind(sample, np.random.default_rng(self._seed)),
            lambda q: choices,
            gamma=self._gamma,
            steps=self._structure.bounds.effective_horizon,
            tol=SETTINGS.screen_tolerance,
            max_jumps=2,
            max_plain=99,
        )

    def length(self, policy: Policy) -> float:
        """Return the discounted number of steps that the policy lasts."""
        return float(self._sample.starts @ self._followed(policy, np.ones(len(self._sample.count))).v)

    def passed(self, policies: list[Policy]) -> Bools:
        """Return which policies score nearly as well as the best."""
        log = self._log
        if log.terminated.all() or log.schema.amounts or len(policies) < 2:  # A forest has too few rows an amount.
            return np.ones(len(policies), bool)
        sample = self._sample
        outcomes = [self._followed(policy, sample.reward) for policy in policies]
        values = np.array([sample.starts @ outcome.v for outcome in outcomes])
        best = int(values.argmax())
        fitted = outcomes[best].q[sample.state, sample.action][sample.of_row]
        noise = np.std(log.bellman_targets(outcomes[best].v[sample.of_point], self._gamma) - fitted)
        bias = SETTINGS.maximisation_bias * np.sqrt(2 * np.log(sample.actions) / fine_leaf(self._structure.sample))
        a_step = noise * max(bias, SETTINGS.screen_score * np.sqrt(sample.actions / sample.rows))
        margin = self.length(policies[best]) * a_step + SETTINGS.screen_tolerance * abs(values[best])
        return np.asarray(values >= values[best] - margin)
