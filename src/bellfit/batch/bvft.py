"""Batch value-function tournament (Xie and Jiang, 2021): choose among Q functions with held-out rows alone."""

from itertools import combinations_with_replacement

import numpy as np

from bellfit.base.arrays import Floats

_HALVINGS = 10


def bvft_losses(q: Floats, targets: Floats, resolution: float) -> Floats:
    """Return each candidate's worst projected Bellman error against any rival.

    `q[i]` holds candidate i's f(s, a) and `targets[i]` its r + gamma * V_f(s'), both (candidates, rows). Rows share a
    cell where the two candidates agree to within `resolution`, and the error is rms(q - mean target of the cell).
    """
    bins = np.round(q / resolution).astype(np.int64)
    bins -= bins.min(axis=1, keepdims=True)
    losses = np.zeros(len(q))
    for one, other in combinations_with_replacement(range(len(q)), 2):
        cell = bins[one] * (bins[other].max() + 1) + bins[other]
        if cell.max() > 8 * len(cell):
            cell = np.unique(cell, return_inverse=True)[1]
        sizes = np.bincount(cell)[cell]
        for side in {one, other}:
            projected = np.bincount(cell, targets[side])[cell] / sizes
            losses[side] = max(losses[side], np.sqrt(np.mean((q[side] - projected) ** 2)))
    return losses


def bvft_scores(q: Floats, targets: Floats) -> Floats:
    """Return each candidate's least loss + resolution. The added term keeps one huge cell from favouring a constant."""
    resolutions = (np.ptp(q) or 1.0) / 2.0 ** np.arange(1, _HALVINGS + 1)
    return np.asarray(np.min([bvft_losses(q, targets, step) + step for step in resolutions], axis=0))


def bvft_choice(q: Floats, targets: Floats) -> int:
    """Return the index of the winner."""
    return int(np.argmin(bvft_scores(q, targets)))
