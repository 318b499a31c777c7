"""Telling true memory from a poor fit, by rows that are matched on the state and the action.

The past can stand in for a feature of the state that the basis lacks. Such a feature is nearly equal in two rows with
like states, so it cancels in their difference, and true memory does not.
"""

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.base.statistics import clustered_error
from bellfit.ope.lstd.basis import Term, Terms
from bellfit.ope.lstd.blocks import Block
from bellfit.ope.lstd.system import Solution
from bellfit.ope.structure import LogStructure

_NEIGHBOURS = 4  # among which a row's match from another episode is sought
_MAX_COORDINATES = 12
_APART = 1e3  # how far from each other different actions lie


def matched_score(structure: LogStructure, blocks: tuple[Block, ...], solution: Solution, term: Term) -> float:
    """Return how clearly differences in a feature of the past predict differences in the residual."""
    from scipy.spatial import KDTree

    log = structure.log
    residuals = np.zeros(log.transitions)
    feature = np.zeros(log.transitions)
    for block in blocks:
        leaves = block.transition >= 0
        residuals[block.transition[leaves]] = solution.at(block).residuals[leaves]
        feature[block.transition[leaves]] = Terms([term])(block.bins, block.taken, block.mean)[0, 0, leaves]

    is_category = np.array([column.categories is not None for column in log.schema.columns])
    standardiser = Standardiser.of(log.schema, log.states).weighted(structure.relevant * (1.0 + is_category))
    x = np.column_stack([standardiser(log.states[log.point])[:, :_MAX_COORDINATES], _APART * log.action])
    x += 1e-6 * np.random.default_rng(0).random(x.shape)  # Equal states are then matched at random.
    neighbours = KDTree(x).query(x, min(_NEIGHBOURS + 1, len(x)), eps=0.5)[1][:, 1:]
    is_other = log.episode[neighbours] != log.episode[:, None]
    rows = np.flatnonzero(is_other.any(axis=1))
    matches = neighbours[rows, is_other[rows].argmax(axis=1)]
    differences = feature[rows] - feature[matches]
    parts = residuals * (np.bincount(rows, differences, len(x)) - np.bincount(matches, differences, len(x)))
    # Where a week sets the action, the previous action is a mark of the week, and would pass for its luck.
    levels = () if log.clusters is None else (np.unique(level, return_inverse=True)[1] for level in log.clusters.T)
    error = max([float(np.linalg.norm(parts)), *(clustered_error(parts, level) for level in levels)])
    return float(abs(parts.sum()) / (error or 1))
