"""q(s, a) = features(s) . theta[a], with the Gram matrices inverted once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from bellfit.approx.features import Fourier, Polynomial, UserMap
from bellfit.approx.radial import Radial
from bellfit.approx.ramps import RampMap
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats
from bellfit.base.checks import check_number
from bellfit.base.errors import InputError

Matrix = Any  # (rows, features), a dense array or a sparse one
FeatureMap = Callable[[Floats], Matrix]

_MIN_CAUTION = 1e-6  # keeps a centre defined where an action has no rows
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class LinearFunction:
    features: FeatureMap
    theta: Floats  # (features, actions)

    def __call__(self, states: Floats) -> Floats:
        return np.asarray(self.features(states) @ self.theta)


@dataclass(frozen=True)
class Linear:
    """Least squares on features of the state, with one block of weights an action.

    `features` is `Polynomial`, `Fourier`, `Radial`, or a function from a Polars frame of states to (rows, features).
    `ridge` shrinks the weights towards 0. `caution` shrinks each action's weights towards those of all actions
    together, as that many more rows a feature would. Where the actions are amounts, `action_basis` (functions, actions)
    makes the weights smooth in them. Its first function is the constant.
    """

    features: Polynomial | Fourier | Radial | RampMap | Callable[[pl.DataFrame], Any] = field(
        default_factory=Polynomial
    )
    ridge: float = field(default=0.0, kw_only=True)
    caution: float = field(default=0.0, kw_only=True)
    action_basis: Floats | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        check_number("ridge", self.ridge, minimum=0)
        check_number("caution", self.caution, minimum=0)
        if isinstance(self.features, type) or not (callable(self.features) or hasattr(self.features, "place")):
            raise InputError(
                f"features is {self.features!r}. Give Polynomial(), Fourier(), Radial(), or a function of a frame."
            )

    def feature_map(self, sample: Sample, rng: np.random.Generator) -> FeatureMap:
        if hasattr(self.features, "place"):
            return self.features.place(sample, rng)
        return UserMap(sample.schema, self.features)

    def bind(self, sample: Sample, rng: np.random.Generator) -> "LinearFitter":
        return LinearFitter(self, sample, self.feature_map(sample, rng))


def cross(left: Matrix, weights: Floats, right: Matrix) -> Floats:
    """Return left' diag(weights) right as a dense array."""
    if sparse.issparse(left):
        return np.asarray((left.T @ (sparse.diags_array(weights) @ right)).toarray())
    return np.asarray((left * weights[:, None]).T @ right)


def smoothed(gram: Floats, smoothing: float) -> Floats:
    """Move a Gram matrix towards the diagonal of its row sums, where least squares becomes a local average.

    For features that sum to 1 the difference is a graph Laplacian, so a constant is still fitted exactly.
    """
    return (1 - smoothing) * gram + smoothing * np.diag(gram.sum(axis=1))


def pseudo_inverse(gram: Floats) -> Floats:
    """Invert on the features' range. Scaling first makes the rank independent of their units."""
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    return np.asarray(
        scale[:, None] * np.linalg.pinv(scale[:, None] * gram * scale, _RANK_TOLERANCE, hermitian=True) * scale
    )


def gram_matrices(features: Matrix, sample: Sample) -> Floats:
    """Return the sum of phi phi' over each action's rows, (actions, features, features)."""
    grams = []
    for action in range(sample.actions):
        own = features[sample.state[sample.action == action]]
        grams.append(cross(own, sample.count[sample.action == action], own))
    return np.array(grams)


def target_moments(features: Matrix, sample: Sample, targets: Floats) -> Floats:
    """Return the sum of phi * target over each action's rows, (features, actions)."""
    sums = np.zeros((len(sample.states), sample.actions))
    sums[sample.state, sample.action] = sample.count * targets
    return np.asarray(features.T @ sums)


class LeastSquares:
    """From sums over rows to the weights."""

    def __init__(self, settings: Linear, sums: Floats, rows: int) -> None:
        grams, identity = list(sums), np.eye(sums.shape[1])
        if isinstance(settings.features, Radial):
            grams = [smoothed(gram, settings.features.smoothing) for gram in grams]
            prior = max(settings.caution, _MIN_CAUTION) * identity
            invert: Callable[[Floats], Floats] = np.linalg.inv if settings.features.smoothing else pseudo_inverse
        else:
            prior = settings.caution * len(identity) / rows * sums.sum(axis=0)
            invert = pseudo_inverse
        self.grams = [gram + prior + settings.ridge * identity for gram in grams]
        self._invert = invert
        self._basis = settings.action_basis
        if self._basis is not None:
            products = np.einsum("ia,ja,afg->ifjg", self._basis, self._basis, np.array(grams), optimize=True)
            pulls = np.diag([_MIN_CAUTION] + [1.0] * (len(self._basis) - 1))
            self.grams = [products.reshape(len(pulls) * len(identity), -1) + np.kron(pulls, prior)]
        pooled = sum(grams) + (settings.ridge + 1e-12 * isinstance(settings.features, Radial)) * identity
        self.pull = prior @ invert(pooled) if prior.any() else prior

    @cached_property
    def _inverses(self) -> Floats:
        return np.array([self._invert(gram) for gram in self.grams])

    def theta(self, moments: Floats) -> Floats:
        if self._basis is not None:
            weights = self._inverses[0] @ (self._basis @ moments.T).ravel()
            return np.asarray(weights.reshape(len(self._basis), -1).T @ self._basis)
        moments = moments + (self.pull @ moments.sum(axis=1))[:, None]
        return np.ascontiguousarray((self._inverses @ moments.T[:, :, None])[:, :, 0].T)


class LinearFitter(LeastSquares):
    linear = True

    def __init__(self, settings: Linear, sample: Sample, feature_map: FeatureMap) -> None:
        self._sample, self._feature_map = sample, feature_map
        self.features = feature_map(sample.states)
        super().__init__(settings, gram_matrices(self.features, sample), sample.rows)
        self._theta = np.zeros((self.features.shape[1], sample.actions))

    def fit(self, targets: Floats) -> Floats:
        self._theta = self.theta(target_moments(self.features, self._sample, targets))
        return np.asarray(self.features @ self._theta)

    def function(self) -> LinearFunction:
        return LinearFunction(self._feature_map, self._theta)
