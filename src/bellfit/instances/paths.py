"""Two plain instances of bellfit's own, which stand on either side of the lower-bound tree."""

from collections.abc import Sequence

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count
from bellfit.instances.interactive import Branch, Instance, State, final_reward
from bellfit.instances.vectors import Vectors


class BinaryTree(Instance):
    """A binary tree that pays 1 at one leaf.

    A state is (stage, the actions so far as a binary number). Bit h of `secret` is the right action at step h.
    """

    actions = 2
    horizon: int

    def __init__(self, horizon: int, secret: int) -> None:
        check_count("horizon", horizon, maximum=52)  # A path must be exact as a float.
        check_count("secret", secret, minimum=0, maximum=2**horizon - 1)
        self.horizon = horizon
        self.secret = secret

    def path(self, state: State, action: int) -> int:
        """Return the actions so far and this one, as a binary number."""
        return int(state[1]) + (action << int(state[0] - 1))

    def expert(self, state: State, step: int = 0) -> int:
        return self.secret >> int(state[0] - 1) & 1

    def starts(self) -> Sequence[State]:
        return [(1, 0)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0, 0], [self.horizon, 2**self.horizon]

    def branches(self, state: State, action: int) -> list[Branch]:
        path = self.path(state, action)
        if state[0] == self.horizon:
            return final_reward(float(path == self.secret))
        return [Branch(1.0, 0.0, (state[0] + 1, path))]


class SecretPath(BinaryTree):
    """Only the expert's policy is linear, and an answer gives away one bit."""

    def __init__(self, horizon: int, secret: int) -> None:
        super().__init__(horizon, secret)
        self.theta: Floats = (2.0 * (secret >> np.arange(horizon) & 1) - 1) / np.sqrt(horizon)

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a). The expert takes the action with the larger phi . theta."""
        return (2.0 * action - 1) * (np.arange(1, self.horizon + 1) == state[0])


class LinearChain(Instance):
    """The tree's actions and secret in a linear MDP, where the value of every policy is linear.

    A state is (stage,). Every action moves on, and pays Bernoulli((1 + <v_a, v_secret>) / 2). Without `noisy_path`
    only the last stage is random, as in the tree, and the others pay the mean.
    """

    horizon: int

    def __init__(self, vectors: Vectors, horizon: int, secret: int, *, noisy_path: bool = True) -> None:
        check_count("horizon", horizon, maximum=10_000)
        check_count("secret", secret, minimum=0, maximum=vectors.count - 1)
        self.vectors = vectors
        self.horizon = horizon
        self.secret = secret
        self.actions = vectors.count
        self.noisy_path = noisy_path
        self.theta: Floats = np.append(np.arange(horizon, 0, -1) - 0.5, vectors[secret] / 2) * np.sqrt(2)

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a), with q* = phi . theta."""
        stages = np.arange(1, self.horizon + 1) == state[0]
        return np.append(stages, self.vectors[action] * stages.any()) / np.sqrt(2)

    def starts(self) -> Sequence[State]:
        return [(1,)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0], [self.horizon]

    def branches(self, state: State, action: int) -> list[Branch]:
        mean = min(1.0, max(0.0, (1 + float(self.vectors[action] @ self.vectors[self.secret])) / 2))
        following = None if state[0] == self.horizon else (state[0] + 1,)
        if following and not self.noisy_path:
            return [Branch(1.0, mean, following)]
        return [Branch(1 - mean, 0.0, following), Branch(mean, 1.0, following)]
