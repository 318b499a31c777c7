"""Linear q* with a constant gap, hard without a simulator (Wang, Wang and Kakade, 2021).

The core is published. The self-action and the first coordinate are reconstructed. With p_ij = <v_i, v_j> + 2 rho:

    place, action    phi                 reward before stage H    next place
    i, i             (3 rho / 4, 0)      3 rho / 4                sink
    i, secret        (0, p_ij v_j)       p_ij                     sink
    i, other j       (0, p_ij v_j)       -2 rho p_ij              j with probability p_ij, else the sink
    sink, 0          0                   0                        sink
    sink, j > 0      (-1, 0)             -1                       sink

Stage H pays phi . theta, and only there do the rewards of other actions depend on the secret.
"""

from collections.abc import Sequence

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.instances.interactive import Branch, Instance, State, final_reward
from bellfit.instances.vectors import Vectors

SINK = -1


class ConstantGap(Instance):
    """A state is (stage, place). At rho = 1/6 every gap is at least 1/24; at rho = 1/4 the gap closes."""

    horizon: int

    def __init__(self, vectors: Vectors, horizon: int, secret: int, *, rho: float = 1 / 6) -> None:
        check_count("horizon", horizon, maximum=1_000_000)
        check_count("the number of vectors", vectors.count, minimum=2, maximum=2**16)
        check_count("secret", secret, minimum=0, maximum=vectors.count - 1)
        check_number("rho", rho, minimum=0.01, maximum=0.25)
        if vectors.coherence > rho:
            raise InputError(f"The vectors have products up to {vectors.coherence:g}, above rho. Try DualBCH(128).")
        self.vectors = vectors
        self.horizon = horizon
        self.secret = secret
        self.rho = rho
        self.actions = vectors.count
        self.theta: Floats = np.append(1, vectors[secret])

    def _overlap(self, place: int, action: int) -> float:
        return float(self.vectors[int(place)] @ self.vectors[action]) + 2 * self.rho

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a), with q* = phi . theta."""
        stage, place = state
        features = np.zeros(self.vectors.dimension + 1)
        if not stage:
            return features
        if place == SINK:
            features[0] = -float(action > 0)
        elif place == action:
            features[0] = 3 * self.rho / 4
        else:
            features[1:] = self._overlap(place, action) * self.vectors[action]
        return features

    def starts(self) -> Sequence[State]:
        return [(1, place) for place in range(self.actions)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0, SINK], [self.horizon, self.actions - 1]

    def branches(self, state: State, action: int) -> list[Branch]:
        stage, place = state
        if stage == self.horizon or place == SINK or action in (place, self.secret):
            value = float(self.features(state, action) @ self.theta)
            return final_reward(value) if stage == self.horizon else [Branch(1.0, value, (stage + 1, SINK))]
        probability = self._overlap(place, action)
        cost = -2 * self.rho * probability
        return [Branch(probability, cost, (stage + 1, action)), Branch(1 - probability, cost, (stage + 1, SINK))]
