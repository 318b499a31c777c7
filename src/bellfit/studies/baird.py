"""The semi-gradient can diverge where residual minimisation cannot."""

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.batch.brm import descend, linear_brm
from bellfit.instances.linear_evaluation import BAIRD_START, baird
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

STATEMENT = (
    "With deterministic dynamics and a class that holds every function, DQN's semi-gradient can diverge while BRM "
    "converges."
)
SOURCE = "Slides, Checklist for a plausible construction; Baird (1995)"
KIND = "run"


def run(*, seed: int = 0, gamma: float = 0.99) -> Finding:
    star = baird(gamma)
    stride = 100
    log = star.log(7, seed=None)
    features = np.asarray(star.features)

    def error(theta: Floats) -> float:
        return float(np.sqrt(np.mean((features @ theta - star.q[:, 0]) ** 2)))

    curves = {}
    for name, through_target in (("semi-gradient", False), ("BRM", True)):
        path = [np.array(BAIRD_START)]
        for _ in range(10):
            path.append(
                descend(
                    log,
                    features[:, None],
                    through_target=through_target,
                    steps=stride,
                    rate=0.01,
                    gamma=gamma,
                    theta=path[-1],
                ).theta
            )
        curves[name] = [error(theta) for theta in path]
    matrix = features.T @ (features - gamma * (star.mdp.transitions @ features)) / 7
    linear = np.linalg.matrix_power(np.eye(8) - 0.01 * matrix, 10 * stride) @ BAIRD_START
    return Finding(
        [
            at_most(
                "least eigenvalue of the expected update",
                measured=np.linalg.eigvals(matrix).real.min(),
                predicted=-0.01,
            ),
            equal(
                "semi-gradient's error after 1,000 steps",
                measured=curves["semi-gradient"][-1],
                predicted=error(linear),
                tolerance=1e-6,
            ),
            at_most("BRM's error after 1,000 steps", measured=curves["BRM"][-1], predicted=curves["BRM"][0]),
            equal(
                "BRM's error at its minimum",
                measured=error(linear_brm(log, features[:, None], gamma=gamma, theta=BAIRD_START).theta),
                predicted=0,
                tolerance=1e-6,
            ),
        ],
        "Takes full-batch steps of both methods from Baird's starting point. The prediction comes from the power of "
        "the update's matrix. BRM's descent is very slow, so its limit is found by a direct solve.",
        lines(stride * np.arange(11), curves, xlabel="steps", ylabel="RMS error of the values", logy=True),
    )
