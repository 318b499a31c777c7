"""A near-optimal policy for a world, by solving a fine grid of its simulator. It shares no code with the learners."""

import numpy as np
from scipy import sparse

import bellfit

DRAWS = 150
GRIDS = {
    "Stock": {"on_hand": np.arange(16)},
    "Machine": {"wear": np.linspace(0, 10, 101), "load": np.array(["heavy", "light"])},
    "Dosing": {"marker": np.linspace(-2, 5.5, 51), "level": np.linspace(-0.4, 2.8, 33)},
    "Offers": {"engagement": np.linspace(0, 1, 51), "segment": np.array(["business", "family", "student"])},
    "Pricing": {"seats": np.arange(25), "interest": np.linspace(-1.5, 1.5, 31)},
    "Adverts": {f"x{index}": np.linspace(-2.5, 2.5, 21) for index in range(3)},
    "Queue": {"waiting": np.arange(41), "rush": np.linspace(-2.5, 2.5, 26)},
    "Fishery": {"stock": np.linspace(0, 1.6, 81), "price": np.linspace(0.3, 2.5, 23)},
    "Boiler": {
        "room": np.linspace(10, 28, 55),
        "outside": np.linspace(-10, 20, 21),
        "tariff": np.array(["day", "night"]),
    },
}


def best_policy(world):
    if hasattr(world, "exact_value"):
        return world.following(world.proposal)
    grid, actions, rng = GRIDS[type(world).__name__], len(world.actions), np.random.default_rng(0)
    shape = [len(axis) for axis in grid.values()]

    def nearest(state):
        places = [
            np.searchsorted(axis, state[name].astype(str))
            if axis.dtype.kind == "U"
            else np.searchsorted((axis[1:] + axis[:-1]) / 2, state[name])
            for name, axis in grid.items()
        ]
        return np.ravel_multi_index(places, shape)

    states = int(np.prod(shape))
    pair = np.repeat(np.arange(states * actions), DRAWS)
    places = np.unravel_index(pair // actions, shape)
    state = world.start(len(pair), rng) | {
        name: axis[at] for (name, axis), at in zip(grid.items(), places, strict=True)
    }
    following, reward, ended = world.step(state, pair % actions, rng)
    # One more state absorbs the episodes that end.
    rows = np.append(pair, np.repeat(states * actions + np.arange(actions), DRAWS))
    targets = np.append(np.where(ended, states, nearest(following)), np.full(actions * DRAWS, states))
    transitions = sparse.csr_array((np.full(len(rows), 1 / DRAWS), (rows, targets)))
    rewards = np.vstack([reward.reshape(states, actions, DRAWS).mean(axis=2), np.zeros(actions)])
    length = {"horizon": world.horizon} if world.horizon else {"gamma": world.gamma}
    best = bellfit.solve(bellfit.FiniteMDP(transitions, rewards, **length)).actions
    return world.following(lambda state: best[state["step"], nearest(state)] if world.horizon else best[nearest(state)])
