"""Hashed tile coding (Sutton and Barto, 2018): a value is the sum of one weight from each of many grids."""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import blocks, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash
_HALF = np.uint64(32)
_FARTHEST = 1e15
_BLOCK = 4096


@kernel
def _locate(states: Floats, columns: Ints, scales: Floats, offsets: Floats, size: int, tiles: Ints) -> None:
    for row in range(len(states)):
        for tiling in range(len(columns)):
            code = np.uint64(tiling + 1)
            for axis in range(columns.shape[1]):
                place = states[row, columns[tiling, axis]] * scales[tiling, axis] + offsets[tiling, axis]
                code = code * _GOLDEN + np.uint64(np.int64(np.floor(place) if abs(place) < _FARTHEST else _FARTHEST))
            code = ((code ^ (code >> _HALF)) * _GOLDEN) >> _HALF
            tiles[row, tiling] = (code * np.uint64(size)) >> _HALF


@dataclass(frozen=True, eq=False)
class TileFunction:
    """Each tiling is a shifted grid over a few state columns, whose cells are hashed into the rows of `weights`."""

    columns: Ints  # (tilings, axes)
    scales: Floats  # (tilings, axes) cells a unit
    offsets: Floats  # (tilings, axes)
    weights: Floats  # (rows, actions)

    def __post_init__(self) -> None:
        if not (self.columns.shape == self.scales.shape == self.offsets.shape and self.columns.min() >= 0):
            raise ValueError("the tilings are malformed")

    def tiles(self, states: Floats) -> Ints:
        """Return the rows of `weights` that each state reads, as (states, tilings)."""
        tiles = np.empty((len(states), len(self.columns)), np.int32)
        _locate(states, self.columns, self.scales, self.offsets, len(self.weights), tiles)
        return tiles

    def __call__(self, states: Floats) -> Floats:
        if states.shape[1] <= self.columns.max():  # The kernel would read past the row.
            raise ValueError("the tilings read a column that the states lack")
        values = np.empty((len(states), self.weights.shape[1]))
        for rows in blocks(len(states), _BLOCK):
            values[rows] = self.weights[self.tiles(states[rows])].sum(axis=1, dtype=float)
        return values
