"""The full fit, made again without each fold, and what the held-out rows then say of other policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.learning.last_backup import LastBackup
from bellfit.learning.scores import Occupancy, doubly_robust
from bellfit.learning.settings import SETTINGS
from bellfit.ope.structure import LogStructure
from bellfit.policies.cross_fitted import CrossFitted, draw_folds
from bellfit.policies.targets import Target


class Folds:
    def __init__(self, structure: LogStructure, backup: LastBackup, count: int, rng: np.random.Generator) -> None:
        self.structure = structure
        self.backup = backup
        self.rng = rng
        self.occupancy = Occupancy(structure)
        self.held = draw_folds(structure.log, rng)[:count]

    @cached_property
    def _is_held(self) -> Bools:
        return np.asarray(np.any(self.held, axis=0))[self.structure.log.point]

    @cached_property
    def fits(self) -> list[tuple[Floats, Ints]]:
        """Each fold's q and choices, at all points."""
        return [self.backup.without(held, self.rng) for held in self.held]

    @cached_property
    def _q(self) -> Floats:
        """From the fit that each point took no part in, where there is one."""
        q = self.backup.q.copy()
        for held, (own, _) in zip(self.held, self.fits, strict=True):
            q[held] = own[held]
        return q

    @cached_property
    def scores(self) -> Floats:
        return doubly_robust(self.structure, self._q, self.backup.targets)

    def _own(self, choices: list[Ints]) -> Ints:
        """Return each transition's choice by its own fold."""
        return np.asarray(np.einsum("fp,fp->p", self.held, choices)[self.structure.log.point])

    def _lost(self, values: Floats, actions: Ints, occupancy: Floats) -> Floats:
        """Return what each transition adds to the shortfall of these actions."""
        rows = np.arange(len(values))
        greedy = self._own([choices for _, choices in self.fits])
        return np.asarray(
            (values[rows, greedy] - values[rows, actions]) * occupancy * self._is_held / self._is_held.mean()
        )

    @cached_property
    def gain(self) -> float:
        """Of the full fit over the logged behaviour."""
        log = self.structure.log
        scores = self.scores
        if log.schema.amounts is None:  # Under the behaviour itself a row's weight is 1.
            scores = np.column_stack([scores, self.backup.targets])
        logged = log.action if log.schema.amounts else np.full(log.transitions, len(log.actions))
        return float(self._lost(scores, logged, self.occupancy.logged).sum())

    @cached_property
    def _calibration(self) -> float:
        """The share of the predicted differences between rows that is real.

        It is the slope of the best linear predictor (Chernozhukov et al., 2018), shrunk towards a prior.
        """
        log = self.structure.log
        q = self._q[log.point]
        counts = self.backup.policy.counts(self.backup.source.states[log.point])
        advantages = q - q.mean(axis=0)
        means = np.einsum("ra,ra->r", advantages, counts) / counts.sum(axis=1)
        predicted = (advantages[np.arange(len(q)), log.action] - means) * self._is_held
        residuals = self.backup.targets - q[np.arange(len(q)), log.action]
        terms = predicted * residuals / (predicted @ predicted or 1)
        mean, spread = SETTINGS.slope_prior
        return float(np.clip(np.average([1 + terms.sum(), mean], weights=[spread**2, terms @ terms]), 0, 1))

    def shortfall(self, choices: list[Ints], occupancy: Floats) -> float:
        """Return how much less than the full fit these choices earn.

        The doubly robust estimate is noisy, so it is weighed against what the calibrated fit predicts.
        """
        log = self.structure.log
        actions = self._own(choices)
        lost = sums(log.group[log.episode], self._lost(self.scores, actions, occupancy))
        q = self._q[log.point]
        predicted = float(self._lost(q, actions, occupancy).sum())
        on_average = float(self._lost(np.broadcast_to(q.mean(axis=0), q.shape), actions, occupancy).sum())
        calibrated = on_average + self._calibration * (predicted - on_average)
        variance = float(lost.var() * len(lost))
        prior_variance = (SETTINGS.prediction_error * predicted) ** 2
        share = prior_variance / (prior_variance + variance or 1)
        return float(share * lost.sum() + (1 - share) * calibrated)

    def of_full_fit(self) -> CrossFitted:
        return self.repeated([own for _, own in self.fits], lambda held: self.backup.without(held, self.rng)[1])

    def repeated(self, choices: list[Ints], anew: Callable[[Bools], Ints]) -> CrossFitted:
        """Unless the folds agree, draw them again, as often as the log's size allows."""
        log = self.structure.log
        is_settled = np.mean([own != choices[0] for own in choices]) <= SETTINGS.settled_share
        repeats = 1 if is_settled else min(SETTINGS.repeated_rows // log.transitions, SETTINGS.max_repeats)
        further = [held for _ in range(repeats - 1) for held in draw_folds(log, self.rng)]
        chosen = _Chosen([*choices, *map(anew, further)], len(log.actions))
        return CrossFitted(self.held + further, chosen, self.backup.policy.support)


@dataclass(frozen=True)
class _Chosen(Sequence[Target]):
    """Each fold's probabilities, made only when they are asked for."""

    choices: list[Ints]
    actions: int

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, fold: Any) -> Any:
        return Target(np.eye(self.actions)[self.choices[fold]])
