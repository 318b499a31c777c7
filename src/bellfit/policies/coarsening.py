"""Keeping single records out of what a tree or a constant stores beside its decisions.

The full fit that taught it may have leaves or cells of one row. It serves only `q`, so a coarser copy takes its place.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.decision_tree import Split
from bellfit.approx.features import Polynomial
from bellfit.approx.forest import Forest
from bellfit.approx.linear import Linear
from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.approx.table import MIN_CELL_ROWS, StateIndex
from bellfit.base.arrays import Floats
from bellfit.logs.log import Log
from bellfit.logs.sampling import subsample
from bellfit.policies.policy import Policy
from bellfit.policies.targets import encoded_for

_ROWS_A_VALUE = 20  # One row then moves a mean by a fifth of its standard error.
_TREES = 8
_MAX_ROWS = 30_000


def coarsened(policy: Policy, log: Log, rng: np.random.Generator) -> Policy:
    """Return a policy that acts the same. `log` is the one that it was fitted to."""
    if policy.values is None or not policy.is_tree or policy.schema.amounts:  # Fits of amounts are smooth already.
        return policy
    log = subsample(log, _MAX_ROWS, rng)
    sample = Sample.of(replace(log, schema=policy.schema, states=encoded_for(policy, log)[0]))
    targets = policy.action_values(sample.states)[sample.state, sample.action]
    if policy.history is not None and _last_column(policy.function) < len(policy.state_columns):
        # Only the teacher read the past, so `act` need not ask for it.
        policy = replace(policy, schema=policy.row_schema, history=None)
        sample = replace(sample, schema=policy.schema, states=sample.states[:, : len(policy.state_columns)])
        policy = replace(policy, support=Support.of(sample))
    sample = replace(sample, states=_without_rare_levels(sample))
    return replace(policy, values=_coarse_fit(sample, targets, rng), support=_pooled(policy.support))


def _last_column(tree: QFunction) -> int:
    return max(tree.column, _last_column(tree.passed), _last_column(tree.failed)) if isinstance(tree, Split) else -1


def _without_rare_levels(sample: Sample) -> Floats:
    """A forest stores the levels in the order of their values, so make the rare ones empty."""
    states = sample.states.copy()
    for cells, column in zip(states.T, sample.schema.columns, strict=True):
        if column.categories is not None:
            level = np.unique(cells, return_inverse=True)[1]
            cells[np.bincount(level, sample.visits)[level] < MIN_CELL_ROWS] = np.nan
    return states


def _coarse_fit(sample: Sample, targets: Floats, rng: np.random.Generator) -> QFunction:
    """Fit straight lines in the numbers, where there are rows enough, and a forest to what they leave."""
    numbers = [column.name for column in sample.schema.columns if column.categories is None]
    if not 0 < len(numbers) * sample.actions * _ROWS_A_VALUE <= sample.rows:
        return _coarse_forest(sample, targets, rng)
    lines = Linear(Polynomial(1, columns=numbers), caution=1.0).bind(sample, rng)
    left = targets - lines.fit(targets)[sample.state, sample.action]
    return BlendFunction((lines.function(), _coarse_forest(sample, left, rng)), np.ones(2))


def _coarse_forest(sample: Sample, targets: Floats, rng: np.random.Generator) -> QFunction:
    fitter = Forest(trees=_TREES, min_leaf=_ROWS_A_VALUE).bind(sample, rng)
    fitter.adapt(targets)
    fitter.fit(targets)
    forest = fitter.function()
    # Only leaves are read. A parent's mean, less its child's, would show the few rows of a rare action.
    return replace(forest, values=forest.values * (forest.nodes.left == 0)[:, None])


def _pooled(support: Support | None) -> Support | None:
    """Give all rare states the same counts, since a lone person's would show the action."""
    if support is None or not isinstance(support.places, StateIndex):
        return support
    is_rare = support.counts.sum(axis=1, keepdims=True) < MIN_CELL_ROWS
    return replace(support, counts=np.where(is_rare, np.sum(support.counts, axis=0, where=is_rare), support.counts))
