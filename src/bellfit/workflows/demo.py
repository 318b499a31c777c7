"""The main job on a simulated log, where the true values are known."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bellfit.base.progress import Progress, silent
from bellfit.instances.worlds.machine import Machine
from bellfit.workflows.learn import learn
from bellfit.workflows.result import Result

_EPISODES = 500
_WHIMS = 0.3  # the chance that the crew tosses a coin
_ROLLOUTS = 10_000  # The true values then have a standard error of about 0.2.


@dataclass(frozen=True, eq=False)
class Demo:
    table: pl.DataFrame
    result: Result
    truth: dict[str, float]  # for each of the result's three intervals, by its name


def demo_log(seed: int) -> pl.DataFrame:
    """Draw a log of machine maintenance."""
    world = Machine()
    rng = np.random.default_rng(seed).spawn(2)[0]
    table = world.table(world.following(world.habit, _WHIMS), _EPISODES, rng)
    return table.drop("propensity")  # Few real logs have one.


def run_demo(seed: int = 0, progress: Progress = silent) -> Demo:
    """Learn from a simulated log, and play both policies in the simulator."""
    world = Machine()
    truth_rng = np.random.default_rng(seed).spawn(2)[1]
    behaviour = world.following(world.habit, _WHIMS)
    table = demo_log(seed)
    result = learn(world.read(table), gamma=world.gamma, seed=seed, progress=progress)
    progress("playing both policies in the simulator", 0, 1)
    value, logged_value = (
        float(world.returns(policy, _ROLLOUTS, truth_rng).mean()) for policy in (world.acting(result.policy), behaviour)
    )
    return Demo(table, result, {"value": value, "logged_value": logged_value, "improvement": value - logged_value})
