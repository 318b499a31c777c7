"""The tree of Theorem 3.2 and Corollary 3.2.1 (Weisz, Amortila and Szepesvari, 2021): q* is linear, and yet a planner
must try most of the actions or resolve a reward that shrinks with every stage.

With x = (1 - rho) / (2 rho), b = (1 + rho) / 2, and one unit vector v_a for each action:

    sigma(root, a) = 1        sigma(s + a, a') = b + x sigma(s, a) <v_a, v_a'>, which stays in [rho, 1]
    c_h = x^-H / 2 + b (x^(1-h) - x^(1-H)) / (x - 1)
    q*(s, a) = gamma^(1-h) (c_h + x^(1-h) sigma(s, a) <v_a, v_secret>) / 3, or 0 where a is blocked
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.instances.interactive import Branch, Instance, State, final_reward
from bellfit.instances.vectors import Vectors

_NONE = -1


class LowerBoundTree(Instance):
    """A state is (stage, sigma of the last step, the blocked actions from the latest back).

    Args:
        horizon: None for the endless, discounted form, which needs gamma >= 1 / x.
        secret: the one good action.
        rho: a bound on the vectors' products. The signal shrinks by 2/3 a stage at 1/4, and by 1/2 at 1/5.
        noisy: whether the last stage pays a Bernoulli draw. Otherwise it pays the mean, and the problem is easy.
        block_all: block every action taken so far, as published. By default only the last one is blocked, which
            keeps the states few and lets a query test two actions at most.
    """

    def __init__(
        self,
        vectors: Vectors,
        horizon: int | None,
        secret: int,
        *,
        gamma: float = 1.0,
        rho: float = 0.25,
        noisy: bool = True,
        block_all: bool = False,
    ) -> None:
        check_number("rho", rho, minimum=0.01, maximum=0.25)
        check_number("gamma", gamma, minimum=0, maximum=1)
        check_count("secret", secret, minimum=0, maximum=vectors.count - 1)
        if vectors.coherence > rho:
            raise InputError(f"The vectors have products up to {vectors.coherence:g}, above rho. Use more dimensions.")
        self._x = (1 - rho) / (2 * rho)
        self._b = (1 + rho) / 2
        if gamma * self._x < 1 - 1e-12:
            raise InputError(f"With gamma below {1 / self._x:.4g} the rewards grow past 1. Raise gamma, or lower rho.")
        if horizon is not None:
            check_count("horizon", horizon, maximum=150)  # Deeper rewards can underflow.
        elif gamma == 1 or block_all:
            raise InputError("An endless tree needs gamma below 1, and can block only the last action.")
        self.vectors = vectors
        self.horizon = horizon
        self.secret = secret
        self.gamma = gamma
        self.actions = vectors.count
        self.rho = rho
        self.noisy = noisy
        self._memory = max(1, (horizon or 0) - 1) if block_all else 1
        self._norm = math.hypot(self._level(1)[0], 1)  # Dividing by it keeps |phi| <= 1, as Assumption 3.1 asks.
        self._secret_vector = vectors[secret]
        self.theta: Floats = np.append(1, self._secret_vector) * self._norm / 3
        self.state_theta: Floats = np.append(1, self._secret_vector) * self._state_norm / 3

    @property
    def optimal_value(self) -> float:
        return (self._level(1)[0] + 1) / 3

    @property
    def _state_norm(self) -> float:
        return max(3 * self.optimal_value, math.hypot(self._level(1)[0], 1) / self.gamma)

    def _level(self, stage: int) -> tuple[float, float]:
        """Return c_h and x^(1-h), both divided by gamma^(h-1)."""
        decay = (self.gamma * self._x) ** (1 - stage)
        tail = 0.0 if self.horizon is None else self._x ** (stage - self.horizon)
        return decay * (tail / (2 * self._x) + self._b * (1 - tail) / (self._x - 1)), decay

    def _sigma(self, state: State, vector: Floats) -> float:
        if state[0] == 1:
            return 1.0
        # Rounded, so that paths with equal products meet in one state.
        return round(self._b + self._x * float(state[1]) * float(self.vectors[int(state[2])] @ vector), 14)

    def child(self, state: State, action: int) -> State:
        """Return the node below a state. The layout of the tree is no secret."""
        return (state[0] + 1, self._sigma(state, self.vectors[action]), action, *state[2:-1])

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a), with q* = phi . theta at every pair."""
        if not state[0] or action in state[2:]:
            return np.zeros(self.vectors.dimension + 1)
        (constant, decay) = self._level(state[0])
        vector = self.vectors[action]
        return np.append(constant, decay * self._sigma(state, vector) * vector) / self._norm

    def state_features(self, state: State, step: int = 0) -> Floats:
        """Return psi(s), with v* = psi . state_theta at every state that can be reached."""
        features = np.zeros(self.vectors.dimension + 1)
        if state[0] == 1:
            features[0] = 3 * self.optimal_value
        elif state[0]:
            constant, decay = self._level(state[0])
            features[0] = constant + decay * self._b
            features[1:] = decay * self._x * state[1] * self.vectors[int(state[2])]
        return features / self._state_norm

    def expert(self, state: State, step: int = 0) -> int:
        return self.secret

    def starts(self) -> Sequence[State]:
        return [(1, 1.0, *[_NONE] * self._memory)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0, 0, *[_NONE] * self._memory], [self.horizon or 2**53, 1, *[self.actions - 1] * self._memory]

    def branches(self, state: State, action: int) -> list[Branch]:
        if action in state[2:]:
            return final_reward(0.0)
        is_last = state[0] == self.horizon
        # The published rules leave q* linear only where the secret is not blocked. Paying there too mends that.
        if is_last or action == self.secret or self.secret in state[2:]:
            return final_reward(float(self.features(state, action) @ self.theta), bernoulli=is_last and self.noisy)
        return [Branch(1.0, 0.0, self.child(state, action))]

    def unreachable(self, state: State) -> Iterable[State]:
        if state[0] == self.horizon:
            return ()
        ending = range(self.actions) if self.secret in state[2:] else [self.secret]
        return [self.child(state, action) for action in ending if action not in state[2:]]

    @property
    def leak(self) -> float:
        """The most chance, for a uniform secret, that one query gets an answer that depends on the secret."""
        tested = (1 + self._memory) / self.actions
        if self.horizon is None:
            return tested
        constant, decay = self._level(self.horizon)
        return min(1.0, tested + (constant + decay * self.rho) / 3)

    def success_bound(self, queries: float) -> float:
        """Bound the chance that any planner names a uniform secret after this many queries of the noisy tree.

        Until a query leaks, all secrets give the same answers, and the planner can only guess.
        """
        return min(1.0, 1 / self.actions + queries * self.leak)
