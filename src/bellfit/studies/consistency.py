"""A guess that stays consistent predicts its own policy's value."""

import math
from dataclasses import replace

import numpy as np

from bellfit.instances.random_problems import random_problem
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.planning.lookahead import Look, Lookahead, act_in, play
from bellfit.planning.task import Task
from bellfit.simulators.finite import FiniteSimulator
from bellfit.simulators.meter import Counted
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most

STATEMENT = (
    "If rollouts of a guess's policy meet no residual above tau, that policy earns what the guess predicts, to "
    "within about H tau."
)
SOURCE = "Proposal, Lemma 5.6"
KIND = "run"

_WIDTH = 20


def run(*, seed: int = 0, guesses: int = 20, rollouts: int = 100, horizon: int = 5, greedy: bool = False) -> Finding:
    """With `greedy` the rollouts pass, but the policy that is then played takes the best-looking action instead."""
    rng = np.random.default_rng(seed)
    mdp = random_problem(_WIDTH, rng, layers=horizon, successors=1, gamma=1.0).mdp
    simulator = FiniteSimulator(mdp, rng)
    states = np.arange(mdp.n_states)
    steps = states // _WIDTH
    one_hot = np.eye(mdp.n_states)
    task = Task.checked(lambda state, step: one_hot[state], 0, horizon, 1.0, False)
    expert = rng.integers(2, size=mdp.n_states)
    values = evaluate_policy(mdp, expert).v
    missed = math.log(guesses / 0.01) / rollouts  # bounds the probability of a residual that all the rollouts missed
    rows = []
    for scale in np.geomspace(1e-4, 0.1, guesses):
        guess = values + scale * (horizon - steps + rng.normal(size=mdp.n_states) * ~mdp.terminal / 4)
        policy = Lookahead(task, guess)
        tau = _largest_residual(Counted(simulator), policy, rollouts)
        played = replace(policy, greedy=greedy)
        actions = [act_in(simulator, played, state, int(steps[state]), rng) for state in range(mdp.n_states - 1)]
        earned = evaluate_policy(mdp, np.array([*actions, 0])).start_value
        # No state's most consistent action has a larger residual than the expert's has somewhere.
        residuals = mdp.stage().backup(guess, 1.0) - guess[:, None]
        largest = np.abs(residuals[states, expert]).max()
        rows.append((tau, abs(earned - mdp.start @ guess), horizon * (tau + missed * largest), largest))
    taus, errors, ceilings, experts = np.array(sorted(rows)).T
    return Finding(
        [
            at_most(
                "largest error of a prediction, as a share of its bound",
                measured=(errors / ceilings).max(),
                predicted=1,
            ),
            at_most(
                "largest tau, as a share of the residual of the expert's actions",
                measured=(taus / experts).max(),
                predicted=1,
                tolerance=1e-6,
            ),
        ],
        f"Perturbs an expert's value on a random model in {guesses} ways, rolls each guess out {rollouts} times with "
        "DELPHI's own look-ahead, and compares its prediction with the exact value of its policy. The lemma is "
        "informal. The bound here comes from adding up the residuals, with a term for the states that the rollouts "
        "missed.",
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


def _largest_residual(simulator: Counted, policy: Lookahead, rollouts: int) -> float:
    residuals = []

    def watch(look: Look) -> None:
        residuals.append(abs(look.residuals[look.best]))

    for _ in range(rollouts):
        play(simulator, policy, policy.task.start(simulator), policy.task.horizon or 0, watch)
    return max(residuals)
