"""The span of a feature matrix: the closest member in the sup norm, and the directions that win strictly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog, nnls

from bellfit.base.arrays import Floats
from bellfit.base.errors import ConvergenceError

# A direction of the features this much weaker than the strongest is rounding, not information.
RANK_TOLERANCE = 1e-12
# How many linear programs one search for the worst target may solve, or fewer where they are large.
MAX_PROGRAMS = 200


@dataclass(frozen=True, eq=False)
class Fit:
    error: float  # max |features @ theta - target|
    theta: Floats
    row: int  # where the error is attained


class Span:
    """The column space of a (rows, d) matrix: `basis = features @ to_theta` has orthonormal columns."""

    def __init__(self, features: Floats) -> None:
        # Columns are scaled first, so that a feature's unit does not decide whether it counts.
        scales = np.abs(features).max(axis=0, initial=0.0)
        scales[scales == 0] = 1.0
        left, singular, right = np.linalg.svd(features / scales, full_matrices=False)
        kept = singular > RANK_TOLERANCE * singular.max(initial=0.0)
        self.rank = int(kept.sum())
        self.basis: Floats = left[:, kept]
        self.to_theta: Floats = right[kept].T / singular[kept] / scales[:, None]

    def residual(self, targets: Floats) -> Floats:
        """Return what least squares leaves of (rows,) or (rows, targets)."""
        return targets - self.basis @ (self.basis.T @ targets)

    def fit(self, target: Floats) -> Fit:
        """Return the theta that minimises max |features @ theta - target|."""
        weights = self.basis.T @ target
        residual = target - self.basis @ weights
        size = np.abs(residual).max()
        if self.rank and size > RANK_TOLERANCE * np.abs(target).max():
            weights = weights + size * self._minimax(residual / size)
        errors = np.abs(target - self.basis @ weights)
        return Fit(float(errors.max()), self.to_theta @ weights, int(errors.argmax()))

    def _minimax(self, target: Floats) -> Floats:
        # At most rank + 1 rows bind, so the program sees only the rows that earlier answers missed most.
        scale, batch = np.sqrt(len(target)), 4 * self.rank + 50
        errors, rows = np.abs(target), np.empty(0, int)
        while True:
            rows = np.union1d(rows, np.argsort(-errors)[:batch])
            block, ones = scale * self.basis[rows], np.ones((len(rows), 1))
            program = linprog(
                np.append(np.zeros(self.rank), 1.0),
                np.block([[block, -ones], [-block, -ones]]),
                np.concatenate([target[rows], -target[rows]]),
                bounds=(-2, 2),  # No better fit lies outside, since the zero weights miss by at most 1.
            )
            if program.status:
                raise ConvergenceError(f"The sup-norm fit failed: {program.message} Rescale the features.")
            weights = scale * program.x[:-1]
            errors = np.abs(target - self.basis @ weights)
            if errors.max() <= errors[rows].max():
                return weights

    def worst_fit(self, target: Callable[[int], Floats], count: int) -> tuple[int, Fit, bool]:
        """Return which of some targets is fitted worst, its fit, and whether all the others were ruled out."""
        ceilings, floors, size = np.empty(count), np.empty(count), 0.0
        for index in range(count):
            values = target(index)
            residual = np.abs(self.residual(values))
            # The least-squares residual is a feasible point of the program, and rescaled it is one of its dual.
            ceilings[index], floors[index] = residual.max(), residual @ residual / (residual.sum() or 1.0)
            size = max(size, np.abs(values).max())
        worst = int(floors.argmax())
        fit = self.fit(target(worst))
        affordable = min(MAX_PROGRAMS, 2 * 10**7 // (len(self.basis) * self.rank**2 + 1))
        for solved, index in enumerate(np.argsort(-ceilings).tolist()):
            if ceilings[index] <= fit.error + RANK_TOLERANCE * size:
                break
            if solved > affordable:
                return worst, fit, False
            other = fit if index == worst else self.fit(target(index))
            if other.error > fit.error:
                worst, fit = index, other
        return worst, fit, True


def strict_direction(differences: Floats) -> Floats | None:
    """Return a theta with differences @ theta > 0 in every row, or None if there is none.

    By Gordan's theorem there is one unless the rows' convex hull holds 0, and then its point nearest to 0 serves.
    """
    lengths = np.linalg.norm(differences, axis=1, keepdims=True)
    if not lengths.all():
        return None
    if not len(differences):
        return np.ones(differences.shape[1])
    rows = differences / lengths
    weights, _ = nnls(np.vstack([rows.T, np.ones(len(rows))]), np.append(np.zeros(rows.shape[1]), 1.0))
    theta = weights @ rows
    return theta if (rows @ theta).min() > 1e-14 else None
