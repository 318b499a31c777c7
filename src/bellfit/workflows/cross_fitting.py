"""Scoring a user's own way of training, so that no episode scores a model that was trained on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools
from bellfit.base.errors import InputError
from bellfit.base.progress import Progress
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.rows import rows_of
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.verdict import Concern
from bellfit.policies.cross_fitted import FOLDS, CrossFitted, draw_folds
from bellfit.policies.targets import Target, as_target
from bellfit.workflows.analysis import Analysis

Train = Callable[[pl.DataFrame], Any]


@dataclass(frozen=True, eq=False)
class Fitted:
    policy: Any  # trained on all the episodes, or on the first part of a large log
    evaluation: Evaluation


def cross_fit(read: Dataset, data: Dataset, train: Train, analysis: Analysis, progress: Progress) -> Fitted:
    """`data` is `read`, prepared. A log in many parts trains on the first, and the others score that very policy."""
    if not callable(train):
        raise InputError(f"fit is {train!r:.80}. Give a function from a frame of training rows to a policy.")
    log = read.first
    progress("training", 0, 1 + FOLDS * (len(data.parts) == 1))
    policy = _trained(train, log, np.ones(len(log.states), bool))
    if len(data.parts) > 1:
        return Fitted(policy, analysis.score(replace(data, parts=data.parts[1:]), [as_target(policy)], progress)[0])
    if len(np.unique(log.group[log.episode])) < FOLDS:
        return Fitted(policy, Evaluation([Concern.TOO_FEW_TO_SPLIT]))

    # The folds name the points of the whole log, so a learned baseline cannot have its own episodes left out.
    found = analysis.baseline and analysis.baseline.training_episodes(data)
    if found and any(map(np.any, found.episodes)):
        raise InputError("The baseline was learned from episodes of this log. With fit=, give a log without them.")
    folds = [held for held in draw_folds(data.first, analysis.stream("folds")) if held.any()]
    targets: list[Target] = []
    for done, held in enumerate(folds, 1):
        progress("training", done, 1 + FOLDS)
        target = as_target(_trained(train, log, ~held))
        targets.append(target.probabilities_at(log))
        data = target.with_what_it_reads(data)
    return Fitted(policy, analysis.score(data, [CrossFitted(folds, targets)], progress)[0])


def _trained(train: Train, log: Log, points: Bools) -> Any:
    policy = train(rows_of(log, points))
    if policy is None:
        raise InputError("The function given as fit= returned None. Return the policy that it trained.")
    return policy
