"""Quadratic equations that every logged state obeys, as the sine and cosine of one angle do.

A fitted move is a little off each time. Away from the surface of such equations no row holds the fit in place, so the
errors would feed on each other.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.features import monomials
from bellfit.base.arrays import Floats

_LOOSEST = 2e-3  # An equation may miss by this much, in standard deviations, as rounding makes it.
_ROWS_A_TERM = 10


@dataclass(frozen=True, eq=False)
class QuadraticConstraints:
    centre: Floats
    spread: Floats
    forms: Floats  # (equations, columns + 1, columns + 1); z' form z = 0, where z is 1 and the standardised columns

    @classmethod
    def of(cls, states: Floats) -> "QuadraticConstraints":
        centre, spread, size = states.mean(axis=0), states.std(axis=0), states.shape[1] + 1
        spread[spread == 0] = 1
        z, (first, second) = np.insert((states - centre) / spread, 0, 1, axis=1), monomials(size - 1, 2).T
        products = z[:, first] * z[:, second]
        squares, equations = np.linalg.eigh(products.T @ products / len(z))
        holds = (squares < _LOOSEST**2) & (len(np.unique(z, axis=0)) >= _ROWS_A_TERM * len(first))
        forms = np.zeros((np.count_nonzero(holds), size, size))
        forms[:, first, second] = equations.T[holds] / 2
        return cls(centre, spread, forms + forms.transpose(0, 2, 1))

    def pulled(self, states: Floats) -> tuple[Floats, Floats]:
        """Take one Gauss-Newton step towards the surface. Return the states, and how far each moved."""
        if not len(self.forms):
            return states, np.zeros(len(states))
        z = np.insert((states - self.centre) / self.spread, 0, 1, axis=1)
        halves = np.tensordot(z, self.forms, (1, 2))
        misses, slopes = halves @ z[:, :, None], 2 * halves[:, :, 1:]
        normal = slopes.transpose(0, 2, 1)
        pull = np.linalg.solve(normal @ slopes + 1e-3 * np.eye(len(self.centre)), normal @ misses)[:, :, 0]
        return states - pull * self.spread, np.linalg.norm(pull, axis=1)
