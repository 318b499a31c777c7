"""Keeping the episodes that choose a policy apart from those that score it: by folds, or by one held-out part."""

from dataclasses import replace
from functools import partial

import numpy as np

from bellfit.base.arrays import Bools
from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.ope.structure import LogStructure


def suits_folds(structure: LogStructure) -> bool:
    """A large log needs none. A rollout must ask one policy about new states, so it cannot score by folds."""
    data = structure.data
    is_short = data.summary.longest_episode <= SETTINGS.few_steps
    is_large = data.transitions > SETTINGS.max_folded_rows[is_short] and data.summary.groups > SETTINGS.ample_held_out
    if len(data.parts) > 1 or structure.model is not None:
        return False
    return not is_large or _is_sparse_table(structure)


def _is_sparse_table(structure: LogStructure) -> bool:
    sample = structure.sample
    return sample.has_no_neighbours and sample.rows < SETTINGS.ample_cell_rows * len(sample.count)


def train_and_test(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
    share = np.clip(SETTINGS.ample_held_out / data.summary.groups, *SETTINGS.held_out_shares)
    log = data.first
    if log.count is None or log.groups < log.episodes:
        return data.split(float(share), rng)
    # The episodes of a counted row share their reward, so a sample of rows is far noisier than one of episodes.
    thinned = partial(_thinned, float(share), int(rng.integers(2**32)))
    train, test = (data.transformed(partial(thinned, is_held)) for is_held in (False, True))
    return train.select(list(train.map(_has_episodes))), test.select(list(test.map(_has_episodes)))


def _thinned(share: float, seed: int, is_held: bool, log: Log) -> Log:
    """Hold out each of the episodes that a row stands for with this chance, and return one side."""
    assert log.count is not None and log.weight is not None
    rng = np.random.default_rng([seed, int(log.fingerprints[0])])
    fraction, whole = np.modf(log.count)
    held = rng.binomial(whole.astype(np.int64), share) + fraction * (rng.random(len(whole)) < share)
    count = held if is_held else log.count - held
    return replace(log, count=count, weight=log.weight * count / log.count)


def _has_episodes(log: Log) -> Bools:
    return np.asarray(log.start_counts[log.starts] > 0)
