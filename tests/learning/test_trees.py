from itertools import product

import numpy as np
import polars as pl
import pytest
from tiny_logs import simulated

import bellfit
from bellfit.base.errors import InputError
from bellfit.instances.worlds.business import Stock
from bellfit.learning.tree_search import TreeSearch
from bellfit.logs.schema import Schema, StateColumn


def best_by_enumeration(states, scores, depth, min_rows):
    best = scores.sum(axis=0).max()
    cuts = [(column, value) for column in range(states.shape[1]) for value in np.unique(states[:, column])]
    for (column, value), empty_passes in product(cuts if depth else [], (False, True)):
        passes = np.where(np.isnan(states[:, column]), empty_passes, states[:, column] <= value)
        if min(passes.sum(), (~passes).sum()) >= min_rows:
            sides = (best_by_enumeration(states[side], scores[side], depth - 1, min_rows) for side in (passes, ~passes))
            best = max(best, sum(sides))
    return best


@pytest.mark.parametrize(("seed", "depth"), list(product(range(4), (1, 2))))
def test_the_search_finds_what_enumeration_does(seed, depth):
    rng = np.random.default_rng(seed)
    states = 1.0 * rng.integers(5, size=(100, 3))
    states[rng.random(100) < 0.2, 0] = np.nan
    scores = rng.normal(size=(100, 3))
    schema = Schema(tuple(StateColumn(name) for name in "abc"), (0, 1, 2))
    tree = TreeSearch.of(schema, states, np.ones(100), 31, 1e9, ()).best(scores, np.arange(100), depth)
    earned = scores[np.arange(100), tree(states).argmax(axis=1)].sum()
    assert earned == pytest.approx(best_by_enumeration(states, scores, depth, 5))


def trial(effect, rows=3000, seed=0, **more):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(rows, 10)), [f"x{index}" for index in range(10)]).with_columns(**more)
    action = rng.integers(2, size=rows)
    gain = frame.select(effect).to_series().to_numpy()
    return frame.with_columns(action=action, reward=frame["x0"] + action * gain + rng.normal(size=rows)), gain


def test_two_crossed_columns_among_ten_are_found():
    table, gain = trial((pl.col("x3") - 0.4).sign() * pl.col("x7").sign())
    result = bellfit.learn(bellfit.read_log(table, horizon=1), method="tree", depth=2)
    assert np.mean(np.array(result.policy.act(table)) == (gain > 0)) > 0.95


def test_a_set_of_labels_is_one_test():
    shops = np.random.default_rng(1).choice(list("abcdefghijkl"), 3000)
    table, gain = trial(2 * pl.col("shop").is_in(list("beij")) - 1.0, shop=shops)
    policy = bellfit.learn(bellfit.read_log(table, horizon=1), method="tree", depth=1).policy
    assert policy.act(table) == (gain > 0).tolist()


@pytest.mark.parametrize(
    ("effect", "methods"),
    [
        (pl.col("x1") * 0 + 0.5, {"constant"}),
        (pl.col("x1").sign(), {"tree"}),
        (pl.sum_horizontal(pl.col("^x[1-6]$")), {"linear", "boosting"}),
    ],
)
def test_auto_is_as_simple_as_the_truth(effect, methods):
    assert bellfit.learn(bellfit.read_log(trial(effect)[0], horizon=1)).method in methods


def test_a_tree_keeps_to_actions_that_the_log_took_there():
    table = trial(pl.col("x1") * 0 + 1)[0].filter((pl.col("x2") < 0.5) | (pl.col("action") == 0))
    result = bellfit.learn(bellfit.read_log(table, horizon=1), method="tree", depth=1)
    assert result.policy.act(table.head(2).with_columns(x2=pl.Series([0.0, 1.0]))) == [1, 0]
    assert result.recommendation == "adopt"


def test_a_tree_over_many_steps_is_nearly_optimal():
    world = Stock()
    result = bellfit.learn(simulated(world, 300), gamma=world.gamma, method="tree", depth=3)
    rng = np.random.default_rng(0)
    truth = world.returns(world.acting(result.policy), 3000, rng).mean()
    full = bellfit.learn(simulated(world, 3000), gamma=world.gamma, method="table").policy
    best = world.returns(world.acting(full), 3000, rng).mean()
    assert best - truth < 0.1 * (best - result.logged_value.estimate)


@pytest.mark.parametrize("options", [{"depth": -1}, {"depth": 99}, {"depth": 2, "method": "forest"}])
def test_a_bad_depth_is_refused(options):
    with pytest.raises(InputError, match="depth"):
        bellfit.learn(simulated(Stock(), 20), **options)
