"""Any scikit-learn regressor as a function class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.approx.protocol import FunctionClass
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError


@dataclass(frozen=True, eq=False)
class RegressorFunction:
    """Fitted estimators. Only a pickle could hold them, so this cannot be saved."""

    standardiser: Standardiser
    estimators: tuple[Any, ...]  # one an action; None for an action with no rows

    def __call__(self, states: Floats) -> Floats:
        x = _inputs(self.standardiser, states)
        return np.column_stack([np.zeros(len(x)) if one is None else one.predict(x) for one in self.estimators])


@dataclass(frozen=True)
class Regressor:
    """One clone of `estimator` an action, refitted in every iteration on standardised, one-hot columns."""

    estimator: Any

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type) or not (
            hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")
        ):
            raise InputError(
                f"{self.estimator!r} is not a function class. Give Table(), Linear(), Forest() or a scikit-learn "
                "regressor."
            )

    def bind(self, sample: Sample, rng: np.random.Generator) -> "RegressorFitter":
        return RegressorFitter(self.estimator, sample, rng)


def as_function_class(given: Any) -> FunctionClass:
    """Take a function class, or a scikit-learn regressor."""
    return given if isinstance(given, FunctionClass) and not isinstance(given, type) else Regressor(given)


def _inputs(standardiser: Standardiser, states: Floats) -> Floats:
    return standardiser(states) if len(standardiser.column) else np.zeros((len(states), 1))


class RegressorFitter:
    linear = False

    def __init__(self, estimator: Any, sample: Sample, rng: np.random.Generator) -> None:
        from sklearn.base import clone

        self._clone, self._sample, self._estimator = clone, sample, clone(estimator)
        settings = self._estimator.get_params()
        unseeded = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
        self._estimator.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
        self._standardiser = Standardiser.of(sample.schema, sample.states)
        self._x = _inputs(self._standardiser, sample.states)
        # Repeat each cell by its count, since not every estimator takes weights. Fractions are rounded at random.
        start = rng.random() if (sample.count % 1).any() else 0.0
        repeats = np.diff(np.floor(start + np.cumsum(sample.count)), prepend=0).astype(int)
        rows = np.repeat(np.arange(len(sample.count)), repeats)
        self._rows = [rows[sample.action[rows] == action] for action in range(sample.actions)]

    def fit(self, targets: Floats) -> Floats:
        estimators = tuple(
            self._clone(self._estimator).fit(self._x[self._sample.state[rows]], targets[rows]) if len(rows) else None
            for rows in self._rows
        )
        self._function = RegressorFunction(self._standardiser, estimators)
        return self._function(self._sample.states)

    def function(self) -> RegressorFunction:
        return self._function
