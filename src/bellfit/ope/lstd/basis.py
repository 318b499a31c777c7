"""Features that are products of one function of the action and a few of single columns, as in MARS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.kernels import kernel
from bellfit.ope.lstd.blocks import Block
from bellfit.ope.lstd.columns import BINS, Column
from bellfit.ope.settings import SETTINGS


class Factor(NamedTuple):
    column: int
    values: Floats  # at each of its bins


@dataclass(frozen=True, eq=False)
class Term:
    action: int  # which of the action factors
    factors: tuple[Factor, ...] = ()
    by_level: int | None = None  # With a category here, the term stands for one feature a level.

    def times(self, column: int, values: Floats) -> "Term":
        return replace(self, factors=(*self.factors, Factor(column, values)))

    @property
    def columns(self) -> list[int]:
        return [factor.column for factor in self.factors] + ([] if self.by_level is None else [self.by_level])


@kernel
def _state_part(columns: Ints, tables: Floats, bins: Ints, out: Floats) -> None:
    """Write the product of one term's factors of the state."""
    for point in range(len(out)):
        out[point] = 1.0
    for place in range(len(columns)):
        if columns[place] >= 0:
            table = tables[place]
            own = bins[columns[place]]
            for point in range(len(out)):
                out[point] *= table[np.uint16(own[point])]


@kernel
def _values(action: Ints, columns: Ints, tables: Floats, bins: Ints, taken: Floats, mean: Floats, out: Floats) -> None:
    part = np.empty(bins.shape[1])
    for term in range(len(action)):
        _state_part(columns[term], tables[term], bins, part)
        for point in range(len(part)):
            out[0, term, point] = part[point] * taken[action[term], point]
        for point in range(len(part)):
            out[1, term, point] = part[point] * mean[action[term], point]


@kernel
def _add_by_action(action: Ints, columns: Ints, tables: Floats, bins: Ints, coefficients: Floats, out: Floats) -> None:
    """Add up the terms' state parts into out (rows of coefficients, action factors, points)."""
    part = np.empty(bins.shape[1])
    for term in range(len(action)):
        _state_part(columns[term], tables[term], bins, part)
        for row in range(len(coefficients)):
            total = out[row, action[term]]
            for point in range(len(part)):
                total[point] += coefficients[row, term] * part[point]


@kernel
def _to_design(
    features: Floats, weight: Floats, discount: Floats, following: Ints, start: Floats, sums: Floats
) -> None:
    """Turn phi and its mean under the policy into m phi and phi - gamma phi', in place. Write `Design.sums`."""
    mean = np.empty(len(weight))
    for term in range(features.shape[1]):
        first = features[0, term]
        second = features[1, term]
        starts = squares = fourth_powers = 0.0
        for point in range(len(weight)):
            mean[point] = second[point]
            starts += start[point] * second[point]
            square = weight[point] * first[point] ** 2
            squares += square
            fourth_powers += square**2
        for point in range(len(weight)):
            second[point] = first[point] - discount[point] * mean[np.uint32(following[point])]
            first[point] *= weight[point]
        sums[0, term] = starts
        sums[1, term] = squares
        sums[2, term] = fourth_powers


