"""An expert with linear values must be asked about sqrt(d) times."""

import math
from collections.abc import Sequence

import numpy as np

from bellfit.instances.hypercube import Hypercube, random_corner, secret_count, winning_count
from bellfit.instances.hypercube_planners import questions_until_near
from bellfit.mdp.evaluation import evaluate_policy
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import exact, slope

STATEMENT = (
    "With a polynomial budget of samples, matching an expert whose value is linear takes about sqrt(d) questions, up "
    "to logarithms."
)
SOURCE = "Proposal, Theorem 5.5"
KIND = "run"

_GUESSES = 16  # after each answer


def _questions_needed(bits: int) -> float:
    """Return the least q at which bits^q answers, with the learner's guesses, can cover half the secrets."""
    guesses = _GUESSES * bits
    return (math.log(secret_count(bits)) - math.log(2 * guesses * winning_count(bits))) / math.log(bits)


def _questions_asked(bits: int, runs: int, knows_secret: bool, rng: np.random.Generator) -> float:
    asked = []
    for _ in range(runs):
        cube, other = (Hypercube(random_corner(bits, rng), 2, quadratic=False) for _ in range(2))
        expert = cube.expert if knows_secret else other.expert
        asked.append(questions_until_near(cube.simulator(rng), other, expert, _GUESSES, rng))
    return float(np.mean(asked))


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


def run(
    *,
    seed: int = 0,
    bits: int = 5,
    degree: int = 2,
    sizes: Sequence[int] = (96, 192, 384, 768),
    runs: int = 3,
    knows_secret: bool = True,
) -> Finding:
    """Only the features up to `degree` are used."""
    rng = np.random.default_rng(seed)
    cube = Hypercube(random_corner(bits, rng), 2, quadratic=False)
    table = cube.tabulate()
    values = evaluate_policy(table.mdp, table.of_states(cube.expert)).v
    large = Hypercube(random_corner(64, rng), 64, quadratic=False)
    questions, shortfall = _follow_expert(large)

    dimensions = np.array([1 + size * (size + 1) // 2 for size in sizes])
    needed = np.array([_questions_needed(size) for size in sizes])
    asked = np.array([_questions_asked(size, runs, knows_secret, rng) for size in sizes])
    return Finding(
        [
            exact(
                "largest |expert's value - psi . theta|",
                table.of_states(cube.state_features) @ (cube.theta * (cube.degrees <= degree)),
                values,
            ),
            equal(
                "exponent of d in the questions that the learner asked",
                measured=slope(dimensions, asked) if np.isfinite(asked).all() else math.inf,
                predicted=0.5,
                tolerance=0.2,
            ),
            at_least(f"its questions at d = {dimensions[-1]:,}", measured=asked[-1], predicted=needed[-1]),
            at_most(
                f"questions that match the expert at d = {large.dimension:,}",
                measured=questions,
                predicted=math.sqrt(2 * large.dimension),
            ),
            equal("loss of the learner that asks them", measured=shortfall, predicted=0),
        ],
        "An experiment cannot prove a lower bound, and this instance is a reconstruction. The exact solver confirms "
        f"that the expert's value is linear. A learner follows the expert, makes {_GUESSES} guesses after each answer, "
        "and stops at its first reward. An answer names one of p actions, so counting gives a floor for any learner "
        "with that budget. The count ignores the final draw, which fades with the rounds, and the theorem's margin of "
        "0.01 is not checked.",
        lines(
            dimensions,
            {"ask and guess": asked},
            {"floor, by counting": needed, "enough: sqrt(2 d)": np.sqrt(2 * dimensions)},
            xlabel="dimension",
            ylabel="questions",
            logx=True,
            logy=True,
        ),
    )
