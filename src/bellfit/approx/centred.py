"""A fit of what the action changes, to targets from which the state's main effect is taken out first.

Otherwise a large main effect uses up the splits or the features (Robinson, 1988; Athey, Tibshirani and Wager, 2019).
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.blend import BlendFunction
from bellfit.approx.linear import Linear
from bellfit.approx.protocol import Adaptive, Descending, FunctionClass
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats


@dataclass(frozen=True)
class Centred:
    main: Linear
    effects: FunctionClass

    def bind(self, sample: Sample, rng: np.random.Generator) -> "CentredFitter":
        return CentredFitter(self, sample, rng)


class CentredFitter:
    linear = False

    def __init__(self, settings: Centred, sample: Sample, rng: np.random.Generator) -> None:
        effects = settings.effects.bind(sample, rng)
        assert not isinstance(effects, Descending)
        self._sample = sample
        self._main = settings.main.bind(sample, rng)
        self._effects = effects
        # One mix of the actions serves in every state, so that the logged choices do not leak into the main effect.
        self._mix = np.bincount(sample.action, sample.count, sample.actions)[:, None] / sample.count.sum()

    def fit(self, targets: Floats) -> Floats:
        main = self._main.fit(targets) @ self._mix
        residuals = targets - main[self._sample.state, 0]
        if isinstance(self._effects, Adaptive):
            self._effects.adapt(residuals)
        return np.asarray(main + self._effects.fit(residuals))

    def function(self) -> BlendFunction:
        main = self._main.function()
        theta = np.repeat(main.theta @ self._mix, len(self._mix), axis=1)
        return BlendFunction((replace(main, theta=theta), self._effects.function()), np.ones(2))
