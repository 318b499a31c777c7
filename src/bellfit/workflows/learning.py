"""The main job: from a log to a policy, an interval for its value, and a verdict."""

from dataclasses import replace
from typing import Any

import numpy as np

from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.base.tables import read_table
from bellfit.batch.attainable import discount
from bellfit.diagnostics.appraisal import Appraisal, appraise
from bellfit.logs.log import Log
from bellfit.logs.read import read_log
from bellfit.policies.policy import Policy
from bellfit.policies.targets import TargetAction, TargetProbs
from bellfit.workflows.holdout import chose_the_policy, hold_out
from bellfit.workflows.result import Result
from bellfit.workflows.selection import choose_policy

_LEAST_GROUPS = 14  # Fewer would leave too few held-out ones to measure noise with.
_SMALL_SHARE, _LARGE_SHARE, _AMPLE_HELD_OUT = 0.2, 0.3, 1500


def as_log(log: Any) -> Log:
    """Take a Log, or anything that `read_log` reads with its defaults."""
    return log if isinstance(log, Log) else read_log(log)


@repeatable()
def learn(
    log: Any, *, gamma: float | None = None, method: str = "auto", seed: int = 0, progress: Progress = silent
) -> Result:
    """Choose a policy on most of the episodes, and score it on the rest.

    `method` is auto, table, linear or forest. `gamma` is 0.99 by default, and 1 for a log with a horizon.
    """
    log = as_log(log)
    gamma = discount(log, gamma)
    check_count("seed", seed, least=0)
    split_rng, fit_rng, score_rng = np.random.default_rng(seed).spawn(3)
    groups = int(log.group.max()) + 1
    held = hold_out(log, np.clip(_AMPLE_HELD_OUT / groups, _SMALL_SHARE, _LARGE_SHARE), split_rng)
    if groups < _LEAST_GROUPS or held[log.episode].all() or not held[log.episode].any():
        held[:] = False
    policy, trials = choose_policy(log.select(~held), gamma, method, fit_rng, progress)
    policy = replace(policy, chosen_on=np.sort(log.fingerprints[~held]), held_out=np.sort(log.fingerprints[held]))
    scored = log.select(held) if held.any() else None
    if scored is not None:
        appraisal = appraise(scored, policy, gamma, score_rng, progress)
    else:
        unit = "episode" if groups == log.episodes else "group"
        reason = (
            f"The log has {groups} {unit}{'s' * (groups > 1)}, too few to hold some out. All of it chose the policy, "
            f"so none is left to score it. That takes at least {_LEAST_GROUPS}."
        )
        appraisal = Appraisal("unsupported", [reason])
    weights = {one.method: sum(trial.weight for trial in trials if trial.method == one.method) for one in trials}
    return Result(policy, True, gamma, seed, max(weights, key=weights.__getitem__), log, scored, appraisal, trials)


@repeatable()
def evaluate(
    log: Any,
    policy: Any = None,
    *,
    target_action: str | None = None,
    target_probs: str | None = None,
    gamma: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """Score a policy on the episodes that took no part in choosing it.

    Give one of: `policy`, a bellfit policy or a function from a Polars frame of states to labels (or to a dict from
    labels to probabilities); `target_action`, a column of labels; `target_probs`, the prefix of one column an action.
    """
    if sum(form is not None for form in (policy, target_action, target_probs)) != 1:
        raise InputError("Name the policy in exactly one way: a policy, a target action column, or a target prefix.")
    if policy is None:
        policy = TargetProbs(target_probs or "") if target_action is None else TargetAction(target_action)
    log = (
        as_log(log)
        if isinstance(log, Log) or not isinstance(policy, TargetAction | TargetProbs)
        else _with_targets(log, policy)
    )
    gamma = discount(log, gamma)
    check_count("seed", seed, least=0)
    scored = log
    if isinstance(policy, Policy) and (used := chose_the_policy(log, policy)).any():
        note = f"{used.sum():,} of the {log.episodes:,} episodes took part in choosing this policy, and are left out."
        log = replace(log, notes=(*log.notes, note))
        if used[log.episode].all():
            reason = (
                "Every episode of this log took part in choosing the policy, so none can score it. Use another log."
            )
            return Result(policy, False, gamma, seed, None, log, None, Appraisal("unsupported", [reason]))
        scored = log.select(~used)
    # The same stream as in `learn`, so that scoring a saved policy on its own log repeats the numbers.
    appraisal = appraise(scored, policy, gamma, np.random.default_rng(seed).spawn(3)[2], progress)
    return Result(policy, False, gamma, seed, appraisal.estimator, log, scored, appraisal)


def _with_targets(source: Any, target: TargetAction | TargetProbs) -> Log:
    """Read a log with the target's columns kept out of the state."""
    table = read_table(source, header=("action", "reward"))
    if isinstance(target, TargetAction):
        return read_log(table, ignore=[table.require(target.column)])
    return read_log(table, ignore=list(table.prefixed(target.prefix).values()))
