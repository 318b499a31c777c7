"""Worlds made of a finite model, whose values are exact."""

from importlib.metadata import distribution

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.instances.worlds.world import Columns, Step, StochasticRule, World
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.solver import solve


class Tabular(World):
    """States are labels. Entering a state of `endings` terminates, and pays that state's entry of `prizes`."""

    def __init__(
        self,
        transitions: Floats,
        rewards: Floats,
        starts: Floats,
        endings: Bools,
        prizes: Floats,
        gamma: float,
        noise: float,
    ) -> None:
        self.transitions, self.rewards, self.starts, self.endings = transitions, rewards, starts, endings
        self.prizes, self.gamma, self.noise = prizes, gamma, noise
        self.actions = tuple(range(rewards.shape[1]))
        self.labels = np.array([f"s{index:04}" for index in range(len(starts))])
        # One sorted array holds every cumulative distribution, so that a draw is a binary search.
        cumulative = transitions.reshape(-1, len(starts)).cumsum(axis=1)
        self._ladder = (cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]).ravel()
        self._mean_rewards = np.where(endings[:, None], 0, rewards + transitions @ prizes)
        absorbing = np.where(endings[:, None, None], np.eye(len(starts))[:, None], transitions)
        self.best = solve(FiniteMDP(absorbing, self._mean_rewards, gamma=min(gamma, 1 - 1e-7))).actions

    def seen(self, index: Ints) -> Columns:
        return {"state": self.labels[index]}

    def index(self, state: Columns) -> Ints:
        return np.searchsorted(self.labels, state["state"].astype(str))

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return self.seen(rng.choice(len(self.starts), episodes, p=self.starts))

    def step(self, state: Columns, action: Ints, rng: np.random.Generator) -> Step:
        index = self.index(state)
        pair = index * len(self.actions) + action
        following = np.searchsorted(self._ladder, pair + rng.random(len(pair)), side="right") % len(self.starts)
        reward = self.rewards[index, action] + self.prizes[following] + rng.normal(0, self.noise, len(pair))
        return self.seen(following), reward, self.endings[following]

    def habit(self, state: Columns) -> Ints:
        return self.index(state) % len(self.actions)

    def proposal(self, state: Columns) -> Ints:
        return self.best[self.index(state)]

    def exact_value(self, policy: StochasticRule) -> float:
        live = np.flatnonzero(~self.endings)
        probabilities = policy(self.seen(live))
        chain = np.einsum("sa,sat->st", probabilities, self.transitions[live])[:, live]
        earned = (probabilities * self._mean_rewards[live]).sum(axis=1)
        return float(self.starts[live] @ np.linalg.solve(np.eye(len(live)) - self.gamma * chain, earned))


class Garnet(Tabular):
    """A random model in which each action leads to one of four states."""

    length = 40

    def __init__(self, states: int = 30, actions: int = 4, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        transitions = np.zeros((states * actions, states))
        for row in transitions:
            row[rng.choice(states, 4, replace=False)] = rng.dirichlet(np.ones(4))
        starts, nowhere = np.full(states, 1 / states), np.zeros(states, bool)
        rewards = rng.random((states, actions))
        super().__init__(
            transitions.reshape(states, actions, -1), rewards, starts, nowhere, np.zeros(states), 0.95, 0.5
        )


class Sepsis(Tabular):
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024), read from the `icu-sepsis` package. The value is survival."""

    length = 500
    _DEATH, _SURVIVAL = 713, 714

    def __init__(self) -> None:
        with np.load(str(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz"))) as model:
            transitions, starts, self._clinicians = model["tx_mat"], model["d_0"], model["expert_policy"]
        states = np.arange(len(starts))
        no_rewards, prizes = np.zeros(self._clinicians.shape), (states == self._SURVIVAL).astype(float)
        super().__init__(transitions, no_rewards, starts, states >= self._DEATH, prizes, 1.0, 0.0)

    def clinicians(self, state: Columns) -> Floats:
        return np.asarray(self._clinicians[self.index(state)])

    def habit(self, state: Columns) -> Ints:
        return self.clinicians(state).argmax(axis=1)
