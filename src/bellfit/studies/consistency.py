"""A guess that stays consistent predicts its own policy's value."""

import math

import numpy as np

from bellfit.instances.random_problems import random_problem
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.simulators.finite import FiniteSimulator
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = (
    "If rollouts of a guess's policy meet no residual above tau, that policy earns what the guess predicts, to "
    "within about H tau."
)
SOURCE = "Proposal, Lemma 5.6"
KIND = "run"


def run(*, seed: int = 0, guesses: int = 20, rollouts: int = 300, horizon: int = 5, greedy: bool = False) -> Finding:
    """With `greedy` the rollouts pass, but the policy that is then played takes the best-looking action instead."""
    rng = np.random.default_rng(seed)
    mdp = random_problem(20, rng, layers=horizon, gamma=1.0).mdp
    simulator = FiniteSimulator(mdp, rng)
    everywhere = np.arange(mdp.n_states)
    expert = evaluate_policy(mdp, rng.integers(2, size=mdp.n_states)).v
    steps_left = horizon - everywhere // 20
    missed = math.log(guesses / 0.01) / rollouts  # the most chance of a residual that all the rollouts missed
    rows = []
    for scale in np.geomspace(1e-4, 0.1, guesses):
        guess = expert + scale * (steps_left + rng.normal(size=mdp.n_states) * ~mdp.terminal / 4)
        residuals = mdp.stage().backup(guess, 1.0) - guess[:, None]
        consistent = np.abs(residuals).argmin(axis=1)
        sizes = np.abs(residuals).min(axis=1)
        tau = 0.0
        for _ in range(rollouts):
            state = simulator.start()
            for _ in range(horizon):
                tau = max(tau, sizes[state])
                state = simulator.step(consistent[state]).observation
        earned = evaluate_policy(mdp, residuals.argmax(axis=1) if greedy else consistent).start_value
        rows.append((tau, abs(earned - mdp.start @ guess), horizon * (tau + missed * sizes.max())))
    taus, errors, ceilings = np.array(sorted(rows)).T
    return Finding(
        [
            at_most(
                "largest error of a prediction, as a share of its bound",
                measured=(errors / ceilings).max(),
                predicted=1,
            )
        ],
        f"Perturbs an expert's value on a random model in {guesses} ways, rolls each guess out {rollouts} times, and "
        "compares its prediction with the exact value of its policy. The lemma is informal. The bound here comes "
        "from adding up the residuals, with a term for the states that the rollouts missed.",
        lines(
            taus,
            {"|predicted - earned|": errors},
            {"H tau, and the missed states": ceilings},
            xlabel="largest residual met, tau",
            ylabel="error",
            logx=True,
            logy=True,
        ),
    )
