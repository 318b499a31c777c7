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
import operator
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.checks import check_count
from bellfit.base.errors import InputError, LimitError
from bellfit.instances.interactive import Branch, Instance, State, final_reward

MAX_BITS = 1024
MAX_FEATURE_BITS = 64  # Above it the cube can be played, but its features are too many to list.


@cache
def _monomials(bits: int, degree: int) -> tuple[Ints, Ints]:
    """Return the monomials' bits, lowest degree first and padded with `bits`, and where multiplying takes each.

    The second array has a row for each monomial below the top degree, and columns for 1 and then each variable.
    """
    if bits > MAX_FEATURE_BITS:
        raise LimitError(f"The features of {bits} bits are too many to list. Use at most {MAX_FEATURE_BITS}.")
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
    check_count("bits", bits, minimum=2, maximum=MAX_BITS)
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
        check_count("the length of the secret", bits, minimum=2, maximum=MAX_BITS)
        check_count("rounds", rounds, maximum=1000)
        if set(secret) != {-1, 1} or list(secret).count(-1) not in secret_distances(bits):
            raise InputError("The secret must hold only -1 and 1, and at least a quarter of each.")
        self.secret = tuple(map(int, secret))
        self.rounds = rounds
        self.quadratic = quadratic
        self.actions = bits
        self.horizon = rounds * bits
        self._degree = 4 if quadratic else 2
        self.dimension = sum(math.comb(bits, degree) for degree in range(self._degree + 1))

    @cached_property
    def degrees(self) -> Ints:
        """The degree of each feature's monomial."""
        return np.sum(_monomials(self.actions, self._degree)[0] < self.actions, axis=1)

    @cached_property
    def _scales(self) -> Floats:
        """They keep |psi| <= 1 and |theta| < sqrt(e)."""
        return math.sqrt(self.actions) ** self.degrees

    @cached_property
    def theta(self) -> Floats:
        members = _monomials(self.actions, self._degree)[0]
        return np.append(self.secret, 1)[members].prod(axis=1) / self._scales

    def g(self, flips: int) -> float:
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
        return (stage + 1, prize * self.g(sum(flipped)), 0, *position, *[0] * self.actions)

    def end_of_round(self, flips: Bools) -> State:
        """Return the frozen state before a round's last step. `flips` is (rounds so far, bits): what each flipped."""
        prize = math.prod(map(self.g, flips[:-1].sum(axis=1).tolist()))
        position = 1 - 2 * (flips.sum(axis=0) % 2)
        return (len(flips) * self.actions, prize, 1, *position.tolist(), *flips[-1].astype(int).tolist())

    def is_near(self, corner: Sequence[int] | Ints) -> bool:
        """Tell whether a round that ends at this corner wins."""
        return self._distance(corner) < self.actions / 4

    def _distance(self, corner: Sequence[int] | Ints) -> int:
        return sum(map(operator.ne, corner, self.secret))

    def success_bound(self, queries: float) -> float:
        """Bound the probability that a planner names a corner near a uniform secret, from reachable states alone.

        Until a query ends a round near the secret, or a final draw pays, all secrets give the same answers.
        """
        near = winning_count(self.actions) / secret_count(self.actions)
        final_draw = self.g(math.ceil(self.actions / 4)) ** (self.rounds + 1)
        return min(1.0, near + queries * (near + final_draw))

    def branches(self, state: State, action: int) -> list[Branch]:
        following = self._moved(state, action)
        if following is None:
            return final_reward(0.0)
        if state[0] % self.actions == 0:
            _, prize, _, position, _ = self._parts(following)
            is_near = self.is_near(position)
            if is_near or state[0] == self.horizon:
                return final_reward(prize * self.g(self._distance(position)), bernoulli=not is_near)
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
        products = _monomials(self.actions, self._degree)[1]
        terms = np.outer(polynomial[: len(products)], linear)
        return np.asarray(np.bincount(products.ravel(), terms.ravel(), len(polynomial)), float)

    def features(self, state: State, action: int) -> Floats:
        """Return phi(s, a), with the expert's action value = phi . theta."""
        following = self._moved(state, action) if state[0] else None
        return np.zeros(len(self.theta)) if following is None else self.state_features(following)

    def starts(self) -> Sequence[State]:
        return [(1, 1.0, 0, *[1] * self.actions, *[0] * self.actions)]

    def limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [0, 0, 0, *[-1] * self.actions, *[0] * self.actions], [self.horizon, *[1] * (2 + 2 * self.actions)]
