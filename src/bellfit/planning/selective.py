"""Imitation by selective sampling: DAgger that asks only where the learner is both unsure and far from any answer.

Samples are cheap and questions are not, so several learners are fitted to the same answers and compete by return.
"""

import dataclasses
import math
import warnings
from collections.abc import Iterator

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.planning.lookahead import Lookahead
from bellfit.planning.oracle import Oracle
from bellfit.planning.policies import ClassifierPolicy, basis, classifier_inputs, observed_numbers
from bellfit.planning.scores import fit_scores
from bellfit.planning.setting import Setting
from bellfit.planning.task import State

_MAX_OBSERVED = 1000  # numbers of an observation that a classifier reads
_MAX_CENTRES = 1000
_INVERSE_PENALTY = 1000.0  # An expert's answers have no noise, so the fit is nearly a hard margin.
_SUBSETS = 2  # Fits to half of the answers differ, which gives the choice by return more to choose from.
_MIN_DOUBT = 0.02  # A state far from every answer is asked about, however sure the learner is.


class SelectiveLearner:
    """`lookahead` is the pattern for policies that look ahead, and says how many draws a row takes."""

    def __init__(self, setting: Setting, oracle: Oracle, lookahead: Lookahead, states: list[State]) -> None:
        self._setting = setting
        self._oracle = oracle
        self._lookahead = lookahead
        self._blocks: list[Floats] = []  # the rows of each state that was asked about
        self._answers: list[int] = []
        observed = min(len(observed_numbers(states[0].observation)), _MAX_OBSERVED)
        self._kinds = np.repeat(["step", "feature", "observed"], [1, setting.task.dimension, observed])
        inputs = self._inputs(states)
        self._shift = inputs.mean(axis=0)
        self._spread = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)

    def _inputs(self, states: list[State]) -> Floats:
        return np.array([classifier_inputs(state, len(self._kinds)) for state in states])

    def classifiers(self) -> Iterator[ClassifierPolicy]:
        """Fit the answers with a plane, and with bumps at the answers too: in the observation, and in all inputs."""
        states, answers = zip(*self._oracle.taught.values(), strict=True)
        inputs = self._inputs(list(states))
        # An input that had seemed constant may vary after all.
        self._spread = np.where(np.isinf(self._spread) & (np.ptp(inputs, axis=0) > 0), inputs.std(axis=0), self._spread)
        timeless = inputs[:, 1:]
        needs_step = len(np.unique(timeless, axis=0)) < len(np.unique(np.column_stack([timeless, answers]), axis=0))
        every = (self._kinds != "step") | needs_step
        for used in (self._kinds == "observed", every):
            for centres in (0, _MAX_CENTRES) if used.any() else ():
                yield self._fitted(inputs, np.array(answers), used, centres)

    def _fitted(self, inputs: Floats, answers: Ints, used: Floats, centres: int) -> ClassifierPolicy:
        from scipy.spatial import KDTree
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        scale = used / self._spread / np.sqrt(used.sum())
        if centres and len(distinct := np.unique(inputs * scale, axis=0)) > 1:
            # A bump reaches about the square root of the answers, so bumps sharpen slowly as the answers grow.
            scale /= np.mean(KDTree(distinct).query(distinct, k=[1 + math.isqrt(len(distinct))])[0])
        points = (inputs - self._shift) * scale
        bumps = points[len(points) - min(centres, len(points)) :]
        design = basis(points, bumps)
        labels = np.unique(answers)
        weights = np.zeros((design.shape[1], len(labels)))
        if len(labels) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Its return is the test.
                fit = LogisticRegression(C=_INVERSE_PENALTY, fit_intercept=False, max_iter=200).fit(design, answers)
            weights[:, -len(fit.coef_) :] = fit.coef_.T
        parts = {"shift": self._shift, "scale": scale, "centres": bumps, "weights": weights, "labels": labels}
        return ClassifierPolicy(self._setting.task, self._lookahead.theta, self._lookahead.draws, **parts)

    def lookaheads(self) -> Iterator[Lookahead]:
        """Fit the expert's Bellman equation by least squares. Then score the rows, on all answers and on some."""
        simulator = self._setting.simulator
        for state, action in list(self._oracle.taught.values())[len(self._blocks) :]:
            simulator.restore(state.checkpoint)
            look = self._lookahead(simulator, state)
            self._blocks.append(look.rows(self._setting.task.gamma))
            self._answers.append(look.actions.index(action))
        rows = np.array([block[answer] for block, answer in zip(self._blocks, self._answers, strict=True)])
        yield dataclasses.replace(self._lookahead, theta=np.linalg.lstsq(rows[:, 1:], -rows[:, 0], rcond=1e-8)[0])
        yield fit_scores(self._lookahead, self._blocks, self._answers)
        for _ in range(_SUBSETS):
            kept = self._setting.rng.permutation(len(rows))[: (len(rows) + 1) // 2]
            yield fit_scores(self._lookahead, [self._blocks[i] for i in kept], [self._answers[i] for i in kept])

    def ask(self, classifier: ClassifierPolicy, states: list[State], count: int) -> int:
        """Ask about up to `count` of the states, and return how many were worth it."""
        from scipy.spatial.distance import cdist
        from scipy.special import softmax

        inputs = self._inputs(states)
        doubts = _MIN_DOUBT + 1 - softmax(classifier.scores(inputs), axis=1).max(axis=1)
        scale = (self._kinds != "step") / self._spread
        taught = self._inputs([state for state, _ in self._oracle.taught.values()])
        distances = cdist(inputs * scale, taught * scale).min(axis=1)
        for asked in range(count):
            chosen = int((doubts * distances).argmax())
            if distances[chosen] == 0 or self._oracle.has_taught(states[chosen]):
                return asked
            self.learn_from(states[chosen])
            distances = np.minimum(distances, np.linalg.norm((inputs - inputs[chosen]) * scale, axis=1))
        return count

    def learn_from(self, state: State) -> None:
        self._setting.simulator.restore(state.checkpoint)
        self._oracle.ask(state)
