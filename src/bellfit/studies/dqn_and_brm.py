"""DQN against residual minimisation, online and with a network."""

from typing import Literal

import numpy as np

from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.solver import solve
from bellfit.mdp.tabular import from_gymnasium
from bellfit.online.deep import DQN
from bellfit.studies.frame.charts import bars
from bellfit.studies.frame.finding import Finding, at_least, at_most
from bellfit.workflows.explore import explore

STATEMENT = (
    "Letting the gradient through the target turns DQN into BRM. It controls a deterministic system as well as DQN "
    "does, and a noisy one far worse."
)
SOURCE = "Slides, Checklist for a plausible construction"
KIND = "run"
NEEDS = ("optax", "neural")

_GAMMA = 0.97
_GRADIENTS: tuple[Literal["semi"], Literal["residual"]] = ("semi", "residual")


def _share_of_optimum(method: DQN, *, slippery: bool, episodes: int, seed: int) -> float:
    import gymnasium

    env = gymnasium.make("FrozenLake-v1", is_slippery=slippery)
    run = explore(env, episodes=episodes, method=method, seed=seed)
    model = from_gymnasium(env, gamma=_GAMMA)
    actions = np.array([run.act(state) for state in range(model.n_states - 1)] + [0])  # The last state is the end.
    return evaluate_policy(model, actions).start_value / solve(model).start_value


def run(*, seed: int = 0, runs: int = 5, episodes: int = 1500, noisy: bool = True) -> Finding:
    def medians(method: DQN) -> list[float]:
        seeds = range(seed * runs, (seed + 1) * runs)
        return [
            float(np.median([_share_of_optimum(method, slippery=ice, episodes=episodes, seed=each) for each in seeds]))
            for ice in (False, noisy)
        ]

    dqn, brm = (
        medians(DQN(gradient=gradient, gamma=_GAMMA, hidden=(32,), batch=32, every=1, rate=0.005, epsilon=0.3))
        for gradient in _GRADIENTS
    )
    return Finding(
        [
            at_least("DQN's share of the optimum, deterministic", measured=dqn[0], predicted=0.9),
            at_least("BRM's, deterministic", measured=brm[0], predicted=0.9),
            at_least("DQN's, noisy", measured=dqn[1], predicted=0.5),
            at_most("BRM's over DQN's, noisy", measured=brm[1] / max(dqn[1], 1e-9), predicted=0.5),
        ],
        f"Both learn FrozenLake for {episodes:,} episodes with the same network and settings, on firm and on slippery "
        f"ice. Each policy's value is exact, and the figures are medians of {runs} runs. The slides predict only the "
        "direction, so the thresholds are bellfit's own, as is the choice of problem.",
        bars(["deterministic", "noisy"], {"DQN": dqn, "BRM": brm}, ylabel="share of the optimal value"),
    )
