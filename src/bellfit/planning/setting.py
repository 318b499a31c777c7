"""The checked arguments that DELPHI and TensorPlan share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.checks import check_count, check_positive
from bellfit.base.progress import Progress
from bellfit.planning.check import Starts, draw_starts
from bellfit.planning.task import Task, check_timing
from bellfit.simulators.access import with_resets
from bellfit.simulators.meter import Counted, Meter
from bellfit.simulators.protocols import Features

MAX_SAMPLES = 200_000_000
EPISODES = 300


@dataclass(frozen=True, eq=False)
class Setting:
    simulator: Counted
    task: Task
    starts: Starts
    bound: float
    epsilon: float
    episodes: int
    max_samples: int
    seed: int
    rng: np.random.Generator
    progress: Progress

    def is_negligible(self, allowance: float) -> bool:
        """Say whether features that miss by this much a step, as rounded ones do, still leave room for a match."""
        return 4 * allowance * self.task.effective_horizon <= self.epsilon / 4


def prepare(
    env: Any,
    features: Features,
    *,
    horizon: int | None,
    gamma: float,
    stationary: bool,
    bound: float,
    epsilon: float,
    episodes: int,
    meter: Meter,
    seed: int,
    progress: Progress,
) -> Setting:
    check_timing(horizon, gamma)
    bound, epsilon = check_positive("bound", bound), check_positive("epsilon", epsilon)
    episodes, max_samples = check_count("episodes", episodes), check_count("max_samples", meter.max_samples)
    seed = check_count("seed", seed, minimum=0)
    simulator_rng, rng = np.random.default_rng(seed).spawn(2)
    simulator = with_resets(env, simulator_rng, meter, horizon)
    task = Task.checked(features, simulator.start(), horizon, gamma, stationary)
    return Setting(
        simulator, task, draw_starts(simulator, task), bound, epsilon, episodes, max_samples, seed, rng, progress
    )