class Terms:
    """Terms, packed for the kernel."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._action = np.array([term.action for term in terms], np.int64)
        self._columns = np.full((len(terms), SETTINGS.max_factors), -1)
        self._tables = np.zeros((len(terms), SETTINGS.max_factors, BINS))
        for index, term in enumerate(terms):
            for place, (column, values) in enumerate(term.factors):
                self._columns[index, place] = column
                self._tables[index, place, : len(values)] = values

    def __call__(self, bins: Ints, taken: Floats, mean: Floats) -> Floats:
        """Return (2, terms, points): at the logged action, and averaged over the policy."""
        out = np.empty((2, len(self._action), bins.shape[1]))
        _values(self._action, self._columns, self._tables, bins, taken, mean, out)
        return out

    def by_action(self, block: Block, coefficients: Floats) -> Floats:
        """Return what multiplies each action factor, in each combination of the terms."""
        out = np.zeros((len(coefficients), *block.taken.shape))
        _add_by_action(self._action, self._columns, self._tables, block.bins, coefficients, out)
        return out

    def __len__(self) -> int:
        return len(self._action)


class Features(NamedTuple):
    """A matrix (features, points), of which the levels' rows are sparse."""

    dense: Floats
    levels: Any

    def __matmul__(self, amounts: Floats) -> Floats:
        return np.append(self.dense @ amounts, self.levels @ amounts)

    def combined(self, coefficients: Floats) -> Floats:
        """Return coefficients @ self, for one row of coefficients or several."""
        split = len(self.dense)
        total = coefficients[..., :split] @ self.dense
        return np.asarray(total + coefficients[..., split:] @ self.levels if self.levels.shape[0] else total)

    def cross(self, other: "Features") -> Floats:
        """Return self @ other.T."""
        return np.block([[_dense(left @ right.T) for right in other] for left in self])


class Design(NamedTuple):
    weighted: Features  # m phi
    differences: Features  # phi - gamma phi'
    sums: Floats  # (3, features): of the policy's mean phi at the starts, of m phi^2, and of its square


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


@dataclass(frozen=True, eq=False)
class Basis:
    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    initial: int  # how many of the terms joined without a test

    @property
    def used_columns(self) -> set[int]:
        return {column for term in self.terms for column in term.columns}

    def extended(self, terms: Sequence[Term]) -> "Basis":
        return replace(self, terms=(*self.terms, *terms))

    @cached_property
    def single_terms(self) -> Terms:
        return Terms([term for term in self.terms if term.by_level is None])

    @cached_property
    def is_grown(self) -> Bools:
        """For each feature, whether it is a single one that passed a test."""
        grown = [index >= self.initial for index, term in enumerate(self.terms) if term.by_level is None]
        levels = sum(self.columns[term.by_level].size for term in self.terms if term.by_level is not None)
        return np.append(grown, np.zeros(levels, bool))

    def _levels(self, block: Block) -> list[Any]:
        """Return the categories' features at the logged actions, and averaged over the policy."""
        terms = [term for term in self.terms if term.by_level is not None]
        if not terms:
            return [np.zeros((0, len(block.points)))] * 2
        categories = [term.columns[-1] for term in terms]
        offsets = np.cumsum([0, *(self.columns[category].size for category in categories)])
        rows = (block.bins[categories] + offsets[:-1, None]).T.ravel()
        starts = np.arange(0, len(rows) + 1, len(terms))
        return [
            sparse.csc_array((values.T.ravel(), rows, starts), (offsets[-1], len(block.points)))
            for values in Terms(terms)(block.bins, block.taken, block.mean)
        ]

    def design(self, block: Block) -> Design:
        features = self.single_terms(block.bins, block.taken, block.mean)
        sums = np.empty((3, features.shape[1]))
        _to_design(features, block.weight, block.discount, block.following, block.start, sums)
        taken, mean = self._levels(block)
        weighted = taken * block.weight
        differences = taken - mean[:, block.following] * block.discount
        level_sums = [mean @ block.start, (weighted * taken).sum(axis=1), np.zeros(taken.shape[0])]
        return Design(
            Features(features[0], weighted), Features(features[1], differences), np.hstack([sums, level_sums])
        )

    def combinations(self, block: Block, theta: Floats, beta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return theta and beta times phi at the logged actions, and theta times its mean under the policy."""
        split = len(self.single_terms)
        by_action = self.single_terms.by_action(block, np.array([theta[:split], beta[:split]]))
        taken, mean = self._levels(block)
        q, ratio = np.einsum("cap,ap->cp", by_action, block.taken)
        v = np.einsum("ap,ap->p", by_action[0], block.mean)
        return q + theta[split:] @ taken, ratio + beta[split:] @ taken, v + theta[split:] @ mean
