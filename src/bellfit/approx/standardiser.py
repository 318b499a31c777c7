"""Encoded states as standardised coordinates, for the classes that need distances or arithmetic."""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.schema import Schema

NUMBER, EMPTY = -1, -2
_MAX_LEVELS = 1024  # Rarer categories share the coordinates of "none of these".


@dataclass(frozen=True, eq=False)
class Standardiser:
    """A coordinate is a number, a flag for an empty cell, or a flag for one category."""

    column: Ints  # (coordinates,) the state column that each reads
    level: Ints  # NUMBER, EMPTY or a category's code
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, schema: Schema, states: Floats) -> "Standardiser":
        """Give numbers mean 0 and spread 1. Two categories lie 2 apart, as the halves of a yes/no column do."""
        coordinates: list[tuple[int, int, float, float]] = []
        for index, column in enumerate(schema.columns):
            cells = states[:, index]
            filled = cells[~np.isnan(cells)]
            if 0 < len(filled) < len(cells):
                coordinates.append((index, EMPTY, 1 - len(filled) / len(cells), 2.0))
            if not len(filled) or filled.min() == filled.max():
                continue
            if column.categories is None:
                coordinates.append((index, NUMBER, filled.mean(), 1 / filled.std()))
            else:
                shares = np.bincount(filled.astype(int)) / len(cells)
                common = np.argsort(-shares, kind="stable")[: min(_MAX_LEVELS, np.count_nonzero(shares))]
                coordinates += [(index, level, shares[level], np.sqrt(2)) for level in common]
        parts = np.array(coordinates, float).reshape(-1, 4).T
        return cls(parts[0].astype(np.int64), parts[1].astype(np.int64), parts[2].copy(), parts[3].copy())

    def weighted(self, weights: Floats) -> "Standardiser":
        """Stretch each state column by its weight, and drop those of weight 0."""
        return replace(self, scale=self.scale * weights[self.column]).only(weights[self.column] > 0)

    def only(self, keep: Bools | slice) -> "Standardiser":
        """Keep some of the coordinates."""
        return Standardiser(self.column[keep], self.level[keep], self.centre[keep], self.scale[keep])

    def __call__(self, states: Floats) -> Floats:
        """Return (rows, coordinates). An empty number sits at the mean."""
        cells = np.take(states, self.column, axis=1)
        flags = self.level != NUMBER
        if flags.any():
            levels = self.level[flags]
            cells[:, flags] = np.where(levels == EMPTY, np.isnan(cells[:, flags]), cells[:, flags] == levels)
        cells -= self.centre
        cells *= self.scale
        cells[np.isnan(cells)] = 0.0
        return cells
