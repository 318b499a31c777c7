"""Many unit vectors that are nearly orthogonal: |<v_a, v_b>| <= coherence for a != b.

The Johnson-Lindenstrauss lemma promises such sets, but gives more vectors than dimensions only above 865 dimensions.
These come from codes, and reach 2^24 vectors in 256 dimensions. In each, the first `dimension` vectors are a basis.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks


class Vectors(Protocol):
    @property
    def dimension(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def coherence(self) -> float: ...
    def __getitem__(self, index: int | Ints) -> Floats: ...
    def nearest(self, target: Floats) -> int:
        """Return the index of the vector that has the largest product with `target`."""


@dataclass(frozen=True, eq=False)
class Listed:
    rows: Floats  # (count, dimension)
    coherence: float

    @property
    def dimension(self) -> int:
        return self.rows.shape[1]

    @property
    def count(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int | Ints) -> Floats:
        return self.rows[index]

    def nearest(self, target: Floats) -> int:
        return int(np.argmax(self.rows @ target))


def simplex(dimension: int) -> Listed:
    """Return the dimension + 1 corners of a regular simplex. Every product is -1 / dimension."""
    from scipy.linalg import helmert

    check_count("dimension", dimension, maximum=4096)
    return Listed(helmert(dimension + 1).T * np.sqrt(1 + 1 / dimension), 1 / dimension)


def kerdock() -> Listed:
    """Return 144 vectors in 16 dimensions: nine orthonormal bases, with products of +-1/4 between them."""
    from scipy.linalg import hadamard

    bits = np.arange(16)[:, None] >> np.arange(4) & 1
    monomials = np.column_stack([bits[:, i] * bits[:, j] for i, j in itertools.combinations(range(4), 2)])
    # Quadratic forms on four bits, as sets of monomials, any two of which differ by a bent function.
    forms = np.array([0, 12, 22, 27, 39, 41, 53, 58])[:, None] >> np.arange(6) & 1
    bases = [hadamard(16) * (-1.0) ** (monomials @ form) / 4 for form in forms]
    return Listed(np.vstack([*bases, np.eye(16)]), 1 / 4)


_MODULI = {32: 0x25, 64: 0x43, 128: 0x83, 256: 0x11D}  # irreducible polynomials over GF(2)
_COHERENCE = {(32, 2): 1 / 4, (64, 2): 1 / 4, (128, 2): 1 / 8, (256, 2): 1 / 8, (128, 3): 1 / 4, (256, 3): 1 / 4}


@dataclass(frozen=True, eq=False)
class DualBCH:
    """The dimension^terms vectors v(y) = (-1)^Tr(c_1 y + c_2 y^3 + ...) / sqrt(dimension), none of which is stored.

    y runs over the field of `dimension` elements, and the c_j are the digits of the index in that base.
    """

    dimension: int
    terms: int = 2

    def __post_init__(self) -> None:
        if (self.dimension, self.terms) not in _COHERENCE:
            raise InputError(f"DualBCH takes one of these pairs of dimension and terms: {sorted(_COHERENCE)}.")

    @property
    def count(self) -> int:
        return self.dimension**self.terms

    @property
    def coherence(self) -> float:
        return _COHERENCE[self.dimension, self.terms]

    @cached_property
    def _signs(self) -> Floats:
        """(terms, c, y): the sign of each term."""
        elements = np.arange(self.dimension)
        times = np.zeros((self.dimension, self.dimension), int)
        shifted = elements
        trace = np.zeros_like(elements)
        squared = elements
        degrees = range(self.dimension.bit_length() - 1)
        for bit in degrees:
            times ^= np.outer(elements >> bit & 1, shifted)
            shifted = np.where(2 * shifted < self.dimension, 2 * shifted, 2 * shifted ^ _MODULI[self.dimension])
        for _ in degrees:
            trace = trace ^ squared
            squared = times[squared, squared]
        powers = [elements]
        while len(powers) < self.terms:
            powers.append(times[powers[-1], times[elements, elements]])
        return np.array([1.0 - 2 * trace[times[:, power]] for power in powers])

    def __getitem__(self, index: int | Ints) -> Floats:
        terms = (signs[index // self.dimension**j % self.dimension] for j, signs in enumerate(self._signs))
        return reduce(np.multiply, terms) / np.sqrt(self.dimension)

    def nearest(self, target: Floats) -> int:
        # Vectors that differ only in c_1 form a basis, so one matrix product scores them all.
        firsts = np.arange(0, self.count, self.dimension)
        best = 0
        best_score = -np.inf
        for block in blocks(len(firsts), 512):
            scores = self[firsts[block]] @ (self._signs[0] * target).T
            index = int(scores.argmax())
            if scores.flat[index] > best_score:
                best = block.start * self.dimension + index
                best_score = scores.flat[index]
        return best


def near_orthogonal(dimension: int, terms: int = 2) -> Vectors:
    """Return a code where there is one (16, 32, 64, 128 or 256 dimensions), and otherwise the simplex."""
    if dimension in _MODULI or terms != 2:
        return DualBCH(dimension, terms)
    return kerdock() if dimension == 16 else simplex(dimension)
