"""Hard with few actions (Weisz, Szepesvari and Gyorgy, 2022), and with few expert queries (Theorem 5.5).

Both are reconstructions. A position w in {-1, 1}^p starts at all ones, and action i flips bit i. An episode has rounds
of p steps. Repeating an action of the round freezes it, or ends the episode if fewer than p/4 bits have flipped.
A round that flips F bits multiplies the prize by g(F). A round that ends within p/4 of the secret corner pays
prize * g(distance) and ends the episode. The last round pays a Bernoulli draw with that mean wherever it ends.

A bit is fixed once it has flipped in the round, or the round is frozen. With X = F + the wrong bits not fixed, and
Y = the wrong bits fixed, the expert's value is prize * g(X) g(Y): a polynomial in the secret's bits.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError
from bellfit.instances.interactive import Branch, Instance, State, final_reward


@cache
def _monomials(bits: int, degree: int) -> tuple[Ints, Ints]:
    """Return the monomials' bits, lowest degree first and padded with `bits`, and where multiplying takes each.

    The second array has a row for each monomial below the top degree, and columns for 1 and then each variable.
    """
    sets = [each for size in range(degree + 1) for each in itertools.combinations(range(bits), size)]
    numbers = {sum(1 << bit for bit in each): number for number, each in enumerate(sets)}
    factors = [0, *(1 << bit for bit in range(bits))]
    products = [[numbers[mask ^ factor] for factor in factors] for mask in numbers if mask.bit_count() < degree]
    return np.array([each + (bits,) * (degree - len(each)) for each in sets]), np.array(products)


def secret_distances(bits: int) -> range:
    """Return how many bits of a secret may differ from the start."""
    return range(math.ceil(bits / 4), 3 * bits // 4 + 1)


def secret_count(bits: int) -> int:
    return sum(math.comb(bits, distance) for distance in secret_distances(bits))


def winning_count(bits: int) -> int:
    """Return how many corners lie within p/4 of a given one."""
    return sum(math.comb(bits, distance) for distance in range(math.ceil(bits / 4)))


def random_corner(bits: int, rng: np.random.Generator) -> Ints:
    """Draw a secret uniformly."""
    check_count("bits", bits, minimum=2, maximum=64)
    while True:
        corner = rng.choice([-1, 1], bits)
        if int(np.sum(corner < 0)) in secret_distances(bits):
            return corner


class Hypercube(Instance):
    """A state is (stage, prize, frozen, the p bits of w, p flags for the bits flipped in this round).

    With `quadratic`, g(z) = 1 - z/p + z (z - 1) / (2 p^2), the expert is optimal, and d is about p^4 / 24.
    Without it g(z) = 1 - z/p, the expert is not optimal, and d is about p^2 / 2.
    """

    horizon: int

    def __init__(self, secret: Sequence[int] | Ints, rounds: int, *, quadratic: bool = True) -> None:
        bits = len(secret)
        check_count("the length of the secret", bits, minimum=2, maximum=64)
        check_count("rounds", rounds, maximum=1000)
        if set(secret) != {-1, 1} or list(secret).count(-1) not in secret_distances(bits):
            raise InputError("The secret must hold only -1 and 1, and at least a quarter of each.")
        self.secret = tuple(map(int, secret))
        self.rounds = rounds
        self.quadratic = quadratic
        self.actions = bits
        self.horizon = rounds * bits
        members, self._products = _monomials(bits, 4 if quadratic else 2)
        self.degrees: Ints = np.sum(members < bits, axis=1)  # of each feature's monomial
        self._scales = math.sqrt(bits) ** self.degrees  # They keep |psi| <= 1 and |theta| < sqrt(e).
        self.theta: Floats = np.append(self.secret, 1)[members].prod(axis=1) / self._scales

    def _g(self, flips: int) -> float:
        return 1 - flips / self.actions + self.quadratic * flips * (flips - 1) / (2 * self.actions**2)

    def _parts(self, state: State) -> tuple[int, float, bool, State, State]:
        return (
            int(state[0]),
            state[1],
            bool(state[2]),
            tuple(state[3 : 3 + self.actions]),
            tuple(state[-self.actions :]),
        )

    def _moved(self, state: State, action: int) -> State | None:
        """Return where an action leads if no reward ends the episode, or None for a repeat that comes too early."""
        stage, prize, frozen, position, flipped = self._parts(state)
        if not frozen and not flipped[action]:
            position = (*position[:action], -position[action], *position[action + 1 :])
            flipped = (*flipped[:action], 1, *flipped[action + 1 :])
        elif sum(flipped) < self.actions / 4:
            return None
        else:
            frozen = True
        if stage % self.actions:
            return (stage + 1, prize, int(frozen), *position, *flipped)
        return (stage + 1, prize * self._g(sum(flipped)), 0, *position, *[0] * self.actions)

    def branches(self, state: State, action: int) -> list[Branch]:
        following = self._moved(state, action)
        if following is None:
            return final_reward(0.0)
        if state[0] % self.actions == 0:
            _, prize, _, position, _ = self._parts(following)
            distance = sum(bit != wanted for bit, wanted in zip(position, self.secret, strict=True))
            is_near = distance < self.actions / 4
            if is_near or state[0] == self.horizon:
                return final_reward(prize * self._g(distance), bernoulli=not is_near)
        return [Branch(1.0, 0.0, following)]

    def expert(self, state: State, step: int = 0) -> int:
        """Flip the lowest wrong bit that is not fixed, and then repeat an action."""
        *_, position, flipped = self._parts(state)
        wrong = (bit for bit in range(self.actions) if position[bit] != self.secret[bit] and not flipped[bit])
        return next(wrong, flipped.index(max(flipped)))

    def state_features(self, state: State, step: int = 0) -> Floats:
        """Return psi(s), with the expert's value = psi . theta at every state that can be reached."""
        _, prize, frozen, position, flipped = self._parts(state)
        fixed = np.logical_or(flipped, frozen)
        halves = np.divide(position, -2)  # A bit is wrong by (1 - w_i secret_i) / 2.
        unfixed_count = np.append(sum(flipped) + np.sum(~fixed) / 2, halves * ~fixed)
        fixed_count = np.append(np.sum(fixed) / 2, halves * fixed)
        polynomial: Any = prize * (self.degrees == 0)
        for count in (unfixed_count, fixed_count):
            once = self._times(polynomial, count)
            polynomial = polynomial - once / self.actions
            if self.quadratic:
                polynomial += (self._times(once, count) - once) / (2 * self.actions**2)
        return polynomial * self._scales

    def _times(self, polynomial: Floats, linear: Floats) -> Floats:
        terms = np.outer(polynomial[: len(self._products)], linear)
        return np.asarray(np.bincount(self._products.ravel(), terms.ravel(), len(polynomial)), float)

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a), with the expert's action value = phi . theta."""
        following = self._moved(state, action) if state[0] else None
        return np.zeros(len(self.theta)) if following is None else self.state_features(following)

    def starts(self) -> Sequence[State]:
        return [(1, 1.0, 0, *[1] * self.actions, *[0] * self.actions)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0, 0, 0, *[-1] * self.actions, *[0] * self.actions], [self.horizon, *[1] * (2 + 2 * self.actions)]
