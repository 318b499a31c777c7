"""The estimator for nearly deterministic dynamics: the mean return of the policy in a model of them.

There the policy's path is narrow and its value function rough, so a fit has a bias that its own residuals do not show.
The dynamics are smooth, though. A rough fit serves as a control variate, and stands for what a rollout cannot reach.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError
from bellfit.ope.estimate import Estimate
from bellfit.ope.lstd.estimator import GrownFit
from bellfit.ope.problem import Problem
from bellfit.ope.rollout.dynamics import nearest_points
from bellfit.ope.rollout.model import Model, Paths
from bellfit.ope.settings import SETTINGS


def has_model(problem: Problem) -> bool:
    return problem.policy is not None and problem.structure.model is not None


class Rollout:
    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        model = problem.structure.model
        if model is None or problem.policy is None:
            raise InputError(
                "A rollout needs episodes whose next states, rewards and ends follow almost exactly from a few number "
                "columns and the action. Choose another estimator."
            )
        fit_rng, start_rng, play_rng = rng.spawn(3)
        fit = GrownFit.of(problem, fit_rng)
        fitted = fit.estimate()
        bounds = problem.structure.bounds
        q = fit.q().clip(min(bounds.low, 0), max(bounds.high, 0))
        log = model.log
        visits = (
            float(problem.data.fetch(fitted.nuisances[0]).weights.sum()) * problem.data.transitions / log.transitions
        )
        starts = np.resize(start_rng.permutation(log.starts), _rollouts(problem, visits) // 2)
        paths = model.paths(_chooser(problem, model), q, problem.gamma, np.repeat(starts, 2), play_rng)

        by_half = _controlled_returns(paths).reshape(-1, 2)
        value = float(by_half.mean())
        spread = float(by_half.mean(axis=1).var(ddof=1))
        v = np.einsum("pa,pa->p", problem.first.probabilities, q)
        drift = SETTINGS.drift_share * model.step_error * float(np.ptp(np.quantile(v, [0.02, 0.98])))
        distance = abs(value - float(v[log.starts].mean()))
        exit_chance = float(paths.exit_chance.mean())
        return Estimate(
            estimator="rollout",
            fitted=fitted,
            value=value,
            influence=np.zeros(problem.data.summary.groups),
            variance_terms={
                "starts": spread / log.episodes,
                "monte carlo": spread / len(starts),
                "rare event": (bounds.span / len(starts)) ** 2,  # One more rollout might have ended at once.
                "halves": float(np.subtract(*by_half.mean(axis=0)) ** 2 / 4),
            },
            effective_episodes=min(log.groups, len(starts)),
            bias_terms={"model": max(SETTINGS.fit_share * distance, drift)},
            gaps=replace(
                fitted.gaps, chance=exit_chance, assumed=float(paths.assumed.mean()), share=0.0, exit_chance=exit_chance
            ),
        )


def _rollouts(problem: Problem, visits: float) -> int:
    """Share out the budget of steps, given the policy's discounted length."""
    ending_share = max(0.2, 1 - (1 - problem.gamma) * visits)
    length = np.clip(visits / ending_share, 1, problem.structure.log.horizon or np.inf)
    return int(np.clip(SETTINGS.rollout_steps / length, *SETTINGS.rollout_episodes))


def _chooser(problem: Problem, model: Model) -> Callable[[Floats, Ints, Ints], Floats]:
    policy = problem.policy
    assert policy is not None
    if policy.generalises:
        return lambda states, like, episodes: policy.probabilities_elsewhere(model.log, states, like)
    nearest = nearest_points(model.log, model.halves[0].standardiser)
    return lambda states, like, episodes: problem.first.logged_probabilities[nearest(states)]


def _controlled_returns(paths: Paths) -> Floats:
    control = paths.control_variate
    if control.var() <= 1e-18 * paths.returns.var():
        return paths.returns
    return np.asarray(paths.returns - control * np.cov(paths.returns, control)[0, 1] / control.var(ddof=1))
