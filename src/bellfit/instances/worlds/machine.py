"""The demo's problem: when to replace a worn machine."""

import numpy as np

from bellfit.base.arrays import Ints
from bellfit.instances.worlds.world import Columns, Step, World, never


class Machine(World):
    """Each week a machine earns less as it wears, and may break down. A heavy load wears it faster.

    The crew in the log replaces late, and now and then on a whim.
    """

    actions = ("keep", "replace")
    gamma = 0.95
    length = 40

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"wear": rng.uniform(0, 4, episodes).round(2), "load": rng.choice(["light", "heavy"], episodes)}

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        size, heavy = len(action), state["load"] == "heavy"
        wear = np.where(action == 1, 0.0, state["wear"])
        breaks = rng.random(size) < (wear / 12) ** 3
        reward = 10 - 0.6 * wear - 15 * action - 30 * breaks + rng.normal(0, 1, size)
        worn = np.minimum(wear + rng.gamma(4, np.where(heavy, 0.25, 0.12)), 10)
        load = np.where(heavy ^ (rng.random(size) < 0.1), "heavy", "light")
        return {"wear": np.where(breaks, 0, worn).round(2), "load": load}, reward.round(2), never(action)

    def habit(self, state: Columns) -> Ints:
        return (state["wear"] > 8).astype(int)

    def proposal(self, state: Columns) -> Ints:
        return (state["wear"] > 3.5).astype(int)
