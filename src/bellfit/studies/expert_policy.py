"""An expert of whom only the policy is linear must be asked about d times."""

import numpy as np

from bellfit.instances.paths import SecretPath
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.solver import solve
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, equal
from bellfit.studies.frame.measures import exact

STATEMENT = (
    "If only the expert's policy is linear, a learner with a polynomial budget of samples needs about d questions."
)
SOURCE = "Proposal, Section 5"
KIND = "run"


def _finds_path(path: SecretPath, questions: int, episodes: int) -> bool:
    """Ask at the first steps, try other endings in turn, and name the next one if none has paid."""
    simulator = path.simulator()
    for ending in range(episodes + 1):
        state = simulator.start()
        for step in range(path.horizon):
            # Every episode meets the same first states, so these are the same few questions.
            state, reward, *_ = simulator.step(
                path.expert(state) if step < questions else ending >> step - questions & 1
            )
        if reward:
            return True
    return False


def run(*, seed: int = 0, dimension: int = 8, episodes: int = 3, secrets: int | None = None) -> Finding:
    """The secret is uniform over the first `secrets` paths, and by default over all."""
    family = [SecretPath(dimension, secret) for secret in range(secrets or 2**dimension)]
    path = family[np.random.default_rng(seed).integers(len(family))]
    table = path.tabulate()
    features = table.of_pairs(path.features)
    greedy = evaluate_policy(table.mdp, (features @ path.theta).argmax(axis=1))
    q = solve(table.mdp).q.ravel()
    fitted = features.reshape(len(q), -1) @ np.linalg.lstsq(features.reshape(len(q), -1), q)[0]

    budgets = np.arange(dimension + 1)
    successes = [np.mean([_finds_path(each, budget, episodes) for each in family]) for budget in budgets.tolist()]
    ceilings = np.minimum(1, (episodes + 1) * 2.0 ** (budgets - dimension))
    return Finding(
        [
            equal("value of the policy that is greedy for theta", measured=greedy.start_value, predicted=1),
            at_least("error of the least-squares fit to q*", measured=np.abs(fitted - q).max(), predicted=0.5),
            exact("largest distance of the learner's success from the ceiling", successes, ceilings),
        ],
        "An experiment cannot prove a lower bound. On this binary tree, which is bellfit's own, q answers and N "
        f"episodes can tell at most (N + 1) 2^q paths apart. A learner with {episodes} episodes is run against every "
        "secret, so its success is exact, and it meets that ceiling.",
        lines(
            budgets,
            {"ask, then try endings": successes},
            {"bound on any learner": ceilings},
            xlabel="questions",
            ylabel="chance to find the path",
        ),
    )
