"""Keeping the episodes that choose a policy apart from those that score it: by folds, or by one held-out part."""

import numpy as np

from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import Dataset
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
    return data.split(float(share), rng)
