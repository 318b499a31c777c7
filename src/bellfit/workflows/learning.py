"""The main job: from a log to a policy, an interval for its value, and a verdict."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellfit.base.checks import check_count
from bellfit.base.cluster import Workers, connected
from bellfit.base.errors import InputError
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.batch.bounds import discount
from bellfit.batch.censoring import evened
from bellfit.diagnostics.appraisal import Appraisal, appraise
from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts
from bellfit.logs.read import read_log
from bellfit.logs.time_limit import centred, with_clock
from bellfit.policies.policy import Policy
from bellfit.policies.targets import TargetAction, TargetProbs
from bellfit.tables.chunks import first_rows, open_table
from bellfit.workflows.holdout import chose_the_policy, hold_out
from bellfit.workflows.large import clocked_parts, evened_parts, hold_out_parts, on_all_rows, without_choosers
from bellfit.workflows.result import Result
from bellfit.workflows.selection import Trial, choose_policy

_MIN_GROUPS = 14  # Fewer would leave too few held-out ones to measure noise with.
_SMALL_SHARE, _LARGE_SHARE, _AMPLE_HELD_OUT = 0.2, 0.3, 1500
_NONE_LEFT = "Every episode of this log took part in choosing the policy, so none can score it. Use another log."


def as_log(log: Any) -> Log:
    """Take a Log, or anything that `read_log` reads with its defaults."""
    return log if isinstance(log, Log) else read_log(log)


@repeatable()
def learn(
    log: Any,
    *,
    gamma: float | None = None,
    method: str = "auto",
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Choose a policy on most of the episodes, and score it on the rest.

    `method` is auto, table, linear, forest or network. `gamma` is 0.99 by default, and 1 for a log with a horizon.
    `cluster` is a Dask client, a scheduler's address or "local", and does not change the result.
    """
    log = as_log(log)
    check_count("seed", seed, minimum=0)
    with connected(cluster) as workers:
        if isinstance(log, LargeLog):
            return _learn_in_parts(log, log.parts(workers, progress), gamma, method, seed, progress)
        return _learn(log, discount(log, gamma), method, seed, workers, progress)


def _learn(log: Log, gamma: float, method: str, seed: int, workers: Workers, progress: Progress) -> Result:
    split_rng, fit_rng, score_rng = np.random.default_rng(seed).spawn(3)
    groups = int(log.group.max()) + 1
    held = hold_out(log, np.clip(_AMPLE_HELD_OUT / groups, _SMALL_SHARE, _LARGE_SHARE), split_rng)
    if groups < _MIN_GROUPS or held[log.episode].all() or not held[log.episode].any():
        held[:] = False
    policy, trials = choose_policy(evened(centred(log.select(~held))), gamma, method, fit_rng, progress, workers)
    policy = replace(
        policy, train_episodes=np.sort(log.fingerprints[~held]), test_episodes=np.sort(log.fingerprints[held])
    )
    scored = _for_scoring(log.select(held)) if held.any() else None
    if scored is not None:
        appraisal = appraise(scored, policy, gamma, score_rng, progress)
    else:
        unit = "episode" if groups == log.episodes else "group"
        reason = (
            f"The log has {groups} {unit}{'s' * (groups > 1)}, too few to hold some out. All of it chose the policy, "
            f"so none is left to score it. That takes at least {_MIN_GROUPS}."
        )
        appraisal = Appraisal("unsupported", [reason])
    return Result(policy, True, gamma, seed, _leading(trials), log, scored, appraisal, trials)


def _for_scoring(log: Log) -> Log:
    return evened(with_clock(log, log.time_limit))


def _leading(trials: list[Trial]) -> str:
    weights = {one.method: sum(trial.weight for trial in trials if trial.method == one.method) for one in trials}
    return max(weights, key=weights.__getitem__)


