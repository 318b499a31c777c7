"""Keeping the episodes that choose a policy apart from those that score it."""

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.base.arrays import Bools, Ints
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy


def hold_out(log: Log, share: float, rng: np.random.Generator) -> Bools:
    """Return which episodes to hold out: whole groups, drawn at random."""
    groups = int(log.group.max()) + 1
    ends = np.bincount(log.group[log.episode], log.terminated, groups) > 0
    # Groups that terminate are dealt evenly, and the first is kept: a rare ending may be all there is to learn from.
    order = np.lexsort((rng.random(groups), ~ends))
    held = np.zeros(groups, bool)
    held[order] = np.diff(np.floor(np.arange(groups + 1) * share)) > 0
    return held[log.group]


def at_most(log: Log, rows: int, rng: np.random.Generator) -> Log:
    """Return random episodes with about so many rows, or all of a smaller log."""
    if log.transitions <= rows:
        return log
    some = log.select(rng.permutation(log.episodes) < max(1, log.episodes * rows / log.transitions))
    return some if some.transitions else log


def chose_the_policy(log: Log, policy: Policy) -> Bools:
    """Return the episodes of a log that took part in choosing the policy, with the rest of their groups.

    Short episodes with few possible outcomes also match by chance. Leaving those out would bias the estimate, since
    common outcomes match more often, so matches count only where there are more than chance explains.
    """
    matched = np.isin(log.fingerprints, policy.train_episodes)
    if not matched.any():
        return matched
    seen = np.concatenate([policy.train_episodes, policy.test_episodes])
    known = np.count_nonzero(np.isin(log.fingerprints, seen))
    copies = np.unique(_contents(log), return_counts=True)[1]
    if known >= min(log.episodes, len(seen)):
        is_overlap = True
    elif log.labelled:
        by_chance = min(log.episodes, len(seen)) * (copies @ (copies - 1)) / max(1, log.episodes * (log.episodes - 1))
        is_overlap = known > 1.5 * by_chance + 5 * np.sqrt(by_chance)
    else:
        is_overlap = len(copies) > 0.9 * log.episodes
    return np.isin(log.group, log.group[matched]) & is_overlap


def _contents(log: Log) -> Ints:
    """Hash what each episode's fingerprint holds besides its label."""
    parts = [log.step, log.action, log.reward] + ([] if log.labelled else list(log.states[log.point].T))
    contents = np.zeros(log.episodes, np.uint64)
    np.add.at(contents, log.episode, row_keys(np.column_stack(parts)))
    return contents
