"""Actions that are amounts, such as doses and prices.

The logged amounts are put on a fine grid, whose points are the log's actions. The fits are smooth along it, so an
amount between two points is a mix of them.
"""

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.logs.labels import EMPTY

GRID = 64  # points, at most
_EVEN = 16  # The others hold equal shares of the rows. These keep a tail from sharing one point.
_DIGITS = 4  # of the grid's range, to which a point is rounded


def grid_of(amounts: Floats) -> tuple[float, ...]:
    """Return the amounts themselves if they are few, and otherwise the means of narrow bins."""
    known = amounts[~np.isnan(amounts)]
    points = np.unique(known)
    if len(points) > GRID:
        quantiles = np.quantile(known, np.linspace(0, 1, GRID - _EVEN + 1)[1:-1])
        edges = np.unique(np.append(quantiles, np.linspace(points[0], points[-1], _EVEN + 1)[1:-1]))
        bins = np.unique(np.searchsorted(edges, known), return_inverse=True)[1]
        means = sums(bins, known) / np.bincount(bins)
        decimals = 0 if (points % 1 == 0).all() else _DIGITS - int(np.ceil(np.log10(np.ptp(points))))
        points = np.unique(means.round(decimals).clip(points[0], points[-1]))
    return tuple(points.astype(int).tolist() if (points % 1 == 0).all() else points.tolist())


def nearest_points(grid: Floats, amounts: Floats) -> Ints:
    return np.where(np.isnan(amounts), EMPTY, np.searchsorted((grid[1:] + grid[:-1]) / 2, amounts))


def mixtures(grid: Floats, limits: tuple[float, float], amounts: Floats) -> Floats:
    """Return (rows, points): each amount as a mix of the two points around it, or nothing past the logged limits."""
    position = np.interp(amounts, grid, np.arange(len(grid)))
    margin = 1e-9 * (limits[1] - limits[0])
    is_inside = (amounts >= limits[0] - margin) & (amounts <= limits[1] + margin)
    return np.asarray(np.maximum(1 - np.abs(position[:, None] - np.arange(len(grid))), 0) * is_inside[:, None])
