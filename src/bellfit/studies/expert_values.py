"""An expert with linear values must be asked about sqrt(d) times."""

import math

import numpy as np

from bellfit.instances.hypercube import Hypercube, random_corner, secret_count, winning_count
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal
from bellfit.studies.frame.measures import exact, slope

STATEMENT = (
    "With a polynomial budget of samples, matching an expert whose value is linear takes about sqrt(d) questions, up "
    "to logarithms."
)
SOURCE = "Proposal, Theorem 5.5"


def _questions_needed(bits: int) -> float:
    """Return the least q at which bits^q answers, each followed by bits^2 guesses, can cover half the secrets."""
    return (math.log(secret_count(bits)) - math.log(2 * bits**2 * winning_count(bits))) / math.log(bits)


def _follow_expert(cube: Hypercube) -> tuple[int, float]:
    """Return the questions asked until the expert repeats an action, and the return's shortfall from psi . theta."""
    simulator = cube.simulator()
    ended = False
    answers: list[int] = []
    state = simulator.start()
    promised = float(cube.state_features(state) @ cube.theta)
    while not ended:
        if len(set(answers)) == len(answers):
            answers.append(cube.expert(state))
        state, reward, ended, _ = simulator.step(answers[-1])
    return len(answers), promised - reward


def run(*, seed: int = 0, bits: int = 5, degree: int = 2) -> Finding:
    """Only the features up to `degree` are used."""
    rng = np.random.default_rng(seed)
    cube, large = (
        Hypercube(random_corner(size, rng), rounds, quadratic=False) for size, rounds in ((bits, 2), (64, 64))
    )
    table = cube.tabulate()
    values = evaluate_policy(table.mdp, table.of_states(cube.expert)).v
    questions, shortfall = _follow_expert(large)

    sizes = [256, 512, 1024, 2048]
    dimensions = np.array([1 + size * (size + 1) // 2 for size in sizes])
    needed = np.array([_questions_needed(size) for size in sizes])
    return Finding(
        [
            exact(
                "largest |expert's value - psi . theta|",
                table.of_states(cube.state_features) @ (cube.theta * (cube.degrees <= degree)),
                values,
            ),
            equal(
                "exponent of d in (questions needed * ln d)",
                measured=slope(dimensions, needed * np.log(dimensions)),
                predicted=0.5,
                tolerance=0.15,
            ),
            at_most(
                f"questions that suffice at d = {len(large.theta):,}",
                measured=questions,
                predicted=math.sqrt(2 * len(large.theta)),
            ),
            equal("loss of the learner that asks them", measured=shortfall, predicted=0),
        ],
        "An experiment cannot prove a lower bound, and this instance is a reconstruction. The exact solver confirms "
        "that the expert's value is linear. An answer names one of p actions, so counting gives exactly how many are "
        "needed before p^2 guesses can cover half the secrets. The count ignores the final draw, which fades with "
        "the rounds, and the theorem's margin of 0.01 is not checked.",
        lines(
            dimensions,
            {"needed, by counting": needed},
            {"enough: sqrt(2 d)": np.sqrt(2 * dimensions)},
            xlabel="dimension",
            ylabel="questions",
            logx=True,
            logy=True,
        ),
    )
