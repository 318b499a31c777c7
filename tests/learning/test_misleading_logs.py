"""`learn` where the state alone would mislead it. Each policy is played in its world."""

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.instances.worlds.amounts import Dose, Regulator
from bellfit.instances.worlds.misleading import Fatigue, TwoStage
from bellfit.instances.worlds.scenario import usual


@pytest.mark.parametrize("world", [TwoStage(), Fatigue(), Dose(), Regulator()], ids=lambda world: type(world).__name__)
def test_the_policy_closes_most_of_the_gap(world):
    result = bellfit.learn(world.read(world.table(np.random.default_rng(0))), gamma=world.gamma)
    value, logged, best = (
        world.value(rule, episodes=3000) for rule in (world.acting(result.policy), usual, world.optimum)
    )
    assert value - logged > 0.85 * (best - logged)
    assert result.improvement.low < value - logged < result.improvement.high


def test_without_history_the_policy_reads_the_row_alone_and_is_scored_truly():
    world = TwoStage()
    result = bellfit.learn(world.read(world.table(np.random.default_rng(0))), history=False)
    assert result.policy.history_columns == []
    assert result.value.low < world.value(world.acting(result.policy), episodes=20_000) < result.value.high


def confounded(rows=6000):
    """The action helps where x > 0. A site's level adds to the reward, and makes the action likelier."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    level = rng.integers(2, size=rows)
    chance = np.where(level, 0.8, 0.2)
    action = rng.random(rows) < chance
    reward = 2 * level + action * x + rng.normal(0, 0.5, rows)
    columns = {"x": x, "site": level, "action": 1 * action, "reward": reward}
    return pl.DataFrame(columns | {"propensity": np.where(action, chance, 1 - chance)})


@pytest.mark.parametrize(("dropped", "options"), [("propensity", {"adjust": ["site"]}), ("site", {})])
def test_confounding_is_taken_out_of_a_policy_of_the_state_alone(dropped, options):
    result = bellfit.learn(bellfit.read_log(confounded().drop(dropped), horizon=1, **options), method="linear")
    assert result.policy.state_columns == ["x"]
    # A confounded fit acts from x = -1.2 on.
    assert result.policy.act({"x": [-0.3, 0.3]}) == [0, 1]
    assert result.improvement.low < 0.399 < result.improvement.high


def test_three_amounts_are_enough():
    dose = np.arange(300) % 3
    reward = -((dose - 1) ** 2) + np.random.default_rng(0).normal(0, 0.1, 300)
    log = bellfit.read_log({"x": np.arange(300) % 7, "action": dose, "reward": reward}, horizon=1, continuous=True)
    assert bellfit.learn(log).policy.act({"x": [2]}) == [1]
