"""Keeping the episodes that choose a policy apart from those that score it."""

from dataclasses import replace

import numpy as np

from bellfit.learning.settings import SETTINGS
from bellfit.logs.dataset import Dataset


def train_and_test(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
    """A log that is too small to split only trains."""
    groups = data.summary.groups
    train, test = data.split(float(np.clip(SETTINGS.ample_held_out / groups, *SETTINGS.held_out_shares)), rng)
    if groups < SETTINGS.min_groups or not (train.parts and test.parts):
        return data, replace(data, parts=[])
    return train, test
