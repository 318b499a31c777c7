"""A quick model of the logged choices. No value rests on it: it sorts states into strata, and sets a scale for odds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bellfit.approx.logistic import logistic_slopes
from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Floats, Ints
from bellfit.base.statistics import normal_score
from bellfit.logs.log import Log
from bellfit.ope.problem import Problem
from bellfit.ope.settings import SETTINGS

_CHUNK = 20_000  # points
_REACH = 4.0  # standard deviations, beyond which a number counts as no larger
_RIDGE = 1.0
_STEPS = 6


@dataclass(frozen=True, eq=False)
class Design:
    """A constant, the standardised columns, and a bend at the mean of each number."""

    standardiser: Standardiser
    bent: Ints  # coordinates

    @classmethod
    def of(cls, log: Log, rows: Ints, choices: Floats) -> "Design":
        """Where there are too many coordinates, keep those that go most with the choices, (rows, some actions)."""
        states = log.states[log.point[rows]]
        standardiser = Standardiser.of(log.schema, states)
        most = int(np.clip(len(rows) / SETTINGS.min_feature_rows, 2, SETTINGS.max_choice_terms))
        if len(standardiser.column) > most:
            x = standardiser(states[: _CHUNK * 100 // len(standardiser.column)])
            centred = choices[: len(x)] - choices.mean(axis=0)
            links = np.abs(centred.T @ x).max(axis=0) / np.maximum(np.linalg.norm(x, axis=0), 1e-12)
            kept = np.sort(np.argsort(-links, kind="stable")[:most])
            standardiser = replace(standardiser, **{name: array[kept] for name, array in vars(standardiser).items()})
        some = states[:200, standardiser.column]
        varies = (np.diff(np.sort(some, axis=0), axis=0) > 0).sum(axis=0) > 1
        return cls(standardiser, np.flatnonzero(varies & (standardiser.level == NUMBER))[: most - len(varies)])

    @property
    def columns(self) -> Ints:
        """The state column of each feature, and -1 for the constant."""
        return np.concatenate([[-1], self.standardiser.column, self.standardiser.column[self.bent]])

    def __call__(self, states: Floats) -> Floats:
        x = self.standardiser(states).clip(-_REACH, _REACH)
        return np.hstack([np.ones((len(x), 1)), x, np.abs(x[:, self.bent])])

    def scores(self, states: Floats, slopes: Floats) -> Floats:
        return np.concatenate([self(states[at : at + _CHUNK]) @ slopes for at in range(0, len(states), _CHUNK)])


@dataclass(frozen=True)
class Driver:
    """By what factor a recorded column changes the odds of an action, given the other columns."""

    column: str
    action: str
    typical: float  # the median over the rows
    strength: float  # their 95th percentile, which is the one to set beside a bound on all rows


class ChoiceModel:
    """One logistic regression for each action that the policy takes most, on a sample of the first part."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.log = log = problem.first.log
        rows = np.arange(log.transitions)
        if len(rows) > SETTINGS.choice_rows:
            rows = np.sort(np.random.default_rng(0).choice(rows, SETTINGS.choice_rows, replace=False))
        self.rows = rows
        self._weight = np.ones(len(rows)) if log.count is None else log.count[rows]
        use = problem.first.probabilities[log.point[rows]].sum(axis=0)
        most = 1 if len(log.actions) == 2 else min(SETTINGS.max_constants, np.count_nonzero(use))
        self._actions = np.argsort(-use, kind="stable")[:most]
        self._choices = log.action[rows, None] == self._actions
        self.design = Design.of(log, rows, 1.0 * self._choices)
        self.features = self.design(log.states[log.point[rows]])

    @cached_property
    def _slopes(self) -> Floats:
        fits = [
            logistic_slopes(self.features, own, self._weight, ridge=_RIDGE, steps=_STEPS) for own in self._choices.T
        ]
        return np.column_stack(fits)

    @cached_property
    def chances(self) -> Floats:
        """(points, actions)."""
        sample = self.problem.structure.sample
        if sample.rows < SETTINGS.min_feature_rows * len(sample.states):
            return self._fitted_chances()
        counts = sample.totals(np.arange(len(sample.states)), len(sample.states), sample.count)
        return np.asarray((counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))[sample.of_point])

    @cached_property
    def chance(self) -> Floats:
        """The chance that the log does as the policy does, at each point."""
        return np.einsum("pa,pa->p", self.chances, self.problem.first.logged_probabilities)

    def _fitted_chances(self) -> Floats:
        """Stack the regression with the regions of the log's support, where BIC favours that."""
        log = self.log
        support = self.problem.structure.support
        counts = support(log.states) + 0.5 / len(log.actions)
        chances = counts / counts.sum(axis=1, keepdims=True)
        if len(log.actions) == 1:
            return chances
        points = log.point[self.rows]
        scores = self.design.scores(log.states, self._slopes)
        for action, score, chosen in zip(self._actions, scores.T, self._choices.T, strict=True):
            both = np.column_stack([np.ones(len(score)), score, logit(chances[:, action])])
            stacked = both @ logistic_slopes(both[points], chosen, self._weight, ridge=_RIDGE, steps=_STEPS)
            plain, richer = (self._weight @ np.logaddexp(0, (1 - 2 * chosen) * own[points]) for own in (score, stacked))
            is_richer = 2 * (plain - richer) > len(support.places) * np.log(self._weight.sum())
            chances[:, action] = expit(stacked if is_richer else score)
        if len(log.actions) == 2:
            chances[:, 1 - self._actions[0]] = 1 - chances[:, self._actions[0]]
        return chances

    def smoothed(self, values: Floats, weights: Floats) -> Floats:
        """Regress an amount of each transition on the state, and return the fit at each point."""
        weighted = self.features.T * (weights[self.rows] / (weights[self.rows].mean() or 1))
        gram = weighted @ self.features + _RIDGE * np.eye(len(weighted))
        return self.design.scores(self.log.states, np.linalg.solve(gram, weighted @ values[self.rows]))

    def drivers(self) -> list[Driver]:
        """Return the columns that clearly move the choices, the strongest first.

        One Newton step from the full fit stands for the refit without each column.
        """
        x = self.features
        columns = self.design.columns
        found: dict[int, Driver] = {}
        for action, slopes in zip(self._actions, self._slopes.T, strict=True):
            chance = expit(x @ slopes)
            covariance = np.linalg.inv(
                (x.T * (self._weight * chance * (1 - chance))) @ x + _RIDGE * np.eye(len(slopes))
            )
            for column in np.unique(columns[1:]).tolist():
                own = np.flatnonzero(columns == column)
                pull = np.linalg.solve(covariance[np.ix_(own, own)], slopes[own])
                if normal_score(slopes[own] @ pull, len(own)) < SETTINGS.driver_score:
                    continue
                changes = np.abs(x @ (covariance[:, own] @ pull))
                odds = np.exp(np.quantile(changes, [0.5, 0.95], weights=self._weight, method="inverted_cdf"))
                if column not in found or odds[1] > found[column].strength:
                    name = self.log.schema.columns[column].name
                    found[column] = Driver(name, str(self.log.actions[action]), *odds.tolist())
        return sorted(found.values(), key=lambda driver: -driver.strength)
