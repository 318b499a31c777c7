"""Logs small enough to work by hand, and logs drawn from a model whose exact values are known."""

import numpy as np
import polars as pl

import bellfit


def table_of(*episodes, copies=1):
    """Each episode is a list of (state, action, reward), which ends with "end" if it terminated."""
    rows = []
    for number, episode in enumerate(episodes * copies):
        steps = [step for step in episode if step != "end"]
        for place, (state, action, reward) in enumerate(steps):
            last = place == len(steps) - 1
            flags = {"terminated": last and episode[-1] == "end", "truncated": last and episode[-1] != "end"}
            rows.append(
                {"episode": number, "step": place, "state": state, "action": action, "reward": float(reward)} | flags
            )
    return pl.DataFrame(rows)


def log_of(*episodes, copies=1):
    return bellfit.read_log(table_of(*episodes, copies=copies))


def always(action):
    return lambda states: [action] * len(states)


def exact_log(seed, states=5, actions=3, draws=4):
    """Return a log whose own model is exactly the returned (transitions, rewards), with numbers as states."""
    rng = np.random.default_rng(seed)
    following, rewards = rng.integers(states, size=(states, actions, draws)), rng.normal(size=(states, actions))
    state, action, _ = np.indices(following.shape).reshape(3, -1)
    table = {"x": state, "action": action, "reward": rewards[state, action], "next_x": following.ravel()}
    log = bellfit.read_log(table | {"terminated": np.zeros(len(state), bool)}, state=["x"])
    return log, np.eye(states)[following].mean(axis=2), rewards


def simulated(world, episodes, epsilon=0.6, seed=0):
    """Return a world's table of decisions, without the propensities."""
    return world.table(world.following(world.habit, epsilon), episodes, np.random.default_rng(seed)).drop("propensity")