def _learn_in_parts(
    log: LargeLog, parts: Parts, gamma: float | None, method: str, seed: int, progress: Progress
) -> Result:
    gamma = discount(parts.extremes, gamma)
    if len(parts.parts) == 1:  # A few very long episodes or groups cannot be dealt into parts.
        return _learn(replace(parts.pilot, notes=parts.extremes.notes), gamma, method, seed, parts.workers, progress)
    split_rng, fit_rng, _ = np.random.default_rng(seed).spawn(3)
    choosing, scoring = hold_out_parts(parts, _SMALL_SHARE, split_rng)
    choosing = evened_parts(choosing)
    refit = partial(on_all_rows, choosing, gamma, progress)
    policy, trials = choose_policy(choosing.pilot, gamma, method, fit_rng, progress, parts.workers, refit)
    policy = replace(policy, train_episodes=np.sort(choosing.fingerprints), test_episodes=np.sort(scoring.fingerprints))
    result = _scored_in_parts(log.described(parts), scoring, policy, gamma, seed, progress)
    return replace(result, learned=True, method=_leading(trials), trials=trials)


def _scored_in_parts(log: Log, parts: Parts, policy: Any, gamma: float, seed: int, progress: Progress) -> Result:
    parts = evened_parts(clocked_parts(parts))
    appraisal = appraise(parts.pilot, policy, gamma, np.random.default_rng(seed).spawn(3)[2], progress, parts)
    beyond = 0 if appraisal.estimator == "replay" else parts.episodes - parts.pilot.episodes
    return Result(policy, False, gamma, seed, appraisal.estimator, log, parts.pilot, appraisal, more_scored=beyond)


@repeatable()
def evaluate(
    log: Any,
    policy: Any = None,
    *,
    target_action: str | None = None,
    target_probs: str | None = None,
    gamma: float | None = None,
    seed: int = 0,
    cluster: Any = None,
    progress: Progress = silent,
) -> Result:
    """Score a policy on the episodes that took no part in choosing it.

    Give one of: `policy`, a bellfit policy or a function from a Polars frame of states to labels (or to a dict from
    labels to probabilities); `target_action`, a column of labels; `target_probs`, the prefix of one column an action.
    `cluster` is as for `learn`.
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
    check_count("seed", seed, minimum=0)
    with connected(cluster) as workers:
        if isinstance(log, LargeLog):
            return _evaluate_in_parts(log, log.parts(workers, progress), policy, gamma, seed, progress)
    gamma = discount(log, gamma)
    scored = log
    if isinstance(policy, Policy) and (used := chose_the_policy(log, policy)).any():
        log = replace(log, notes=(*log.notes, _left_out(used.sum(), log.episodes)))
        if used[log.episode].all():
            return Result(policy, False, gamma, seed, None, log, None, Appraisal("unsupported", [_NONE_LEFT]))
        scored = log.select(~used)
    scored = _for_scoring(scored)
    # The same stream as in `learn`, so that scoring a saved policy on its own log repeats the numbers.
    appraisal = appraise(scored, policy, gamma, np.random.default_rng(seed).spawn(3)[2], progress)
    return Result(policy, False, gamma, seed, appraisal.estimator, log, scored, appraisal)


def _evaluate_in_parts(
    log: LargeLog, parts: Parts, policy: Any, gamma: float | None, seed: int, progress: Progress
) -> Result:
    gamma = discount(parts.extremes, gamma)
    scoring = without_choosers(parts, policy) if isinstance(policy, Policy) else parts
    used = parts.episodes - scoring.episodes
    log = log.described(parts, *([_left_out(used, parts.episodes)] if used else []))
    if not scoring.transitions:
        return Result(policy, False, gamma, seed, None, log, None, Appraisal("unsupported", [_NONE_LEFT]))
    return _scored_in_parts(log, scoring, policy, gamma, seed, progress)


def _left_out(used: int, episodes: int) -> str:
    return f"{used:,} of the {episodes:,} episodes took part in choosing this policy, and are left out."


def _with_targets(source: Any, target: TargetAction | TargetProbs) -> Log:
    """Read a log with the target's columns kept out of the state."""
    table = first_rows(source := open_table(source, ("action", "reward")))
    if isinstance(target, TargetAction):
        return read_log(source, ignore=[table.require(target.column)])
    return read_log(source, ignore=list(table.prefixed(target.prefix).values()))
