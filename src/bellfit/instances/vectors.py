"""Many unit vectors that are nearly orthogonal: |<v_a, v_b>| <= coherence for a != b.

The Johnson-Lindenstrauss lemma promises such sets, but gives more vectors than dimensions only above 865 dimensions.
These come from codes, and reach 2^36 vectors in 512 dimensions. In each, the first `dimension` vectors are a basis.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.base.kernels import blocks

MAX_DIMENSION = 4096
MAX_COUNT = 2**53  # A state holds an action as a float.
MAX_SEARCH = 10**11  # products of two numbers, in one search for the nearest vector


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

    check_count("dimension", dimension, maximum=MAX_DIMENSION)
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


def _field_powers(size: int) -> Ints:
    """Return 1, x, x^2, ..., the non-zero elements of the field of this size, as the bits of polynomials over GF(2)."""
    for modulus in range(size + 1, 2 * size, 2):
        powers = [1]
        while (power := min(2 * powers[-1], 2 * powers[-1] ^ modulus)) != 1:
            powers.append(power)
        if len(powers) == size - 1:  # The modulus is primitive.
            return np.array(powers)
    raise AssertionError("every degree has a primitive polynomial")


def _code_coherence(dimension: int, terms: int) -> float:
    """Bound the products of a dual BCH code.

    With n = 2^m, n times a product is a character sum of a polynomial of degree 2 terms - 1. Weil bounds it by
    (degree - 1) sqrt(n). It is also a multiple of 2^ceil(m / w), where w is the most bits set in an exponent
    (Moreno and Moreno, 1993).
    """
    weight = max(exponent.bit_count() for exponent in range(1, 2 * terms, 2))
    unit = 2 ** math.ceil(math.log2(dimension) / weight)
    return math.isqrt((2 * terms - 2) ** 2 * dimension) // unit * unit / dimension


@dataclass(frozen=True, eq=False)
class DualBCH:
    """The dimension^terms vectors v(y) = (-1)^(c_1 . y + c_2 . y^3 + ...) / sqrt(dimension), none of which is stored.

    y runs over the field of `dimension` elements, and the c_j are the digits of the index in that base. The dot is the
    product of their bits.
    """

    dimension: int
    terms: int = 2

    def __post_init__(self) -> None:
        check_count("dimension", self.dimension, maximum=MAX_DIMENSION)
        check_count("terms", self.terms, maximum=53)
        if self.dimension < 2 or self.dimension & (self.dimension - 1):
            raise InputError(
                f"DualBCH needs a power of two, not {self.dimension}. near_orthogonal takes any dimension."
            )
        if self.coherence > 1 / 4 or self.count > MAX_COUNT:
            raise InputError(
                f"With {self.terms} terms in {self.dimension} dimensions, some pairs have a product above 1/4, or the "
                "vectors number over 2^53. Give fewer terms."
            )

    @property
    def count(self) -> int:
        return self.dimension**self.terms

    @property
    def coherence(self) -> float:
        return _code_coherence(self.dimension, self.terms)

    @cached_property
    def _columns(self) -> Ints:
        """For each y, the number whose digits are y, y^3, ..."""
        powers = _field_powers(self.dimension)
        logarithms = np.arange(len(powers))
        columns = np.zeros(self.dimension, np.int64)
        for term in range(self.terms):
            columns[powers] += powers[(2 * term + 1) * logarithms % len(powers)] * self.dimension**term
        return columns

    def __getitem__(self, index: int | Ints) -> Floats:
        parities = np.bitwise_count(np.bitwise_and.outer(index, self._columns)) & 1
        return np.asarray((1.0 - 2.0 * parities) / math.sqrt(self.dimension))

    def nearest(self, target: Floats) -> int:
        if self.count * self.dimension > MAX_SEARCH:
            raise LimitError(f"{self.count:,} vectors are too many to search. Give fewer terms or dimensions.")
        # Vectors that differ only in c_1 form a basis, so one matrix product scores them all.
        weighted_basis = self[np.arange(self.dimension)] * target
        best = 0
        best_score = -np.inf
        for block in blocks(self.count // self.dimension, 512):
            scores = self[np.arange(block.start, block.stop) * self.dimension] @ weighted_basis.T
            index = int(scores.argmax())
            if scores.flat[index] > best_score:
                best = block.start * self.dimension + index
                best_score = scores.flat[index]
        return best


@dataclass(frozen=True, eq=False)
class Padded:
    """A smaller set in the first coordinates, and a unit vector for each of the others. Those are listed first."""

    inner: Vectors
    dimension: int

    @property
    def _added(self) -> int:
        return self.dimension - self.inner.dimension

    @property
    def count(self) -> int:
        return self.inner.count + self._added

    @property
    def coherence(self) -> float:
        return self.inner.coherence

    def __getitem__(self, index: int | Ints) -> Floats:
        inner_index = np.subtract(index, self._added)
        first = self.inner[np.maximum(inner_index, 0)] * (inner_index >= 0)[..., None]
        return np.concatenate([first, np.equal.outer(index, np.arange(self._added))], axis=-1)

    def nearest(self, target: Floats) -> int:
        options = np.append(np.arange(self._added), self._added + self.inner.nearest(target[: self.inner.dimension]))
        return int(options[np.argmax(self[options] @ target)])


def near_orthogonal(dimension: int, terms: int = 2) -> Vectors:
    """Return the code of the largest power of two within the dimension, padded. Below 16 it is the simplex."""
    check_count("dimension", dimension, maximum=MAX_DIMENSION)
    if dimension < 16 and terms == 2:
        return simplex(dimension)
    length = 2 ** int(math.log2(dimension))
    code: Vectors = kerdock() if (length, terms) == (16, 2) else DualBCH(length, terms)
    return code if length == dimension else Padded(code, dimension)
