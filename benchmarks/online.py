"""LSVI-UCB beside rlberry's, the cost of an episode over a long run, and `explore` with its defaults.

Needs .peers/online: see peers/online.txt. Both sides get the same environment and features, and are timed in
CPU-seconds. The peer runs in its own interpreter, which is why bellfit is imported only inside functions.
`python benchmarks/online.py stock` runs only the stock environments, and needs no peer.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from tables import print_header, print_row

PEER = Path(__file__).parents[1] / ".peers/online/bin/python"
EPISODES, SEEDS = 200, (0, 1)
# The peer's bonus and ridge of least regret, of 11 tried on each problem. It is also told the largest return.
PEER_SETTINGS = {"deep sea": (0.03, 1.0), "linear MDP": (0.3, 3.0)}


class World(gymnasium.Env):
    """A finite MDP with features. It adds up the exact loss V* - Q* of each action, whose mean is the regret."""

    reward_range = (0.0, 1.0)

    def __init__(self, name, seed):
        rng = np.random.default_rng(seed)
        if name == "deep sea":
            self.horizon = size = 8
            states = size * size + 1
            chances, self.rewards = np.zeros((states, 2, states)), np.zeros((states, 2))
            chances[-1, :, -1], self.features = 1, np.zeros((states, 2, 2 * size * size))
            self.features[:-1] = np.eye(2 * size * size).reshape(-1, 2, 2 * size * size)
            for row, column in np.ndindex(size, size):
                state, right = row * size + column, rng.integers(2)
                for action, target in ((right, min(column + 1, size - 1)), (1 - right, max(column - 1, 0))):
                    chances[state, action, min((row + 1) * size + target, states - 1)] = 1
                self.rewards[state, right] = (column == size - 1) - 0.01 / size
        else:
            self.horizon, states, dimension = 8, 30, 8
            self.features = rng.dirichlet(np.full(dimension, 0.3), (states, 3))
            chances = self.features @ rng.dirichlet(np.full(states, 0.1), dimension)
            self.rewards = self.features @ rng.random(dimension)
        self.observation_space = gymnasium.spaces.Discrete(states)
        self.action_space = gymnasium.spaces.Discrete(self.rewards.shape[1])
        values, self.losses = np.zeros(states), []
        for _ in range(self.horizon):
            q = self.rewards + chances @ values
            values = q.max(axis=1)
            self.losses.insert(0, values[:, None] - q)
        self.largest_return = 1.0 if name == "deep sea" else float(self.horizon)
        self.sums, self.rng, self.regret = chances.cumsum(axis=2), rng, 0.0

    def reset(self, *, seed=None, options=None):
        self.state = self.steps = 0
        return 0, {}

    def step(self, action):
        reward = self.rewards[self.state, action]
        self.regret += self.losses[self.steps][self.state, action]
        self.state = int(self.sums[self.state, action].searchsorted(self.rng.random()))
        self.steps += 1
        return self.state, reward, False, self.steps == self.horizon, {}


def run_peer(name, seed, bonus, ridge, episodes=EPISODES):
    from rlberry_scool.agents.linear import LSVIUCBAgent

    world = World(name, seed)

    class Features:
        shape = world.features.shape[2:]

        def map(self, observation, action):
            return world.features[observation, action]

    settings = {"gamma": 1.0, "bonus_scale_factor": bonus, "reg_factor": ridge, "copy_env": False}
    agent = LSVIUCBAgent(world, world.horizon, lambda env: Features(), **settings)
    agent.v_max = world.largest_return
    agent.set_writer(None)
    start = time.process_time()
    agent.fit(episodes)
    return time.process_time() - start, world.regret


def run_bellfit(name, seed, episodes=EPISODES, **settings):
    import bellfit

    world = World(name, seed)
    settings = {"features": lambda state, step: world.features[state]} | settings
    explore, start = bellfit.explore, time.process_time()
    explore(world, horizon=world.horizon, episodes=episodes, seed=seed, **settings)
    return time.process_time() - start, world.regret


def side_by_side():
    import bellfit

    print(f"First call, with imports and any compiling: {run_bellfit('linear MDP', 0, 5)[0]:.1f} s")
    print_header("problem", "bellfit's settings", "episodes/s", "rlberry", "ratio", "regret", "rlberry's regret")
    for name in PEER_SETTINGS:
        printed = subprocess.run([PEER, __file__, name], capture_output=True, text=True, check=True).stdout
        peer_seconds, peer_regret = np.mean(json.loads(printed.splitlines()[-1]), axis=0)
        for label, method in (("default", "auto"), ("stationary, as rlberry assumes", bellfit.LSVI(stationary=True))):
            seconds, regret = np.mean([run_bellfit(name, seed, method=method) for seed in SEEDS], axis=0)
            print_row(
                name,
                label,
                f"{EPISODES / seconds:,.0f}",
                f"{EPISODES / peer_seconds:.1f}",
                f"{peer_seconds / seconds:,.0f}",
                f"{regret:.1f}",
                f"{peer_regret:.1f}",
            )


def cost_over_time():
    print_header("method", "microseconds an episode, 2,000 to 4,000", "17,000 to 19,000")
    for method, settings in (("lsvi-ucb", {}), ("ucbvi", {"features": None})):
        clock = []
        run_bellfit("linear MDP", 0, 20_000, progress=lambda *_, at=clock: at.append(time.process_time()), **settings)
        print_row(method, f"{500 * (clock[4000] - clock[2000]):.0f}", f"{500 * (clock[19_000] - clock[17_000]):.0f}")


def defaults():
    import bellfit
    from bellfit.instances.online.deep_sea import DeepSea

    print_header("deep sea 20, 500 episodes, 10 seeds", "solved", "latest first reward", "most unpaid episodes")
    for method in ("auto", "epsilon-greedy"):
        runs = [
            bellfit.explore(DeepSea(20, seed=s), horizon=20, episodes=500, method=method, seed=s) for s in range(10)
        ]
        paid = np.array([run.returns > 0.5 for run in runs])
        first = paid.argmax(axis=1).max() + 1 if paid.any(axis=1).all() else f"never in {(~paid.any(axis=1)).sum()}"
        print_row(method, paid[:, -1].sum(), first, (~paid).sum(axis=1).max())
    env, start = gymnasium.make("FrozenLake8x8-v1"), time.process_time()
    run = bellfit.explore(env, episodes=10_000)
    seconds = time.process_time() - start
    value = exact_value(env, run)
    print(f"\nFrozenLake 8x8, 10,000 episodes in {seconds:.0f} s: exact value {value:.4f} of {run.optimum:.4f}")


def stock(seeds=5):
    """`explore` with its defaults. Where the model is known, the return is the policy's exact value."""
    import bellfit

    print_header("environment", "method", "returns", "optimum", "most CPU seconds")
    for name in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "Taxi-v4"):
        returns = []
        seconds = []
        for seed in range(seeds):
            env = gymnasium.make(name)
            start = time.process_time()
            run = bellfit.explore(env, seed=seed)
            seconds.append(time.process_time() - start)
            returns.append(run.final_return if run.optimum is None else exact_value(env, run))
        print_row(name, run.method, f"{min(returns):.2f} to {max(returns):.2f}", run.optimum, f"{max(seconds):.0f}")


def exact_value(env, run):
    import bellfit

    mdp = bellfit.read_model(env, horizon=run.horizon)
    steps, states = np.indices((run.horizon, mdp.n_states)).reshape(2, -1)
    actions = np.reshape(run.policy.act({"obs": states, "step": steps}), (run.horizon, -1))
    return bellfit.evaluate_policy(mdp, actions).start_value


if __name__ == "__main__":
    if sys.argv[1:] == ["stock"]:
        stock()
    elif len(sys.argv) > 1:
        print(json.dumps([run_peer(sys.argv[1], seed, *PEER_SETTINGS[sys.argv[1]]) for seed in SEEDS]))
    else:
        side_by_side()
        cost_over_time()
        defaults()
        stock()
