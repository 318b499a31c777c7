"""Keeping the episodes that chose a policy from ever scoring it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellfit.logs.dataset import Dataset
from bellfit.policies.policy import Policy
from bellfit.policies.provenance import Provenance
from bellfit.policies.recalling import Layout
from bellfit.policies.recognition import Recognised


def stamped(
    policy: Policy, data: Dataset, train: Dataset, test: Dataset, gamma: float, recipe: dict[str, Any] | None
) -> Policy:
    """Return the policy with what its file tells of its origin.

    `data` is the log as it was read, `train` chose the policy, and `test` is the rest. `recipe` holds the keywords of
    `learn`, or is None if a file cannot hold them.
    """
    chosen = np.isin(data.fingerprints, train.fingerprints) if test.parts else None
    provenance = replace(Provenance.of(data, policy.row_schema, gamma, chosen, recipe), held_out=test.fingerprints)
    return replace(policy, provenance=provenance, layout=Layout.of(data.first.origin))


def without(data: Dataset, found: Sequence[Recognised]) -> Dataset:
    """Leave out each group that holds a recognised episode."""
    if not found:
        return data
    old = [np.logical_or.reduce(masks) for masks in zip(*(one.episodes for one in found), strict=True)]
    return data.select([~np.isin(part.group, part.group[own]) for part, own in zip(data.parts, old, strict=True)])
