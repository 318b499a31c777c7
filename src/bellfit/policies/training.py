"""Recognising the episodes that chose a policy, so that they never score it."""

from dataclasses import replace
from typing import Any

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.base.arrays import Ints
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.policies.policy import Policy
from bellfit.policies.recalling import Layout


def stamped(
    policy: Policy, data: Dataset, train: Dataset, test: Dataset, gamma: float, recipe: dict[str, Any] | None
) -> Policy:
    """Return the policy with what its file tells of its origin.

    `data` is the log as it was read, `train` chose the policy, and `test` is the rest. `recipe` holds the keywords of
    `learn`, or is None if a file cannot hold them.
    """
    return replace(
        policy,
        train_episodes=np.sort(train.fingerprints),
        test_episodes=np.sort(test.fingerprints),
        layout=Layout.of(data.first.origin),
    )


def without_training_episodes(data: Dataset, policy: Policy) -> Dataset:
    """Leave out the groups that took part in choosing the policy."""
    matches = [np.isin(part.fingerprints, policy.train_episodes) for part in data.parts]
    if matches[0].any() and not _overlaps(data.first, policy):
        return data
    return data.select([~np.isin(part.group, part.group[own]) for part, own in zip(data.parts, matches, strict=True)])


def _overlaps(log: Log, policy: Policy) -> bool:
    """Whether more episodes match than chance explains.

    Short episodes with few possible outcomes also match by chance. Leaving those out would bias the estimate, since
    common outcomes match more often.
    """
    seen = np.concatenate([policy.train_episodes, policy.test_episodes])
    known = np.count_nonzero(np.isin(log.fingerprints, seen))
    copies = np.unique(_contents(log), return_counts=True)[1]
    if known >= min(log.episodes, len(seen)):
        return True
    if not log.labelled:
        return len(copies) > 0.9 * log.episodes
    by_chance = min(log.episodes, len(seen)) * (copies @ (copies - 1)) / max(1, log.episodes * (log.episodes - 1))
    return bool(known > 1.5 * by_chance + 5 * np.sqrt(by_chance))


def _contents(log: Log) -> Ints:
    """Hash what each episode's fingerprint holds besides its label."""
    parts = [log.step, log.action, log.reward] + ([] if log.labelled else list(log.states[log.point].T))
    contents = np.zeros(log.episodes, np.uint64)
    np.add.at(contents, log.episode, row_keys(np.column_stack(parts)))
    return contents
