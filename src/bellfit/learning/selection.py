"""The learner that fits several candidates, and blends those that earn it."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.base.cluster import Workers
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress
from bellfit.learning.candidates import Candidates, finest_forest
from bellfit.learning.constraints import constrain_to_support
from bellfit.learning.fitted_q import Candidate, Fitting, FurtherParts
from bellfit.learning.last_backup import LastBackup, Member
from bellfit.learning.learner import Learned, Trial
from bellfit.learning.policy_search import best_in_rollouts, search_around
from bellfit.learning.screening import Screen
from bellfit.learning.settings import SETTINGS
from bellfit.learning.stacking import stack
from bellfit.logs.dataset import itself
from bellfit.logs.log import Log
from bellfit.logs.sampling import hold_out, subsample
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy

Fits = dict[Candidate, Policy]
Shares = dict[Candidate, float]


@dataclass(frozen=True)
class Stacked:
    candidates: Candidates

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        choice_rng, screen_rng, second_rng = rng.spawn(3)
        progress("finding the columns that matter", 0, 1)
        log = structure.log
        if log.horizon and structure.gamma == 1 and not log.terminated.any():
            # No record shows the last steps, so the fitted chain never ends, and only a discount bounds its values.
            structure = structure.changed(itself, gamma=1 - 1 / log.horizon)
        learned = _Selection(structure, self.candidates, choice_rng, progress).run()
        if not structure.bounds.open_ended or log.terminated.all():
            return learned

        # With no discount, waiting can look free. A policy that is slow to end is chosen again, with a slight one.
        screen = Screen(structure, log, screen_rng)
        logged_length = log.transitions / log.episodes
        if screen.length(learned.policy) <= SETTINGS.max_length_ratio * logged_length:
            return learned
        discounted = structure.changed(itself, gamma=1 - 0.5 / logged_length)
        other = _Selection(discounted, self.candidates, second_rng, progress).run()
        return other if screen.passed([other.policy, learned.policy])[0] else learned


class _Selection:
    def __init__(
        self, structure: LogStructure, candidates: Candidates, rng: np.random.Generator, progress: Progress
    ) -> None:
        candidates_rng, self._split_rng, self._fit_rng, self._screen_rng, self._final_rng = rng.spawn(5)
        self._structure = structure
        self._progress = progress
        self._tried = candidates(structure, candidates_rng)
        self._diverged: set[Candidate] = set()
        self._bvft: Shares = {}
        self._may_get_stuck = True

    def run(self) -> Learned:
        structure = self._structure
        has_rollouts = len(self._tried) > 1 and structure.model is not None
        weights = (not has_rollouts and self._validation_weights()) or dict.fromkeys(self._tried, 1.0)
        fitting = Fitting(structure.sample, structure.gamma, structure.bounds)
        fits = self._fitted(fitting, list(weights), "fitting") or self._fitted(fitting, self._tried, "fitting")
        if not fits:
            raise ConvergenceError("Every fit of this method diverged on this log. Try the method 'forest'.")
        policy, shares = self._by_rollouts(fits) if has_rollouts else self._by_weights(fits, weights)
        members = [Member(one, fits[one].function, share) for one, share in shares.items()]
        trials = [
            Trial(one.method, one.description, shares.get(one, 0.0), self._bvft.get(one), one in self._diverged)
            for one in self._tried
        ]
        return Learned(policy, trials, LastBackup(policy, members, structure.log, structure.gamma))

    def _fitted(self, fitting: Fitting, chosen: list[Candidate], stage: str) -> Fits:
        fits = fit_each(fitting, chosen, self._structure.data.workers, self._fit_rng, stage, self._progress)
        self._diverged = (self._diverged | set(chosen)) - set(fits)
        return fits

    def _validation_weights(self) -> Shares:
        """Fit on most of the log, and weigh on the rest. Return nothing where the log is too small for that."""
        structure = self._structure
        log = structure.log
        if len(self._tried) < 2 or log.groups < SETTINGS.min_validation_groups:
            return {}
        held = hold_out(log, SETTINGS.validation_share, self._split_rng)
        train = subsample(log.select(~held), SETTINGS.max_trial_rows, self._split_rng)
        validation = log.select(held)
        if not (train.transitions and validation.transitions):
            return {}
        if not (fits := self._sound_fits(train)):
            return {}
        shares, scores = stack(fits, validation, structure.gamma)
        self._bvft = dict(zip(fits, scores.tolist(), strict=True))
        return {candidate: share for candidate, share in zip(fits, shares.tolist(), strict=True) if share}

    def _sound_fits(self, train: Log) -> Fits:
        fitting = Fitting.of(train, self._structure.gamma)
        screen = Screen(self._structure, train, self._screen_rng)
        fits = self._fitted(fitting, self._tried, "trying")
        sound = _passing(screen, fits)
        self._may_get_stuck = len(sound) < len(fits)
        if len(sound) < len(fits) and all(candidate.method == "forest" for candidate in sound):
            self._tried.append(finest_forest(self._structure))
            sound = _passing(screen, sound | self._fitted(fitting, self._tried[-1:], "trying"))
        return sound

    def _by_rollouts(self, fits: Fits) -> tuple[Policy, Shares]:
        self._progress("playing the candidates", 0, 1)
        choice_rng, search_rng = self._final_rng.spawn(2)
        best, stays_inside = best_in_rollouts(self._structure, list(fits.values()), choice_rng)
        candidate, policy = list(fits.items())[best]
        if stays_inside and any(one.method != "forest" for one in self._tried):
            policy = search_around(self._structure, policy, search_rng, self._progress)
        return policy, {candidate: 1.0}

    def _by_weights(self, fits: Fits, weights: Shares) -> tuple[Policy, Shares]:
        structure = self._structure
        self._progress("checking the policy", 0, 1)
        screen_rng, refit_rng = self._final_rng.spawn(2)
        if self._may_get_stuck:  # Then a fit that was sound on part of the log need not be on all of it.
            fits = _passing(Screen(structure, structure.log, screen_rng), fits)
        total = sum(weights.get(candidate, 1.0) for candidate in fits)
        shares = {candidate: weights.get(candidate, 1.0) / total for candidate in fits}
        further = FurtherParts(structure.data, structure.sample, structure.gamma, self._progress)
        fits = {candidate: further.refit(candidate, policy, refit_rng) for candidate, policy in fits.items()}
        return constrain_to_support(structure, blended(fits, shares)), shares


def fit_each(
    fitting: Fitting,
    chosen: list[Candidate],
    workers: Workers,
    rng: np.random.Generator,
    stage: str,
    progress: Progress,
) -> Fits:
    """Return the fits that do not diverge."""
    fits = {}
    policies = workers.map(fitting.fit, chosen, rng.spawn(len(chosen)))
    for done, candidate in enumerate(chosen):
        progress(stage, done, len(chosen))
        if (policy := next(policies)) is not None:
            fits[candidate] = policy
    return fits


def _passing(screen: Screen, fits: Fits) -> Fits:
    return dict(compress(fits.items(), screen.passed(list(fits.values()))))


def blended(fits: Fits, shares: Shares) -> Policy:
    """Where a table adds much, neighbouring states say little about each other, so keep to its own support."""
    policies = list(fits.values())
    if len(policies) == 1:
        return policies[0]
    table_leads = sum(shares[candidate] for candidate in fits if candidate.is_table) > SETTINGS.table_weight
    guide = next(policy for candidate, policy in fits.items() if candidate.is_table == table_leads)
    weights = np.array([shares[candidate] for candidate in fits])
    function = BlendFunction(tuple(policy.function for policy in policies), weights / weights.sum())
    return Policy(guide.schema, function, guide.support, guide.min_rows)
