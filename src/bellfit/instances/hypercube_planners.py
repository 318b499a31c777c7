"""Ways to get near the hypercube's secret through a generative model. They query only states that can be reached.

`layout` gives the rules. Its own secret plays no part, so it may be any member of the family.
"""

import math
from collections.abc import Callable

import numpy as np

from bellfit.base.arrays import Bools, Ints
from bellfit.base.errors import InputError
from bellfit.instances.hypercube import Hypercube
from bellfit.instances.interactive import State
from bellfit.simulators.protocols import Generative


def guess_corner(
    simulator: Generative, layout: Hypercube, guesses: int, rng: np.random.Generator, known: Bools | None = None
) -> Ints | None:
    """End the first round at random corners, and return one that pays. `known` says which first bits to flip."""
    if layout.rounds < 2:
        raise InputError("Guessing needs two rounds, because the last one pays at any corner.")
    for _ in range(guesses):
        flips = rng.random(layout.actions) < 0.5
        if known is not None:
            flips[: len(known)] = known
        simulator.place(layout.end_of_round(flips[None]))
        if simulator.step(0).reward > 0:
            return np.where(flips, -1, 1)
    return None


def questions_until_near(
    simulator: Generative, layout: Hypercube, expert: Callable[[State], int], guesses: int, rng: np.random.Generator
) -> float:
    """Follow the expert, and make `guesses` after each answer. Return the questions until one pays, or infinity.

    The expert flips the lowest wrong bit, so an answer settles every bit up to it.
    """
    state = simulator.start()
    flipped = np.zeros(layout.actions, bool)
    for asked in range(1, layout.actions + 1):
        answer = expert(state)
        is_done = flipped[answer]
        flipped[answer] = True
        if guess_corner(simulator, layout, guesses, rng, flipped if is_done else flipped[: answer + 1]) is not None:
            return asked
        if is_done:
            break
        simulator.place(state)
        state = simulator.step(answer).observation
    return math.inf


def regress_corner(simulator: Generative, layout: Hypercube, queries: int) -> Ints:
    """Sample the final draw at each neighbour of one corner. The neighbours that pay more are nearer the secret."""
    bits = layout.actions
    if bits < 4 or queries < bits:
        raise InputError(f"This planner needs 4 bits or more, and a query for each. It has {bits} and {queries}.")
    # Rounds that flip as few bits as they may keep the most of the prize.
    fewest = math.ceil(bits / 4)
    flips = np.tile(np.arange(bits) < fewest, (layout.rounds, 1))
    flips[-1, fewest] = True
    centre = np.where(flips.sum(axis=0) % 2, -1, 1)
    means = np.empty(bits)
    for bit in range(bits):
        flips[-1, bit] ^= True
        simulator.place(layout.end_of_round(flips))
        draws = simulator.sample(0, queries // bits)
        means[bit] = draws.rewards @ draws.counts / draws.counts.sum() / layout.g(int(flips[-1].sum()))
        flips[-1, bit] ^= True
    return np.where(means > (means.min() + means.max()) / 2, -centre, centre)
