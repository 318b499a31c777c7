"""Small-cell suppression: a fitted value that rests on one person's row tells that person's action and outcome."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.base.arrays import Bools
from bellfit.base.progress import Progress
from bellfit.learning.learner import Learned, Learner
from bellfit.learning.settings import SETTINGS
from bellfit.logs.log import Log
from bellfit.ope.structure import LogStructure


@dataclass(frozen=True)
class WithoutRareStates:
    """Where a table is to act in one step, fit again without the rows that are nearly alone in their state.

    A tree keeps all rows, since its file holds only a coarse copy of the fit. So does a log of several steps, whose
    rare states link the others.
    """

    inner: Learner
    full_fit: Learner

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        learned = self.inner.fit(structure, rng, progress)
        log = structure.log
        holds_table = any(trial.method == "table" and trial.weight for trial in learned.trials)
        if not holds_table or not log.terminated.all() or log.transitions < SETTINGS.tiny_rows:
            return learned
        if not 0 < _is_rare(log).mean() <= SETTINGS.max_rare_share:
            return learned
        return self.full_fit.fit(structure.changed(_without_rare), rng, progress)


def _is_rare(log: Log) -> Bools:
    state = np.unique(row_keys(log.observed.states[log.point]), return_inverse=True)[1]
    return np.asarray(np.bincount(state, log.count)[state] < SETTINGS.min_state_rows)


def _without_rare(log: Log) -> Log:
    return log.with_transitions(~_is_rare(log))
