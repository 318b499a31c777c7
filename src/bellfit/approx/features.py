"""Global features of the state: polynomials, cosines, and a user's own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl

from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.logs.schema import Schema

MAX_FEATURES = 10_000


def monomials(coordinates: int, degree: int) -> Ints:
    """Return every way (terms, degree) to pick up to `degree` coordinates. Index 0 picks none, and j + 1 picks j."""
    if (count := math.comb(coordinates + degree, degree)) > MAX_FEATURES:
        raise LimitError(
            f"Degree {degree} in {coordinates} coordinates makes {count:,} features, above the limit of "
            f"{MAX_FEATURES:,}. Lower the degree, or use Radial features."
        )
    return np.array(list(combinations_with_replacement(range(coordinates + 1), degree)), np.int64).reshape(
        count, degree
    )


def products(factors: Floats, terms: Ints) -> Floats:
    """Return (rows, terms), each the product of the factors that the term picks, as in `monomials`."""
    factors = np.column_stack([np.ones(len(factors)), factors])
    features = np.ones((len(factors), len(terms)))
    for picks in terms.T:
        features *= np.take(factors, picks, axis=1)
    return features


@dataclass(frozen=True, eq=False)
class PolynomialMap:
    standardiser: Standardiser
    terms: Ints

    def __call__(self, states: Floats) -> Floats:
        return products(self.standardiser(states), self.terms)


@dataclass(frozen=True)
class Polynomial:
    """Every product of up to `degree` standardised coordinates. Degree 1 is a constant and the columns themselves."""

    degree: int = 1
    columns: Sequence[str] | None = field(default=None, kw_only=True)  # the state columns to use, if not all

    def __post_init__(self) -> None:
        check_count("degree", self.degree, minimum=0, maximum=30)

    def place(self, sample: Sample, rng: np.random.Generator) -> PolynomialMap:
        used = np.bincount(sample.columns_named(self.columns), minlength=len(sample.schema.columns))
        standardiser = Standardiser.of(sample.schema, sample.states).weighted(used.astype(float))
        return PolynomialMap(standardiser, monomials(len(standardiser.column), self.degree))


@dataclass(frozen=True, eq=False)
class FourierMap:
    standardiser: Standardiser
    low: Floats  # (coordinates,)
    span: Floats
    frequencies: Floats  # (coordinates, features)

    def __call__(self, states: Floats) -> Floats:
        unit = np.clip((self.standardiser(states) - self.low) / self.span, 0, 1)
        return np.asarray(np.cos(np.pi * (unit @ self.frequencies)))


@dataclass(frozen=True)
class Fourier:
    """cos(pi c . x) for x in the unit cube, and whole c >= 0 that sum to at most `order` (Konidaris et al., 2011)."""

    order: int = 3

    def __post_init__(self) -> None:
        check_count("order", self.order, minimum=0, maximum=1000)

    def place(self, sample: Sample, rng: np.random.Generator) -> FourierMap:
        standardiser = Standardiser.of(sample.schema, sample.states)
        points = standardiser(sample.states)
        terms = monomials(points.shape[1], self.order)
        frequencies = np.array([np.bincount(picks, minlength=points.shape[1] + 1)[1:] for picks in terms], float)
        frequencies = frequencies[
            (frequencies[:, standardiser.level != NUMBER] <= 1).all(axis=1)
        ]  # A flag has two values.
        return FourierMap(standardiser, points.min(axis=0), np.ptp(points, axis=0), frequencies.T)


@dataclass(frozen=True, eq=False)
class UserMap:
    """A user's function from a frame of states to (rows, features). It is code, so it cannot be saved."""

    schema: Schema
    function: Callable[[pl.DataFrame], Any]

    def __call__(self, states: Floats) -> Floats:
        features = np.asarray(self.function(self.schema.decode(states)), float)
        if features.ndim not in (1, 2) or len(features) != len(states):
            raise InputError(
                f"The features of {len(states)} states have shape {features.shape}. Return one row of numbers a state."
            )
        if not np.isfinite(features).all():
            state = self.schema.decode(states[np.argwhere(~np.isfinite(features))[:1, 0]]).row(0, named=True)
            raise InputError(f"The features of the state {state} are not finite. Return numbers for empty cells too.")
        features = features.reshape(len(states), -1)
        check_count("The number of features", features.shape[1], maximum=MAX_FEATURES)
        return features
