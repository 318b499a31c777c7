"""From the episodes that may choose a policy to one policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.cluster import Workers
from bellfit.base.errors import ConvergenceError
from bellfit.base.progress import Progress
from bellfit.batch.bounds import value_bounds
from bellfit.diagnostics.valuation import Valuer
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy
from bellfit.workflows.candidates import Candidate, Fitted, Fitting, candidates, finest_forest
from bellfit.workflows.fencing import fenced
from bellfit.workflows.holdout import hold_out
from bellfit.workflows.rehearsal import best_in_replay, tilted
from bellfit.workflows.screening import Screen
from bellfit.workflows.stacking import stack

_VALIDATION_SHARE = 0.25
_MIN_GROUPS = 8
_TELLING_WEIGHT = 0.2
_DAWDLING = 1.5  # times the length of a logged episode

Refit = Callable[[list[Fitted], np.random.Generator], list[Fitted]]
Shares = dict[Candidate, float]


@dataclass(frozen=True)
class Trial:
    """How one candidate fared."""

    method: str
    description: str
    weight: float  # its share in the returned policy's values
    bvft: float | None = None  # its tournament score on held-out rows; lower is better
    diverged: bool = False


def choose_policy(
    log: Log,
    gamma: float,
    method: str,
    rng: np.random.Generator,
    progress: Progress,
    workers: Workers,
    refit: Refit | None = None,
) -> tuple[Policy, list[Trial]]:
    """`refit` carries the chosen fits to more rows than this log's."""
    progress("finding the columns that matter", 0, 1)
    valuer = Valuer(log, gamma, rng)
    policy, trials = _Choice(valuer, method, rng, progress, workers).made(refit)
    if valuer.bounds.open_ended and not log.terminated.all():
        # With no discount, waiting can look free. A policy that dawdles is chosen again, with a little impatience.
        screen, logged = Screen(valuer, log, rng), log.transitions / log.episodes
        if screen.length(policy) > _DAWDLING * logged:
            hurried = Valuer(log, 1 - 0.5 / logged, rng)
            other, other_trials = _Choice(hurried, method, rng, progress, workers).made(None)
            if screen.passed([other, policy])[0]:
                return other, other_trials
    return policy, trials


class _Choice:
    def __init__(
        self, valuer: Valuer, method: str, rng: np.random.Generator, progress: Progress, workers: Workers
    ) -> None:
        self._valuer, self._method, self._rng, self._progress, self._workers = valuer, method, rng, progress, workers
        self._tried = candidates(valuer, method, rng)
        self._diverged: set[Candidate] = set()
        self._bvft: dict[Candidate, float] = {}

    def made(self, refit: Refit | None) -> tuple[Policy, list[Trial]]:
        valuer, rehearsing = self._valuer, len(self._tried) > 1 and self._valuer.replay is not None
        weights = (not rehearsing and self._weights()) or dict.fromkeys(self._tried, 1.0)
        fits = self._fitted(valuer.log, list(weights), "fitting") or self._fitted(valuer.log, self._tried, "fitting")
        if not fits:
            raise ConvergenceError(
                f"Every fit of the method {self._method!r} diverged on this log. Try the method 'forest'."
            )
        policy, shares = self._rehearsed(fits) if rehearsing else self._blend(fits, weights, refit)
        return policy, [
            Trial(one.method, one.description, shares.get(one, 0.0), self._bvft.get(one), one in self._diverged)
            for one in self._tried
        ]

    def _fitted(self, log: Log, chosen: list[Candidate], stage: str) -> list[Fitted]:
        gamma = self._valuer.gamma
        fitting, fits = Fitting(Sample.of(log), gamma, value_bounds(log, gamma)), []
        outcomes = self._workers.map(fitting.fit, chosen, self._rng.spawn(len(chosen)))
        for done, candidate in enumerate(chosen):
            self._progress(stage, done, len(chosen))
            if (fit := next(outcomes)) is None:
                self._diverged.add(candidate)
            else:
                self._diverged.discard(candidate)
                fits.append(replace(fit, candidate=candidate))  # A worker sends back a copy.
        return fits

    def _weights(self) -> Shares:
        """Fit on most of the log, and weigh on the rest. Return nothing where the log is too small for that."""
        log = self._valuer.log
        if len(self._tried) < 2 or log.group.max() + 1 < _MIN_GROUPS:
            return {}
        held = hold_out(log, _VALIDATION_SHARE, self._rng)
        trial_log, validation = log.select(~held), log.select(held)
        if not (trial_log.transitions and validation.transitions):
            return {}
        if not (fits := self._fitted(trial_log, self._tried, "trying")):
            return {}
        screen = Screen(self._valuer, trial_log, self._rng)
        sound = list(compress(fits, screen.passed(list(map(_alone, fits)))))
        if len(sound) < len(fits) and all(fit.candidate.method == "forest" for fit in sound):
            self._tried.append(finest_forest(self._valuer))
            sound += self._fitted(trial_log, self._tried[-1:], "trying")
            sound = list(compress(sound, screen.passed(list(map(_alone, sound)))))
        shares, scores = stack(sound, validation, self._valuer.gamma)
        self._bvft = {fit.candidate: float(score) for fit, score in zip(sound, scores, strict=True)}
        return {fit.candidate: float(share) for fit, share in zip(sound, shares, strict=True) if share}

    def _rehearsed(self, fits: list[Fitted]) -> tuple[Policy, Shares]:
        self._progress("rehearsing", 0, 1)
        best, vouched = best_in_replay(self._valuer, list(map(_alone, fits)), self._rng)
        policy = _alone(fits[best])
        if vouched and self._method != "forest":
            policy = tilted(self._valuer, policy, self._rng, self._progress)
        return policy, {fits[best].candidate: 1.0}

    def _blend(self, fits: list[Fitted], weights: Shares, refit: Refit | None) -> tuple[Policy, Shares]:
        self._progress("checking the policy", 0, 1)
        # A fit that was sound on part of the log need not be on all of it.
        fits = list(compress(fits, Screen(self._valuer, self._valuer.log, self._rng).passed(list(map(_alone, fits)))))
        shares = np.array([weights.get(fit.candidate, 1.0) for fit in fits])
        shares /= shares.sum()
        policy = _blended(fits if refit is None else refit(fits, self._rng), shares)
        final = {fit.candidate: float(share) for fit, share in zip(fits, shares, strict=True)}
        return fenced(self._valuer, policy, self._rng), final


def _alone(fit: Fitted) -> Policy:
    return _blended([fit], np.ones(1))


def _blended(fits: list[Fitted], shares: Floats) -> Policy:
    """Where a table adds much, neighbouring states say little about each other, so keep to its own support."""
    is_table = [fit.candidate.method == "table" for fit in fits]
    table_leads = shares @ is_table > _TELLING_WEIGHT
    guide = next(fit for fit, table in zip(fits, is_table, strict=True) if table == table_leads)
    function = fits[0].function if len(fits) == 1 else BlendFunction(tuple(fit.function for fit in fits), shares)
    return Policy(guide.schema, function, guide.support, guide.candidate.min_rows)
