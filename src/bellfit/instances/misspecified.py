"""Needles that near-orthogonal features almost represent, and that no learner can find with their help.

The indicator of one among k choices is within the vectors' coherence of a linear function, and there can be
exponentially many choices. The tree is that of Du, Kakade, Wang and Yang (2020), and the bandit that of Lattimore,
Szepesvari and Weisz (2020). Both are reconstructions.
"""

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_positive
from bellfit.base.errors import InputError
from bellfit.instances.interactive import Branch, State, final_reward
from bellfit.instances.paths import BinaryTree
from bellfit.instances.vectors import Vectors
from bellfit.simulators.protocols import Generative


class MisspecifiedTree(BinaryTree):
    """phi(s, a) is the vector of the path that the action completes. Each stage has a theta of its own.

    Every policy's q is then linear to within the coherence. With `linear`, each leaf pays the product of its vector
    with the secret's, so that the last stage has no error.
    """

    def __init__(self, vectors: Vectors, horizon: int, secret: int, *, linear: bool = False) -> None:
        super().__init__(horizon, secret)
        if vectors.count < 2**horizon:
            raise InputError(f"The tree needs {2**horizon:,} vectors, and has {vectors.count:,}. Use more dimensions.")
        self.vectors = vectors
        self.linear = linear
        self.thetas: Floats = vectors[secret % 2 ** np.arange(1, horizon + 1)]  # (stages, d), for q*

    def features(self, state: State, action: int) -> Floats:
        return self.vectors[self.path(state, action)] if state[0] else np.zeros(self.vectors.dimension)

    def branches(self, state: State, action: int) -> list[Branch]:
        if self.linear and state[0] == self.horizon:
            return final_reward(float(self.features(state, action) @ self.thetas[-1]))
        return super().branches(state, action)


def regress_leaves(simulator: Generative, layout: MisspecifiedTree) -> int:
    """Query a basis of d leaves, solve for the last theta, and return the leaf that it rates the highest."""
    basis = np.arange(min(layout.vectors.dimension, 2**layout.horizon))
    rewards = []
    for leaf in basis.tolist():
        action, path = divmod(leaf, 2 ** (layout.horizon - 1))
        simulator.place((layout.horizon, path))
        rewards.append(simulator.step(action).reward)
    theta = np.linalg.lstsq(layout.vectors[basis], rewards)[0]
    return int(np.argmax(layout.vectors[np.arange(2**layout.horizon)] @ theta))


def needle_arms(vectors: Vectors, secret: int, epsilon: float, *, linear: bool = False) -> tuple[Floats, Floats]:
    """Return the features and means of a bandit in which one arm pays epsilon / coherence, and the others 0.

    The means are within `epsilon` of a linear function. With `linear` they are that function.
    """
    check_count("secret", secret, minimum=0, maximum=vectors.count - 1)
    check_count("the size of the features", vectors.count * vectors.dimension, maximum=10**8)
    gap = check_positive("epsilon", epsilon) / check_positive("the coherence", vectors.coherence)
    arms = np.arange(vectors.count)
    features = vectors[arms]
    return features, gap * (features @ features[secret] if linear else arms == secret)
