"""A default policy file tells little more of the people in its log than of others."""

import numpy as np
import polars as pl
import pytest

import bellfit


def people(seed, states, lift=0.0):
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=len(states))
    return states.with_columns(action=action, reward=1 * (rng.random(len(states)) < 0.5 + lift * (2 * action - 1)))


def learned(table, **options):
    return bellfit.learn(bellfit.read_log(table, horizon=1, state=table.columns[:-2]), **options).policy


def right_outcomes(policy, table):
    values = policy.q(table)[np.arange(len(table)), table["action"].to_numpy()]
    return np.mean((values > 0.5) == table["reward"].to_numpy())


def right_actions(policy, table):
    return np.mean(policy.counts(policy.encode(table)[0]).argmax(axis=1) == table["action"].to_numpy())


@pytest.mark.parametrize(("method", "most"), [("auto", 0.68), ("forest", 0.8)])
def test_the_values_do_not_give_away_outcomes_where_every_state_is_unique(method, most):
    states = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), ["x", "y"])
    tables = [people(seed, states) for seed in range(3)]
    assert np.mean([right_outcomes(learned(table, method=method), table) for table in tables]) < most


@pytest.mark.parametrize("is_tree", [True, False])
def test_a_person_who_is_alone_in_a_state_leaves_no_trace(is_tree):
    code = np.append(np.arange(1200) % 16, 16 + np.arange(200))
    cells = {"a": code} if is_tree else {"a": code % 4, "b": code // 4}
    states = pl.DataFrame(cells).select(pl.format("level {}", name).alias(name) for name in cells)
    table = people(0, states, 0.3 * (code < 16) * np.sign(np.sin(code**2 + 1)))
    policy = learned(table, depth=int(is_tree))
    assert policy.is_tree == is_tree
    assert right_outcomes(policy, table.tail(200)) < 0.6
    assert right_actions(policy, table.tail(200)) < 0.6


def test_a_constant_still_holds_the_values_of_common_states():
    states = pl.DataFrame({"kind": ["a", "b", "c"] * 100})
    table = people(0, states).with_columns(reward=pl.col("action") + 3 * (pl.col("kind") == "b"))
    policy = learned(table)
    assert policy.is_tree
    assert policy.q({"kind": ["a", "b"]}) == pytest.approx(np.array([[0, 1], [3, 4]]), abs=0.02)
