"""Choosing among the estimators, and letting one check another."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import sums
from bellfit.base.errors import InputError
from bellfit.base.statistics import within_level_score
from bellfit.ope.estimate import Estimate, Estimator
from bellfit.ope.importance import DoublyRobust, despite_overfitting, has_weights
from bellfit.ope.lstd.estimator import GrownLSTD
from bellfit.ope.memorising import checked_for_memorising
from bellfit.ope.problem import Problem
from bellfit.ope.rollout.estimator import Rollout, has_model
from bellfit.ope.settings import SETTINGS
from bellfit.ope.table import Tabular


class Regression:
    """The table where it has rows for what the policy does, and otherwise the grown basis."""

    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        structure = problem.structure
        if structure.index is None:
            return GrownLSTD().estimate(problem, rng)
        table = Tabular().estimate(problem, rng)
        if _past_matters(problem, table):
            return GrownLSTD().estimate(problem, rng)
        has_few_states = structure.sample.has_no_neighbours or len(structure.sample.states) <= SETTINGS.few_states
        if has_few_states or table.gaps.share <= SETTINGS.max_stray_share:
            return table
        grown = GrownLSTD().estimate(problem, rng)
        misfit = within_level_score(problem.first.sample.of_row, problem.data.fetch(grown.nuisances[0]).residuals)
        is_confounded = any(one.is_severe for one in grown.confounders)
        return table if is_confounded or misfit > SETTINGS.misfit_score else grown


def _past_matters(problem: Problem, table: Estimate) -> bool:
    """Whether a summary of the past predicts the table's residuals, for all actions or for one."""
    log = problem.first.log
    cell = problem.first.sample.of_row
    residuals = problem.data.fetch(table.nuisances[0]).residuals
    if np.abs(residuals).max() <= 1e-7 * abs(table.value):
        return False
    for summary in problem.structure.history.at_points(problem.first.source)[log.point].T:
        centred = summary - (sums(cell, summary) / np.bincount(cell))[cell]
        parts = residuals * centred * (np.abs(centred) > 1e-9 * np.abs(summary))
        totals = np.append(sums(log.action, parts), parts.sum())
        squares = np.append(sums(log.action, parts**2), parts @ parts)
        if (totals**2 > SETTINGS.history_score**2 * squares).any():
            return True
    return False


class Importance:
    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        return DoublyRobust(Regression().estimate(problem, rng)).estimate(problem, rng)


class Automatic:
    """Importance weights where they are known and cost little, since they assume the least. Otherwise they check."""

    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        if has_model(problem):
            return Rollout().estimate(problem, rng)
        return checked_for_memorising(problem, self._fitted_or_weighted(problem, rng), rng)

    def _fitted_or_weighted(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        fitted = Regression().estimate(problem, rng)
        if not has_weights(problem):
            return fitted
        weighted = DoublyRobust(fitted).estimate(problem, rng)
        # Uneven weights hide their own variance, so it counts only where they spread about as widely as the fit's.
        is_even = weighted.effective_units >= fitted.effective_units / 2
        if not (weighted.stable and (is_even or weighted.effective_units >= SETTINGS.min_weighted_episodes)):
            return fitted
        is_whole = "truncation" not in weighted.variance_terms
        is_short = is_whole and problem.data.summary.longest_episode <= SETTINGS.few_stages
        is_precise = is_even and weighted.variance <= SETTINGS.max_error_ratio**2 * (fitted.variance + fitted.bias**2)
        if is_short:
            return despite_overfitting(problem, fitted, weighted, rng)
        if is_precise or not fitted.stable:
            return weighted
        distance = abs(weighted.value - fitted.value)
        error = np.sqrt(weighted.variance_of_difference(fitted) + weighted.variance_terms["rare event"])
        if distance <= SETTINGS.disagreement_score * error:
            return fitted
        return fitted.with_bias(disagreement=distance + 2 * float(np.sqrt(weighted.variance)))


@dataclass(frozen=True)
class Choice:
    """The estimators for a policy and for the logged behaviour."""

    target: Estimator
    behaviour: Estimator


ESTIMATORS = {
    "auto": Choice(Automatic(), Automatic()),
    "table": Choice(Tabular(), Tabular()),
    "lstd": Choice(GrownLSTD(), GrownLSTD()),
    "rollout": Choice(Rollout(), Automatic()),
    "importance": Choice(Importance(), Importance()),
}


def estimators_named(name: str) -> Choice:
    if not isinstance(name, str) or name not in ESTIMATORS:
        raise InputError(f"estimator is {name!r}. Choose one of {', '.join(ESTIMATORS)}.")
    return ESTIMATORS[name]
