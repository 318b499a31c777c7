import gymnasium as gym
import numpy as np
import pytest

import bellfit
from bellfit.instances.worlds.business import Offers, Pricing
from bellfit.policies.targets import as_target


def scrambled(log):
    """A policy whose action changes with the least change of any column."""

    def function(states):
        mixed = np.nan_to_num(states, nan=-7.0) @ np.sqrt(np.arange(2, 2 + states.shape[1]))
        return np.sin(1000 * mixed[:, None] * np.arange(1, len(log.actions) + 1))

    return bellfit.Policy(log.schema, function)


def drawn(world):
    table = world.table(world.following(world.habit, 0.5), 10, np.random.default_rng(0))
    return table, scrambled(world.read(table))


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_one_observation_gets_the_action_of_its_row(name):
    seen = []
    table = bellfit.collect(gym.make(name), lambda observation: seen.append(observation) or len(seen) % 2, rows=40)
    policy = scrambled(bellfit.read_log(table, categorical="obs" if "obs" in table.columns else None))
    assert [policy.act_on(observation) for observation in seen] == policy.act(table)


def test_a_dict_observation_and_a_log_that_left_a_column_out():
    place = np.random.default_rng(0).normal(size=(20, 3))
    table = {f"obs_place_{index}": place[:, index] for index in (2, 0)} | {"action": [0, 1] * 10, "reward": [0] * 20}
    policy = scrambled(bellfit.read_log(table, horizon=1))
    assert [policy.act_on({"place": row, "other": 3}) for row in place] == policy.act(table)


@pytest.mark.parametrize("world", [Offers(), Pricing()])
def test_a_record_or_its_values_get_the_action_of_their_row(world):
    table, policy = drawn(world)
    names = [name for name in policy.state_columns if name != "step"]
    rows = table.to_dicts()
    assert [policy.act_on(row, row["step"]) for row in rows] == policy.act(table)
    assert [policy.act_on([row[name] for name in names], row["step"]) for row in rows] == policy.act(table)


def test_untidy_cells_are_read_as_in_a_table():
    _, policy = drawn(Offers())
    rows = [{"Engagement": f"0.{n}", "segment": " FAMILY", "region": "new", "age": None} for n in range(10)]
    assert [policy.act_on(row) for row in rows] == policy.act({name: [row[name] for row in rows] for name in rows[0]})


def test_what_is_not_allowed_is_not_taken():
    _, policy = drawn(Pricing())
    assert [policy.act_on(np.array([9, 0.1]), 0, mask) for mask in np.eye(3)] == policy.actions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(2),), "has a horizon"),
        ((np.zeros(3), 0), "has 3 values"),
        (({"seats": 3}, 0), 'no column "interest"'),
        ((np.array([1, np.inf]), 0), "interest"),
        ((np.zeros(2), 0, [0, 0, 0]), "at least one"),
        (({"seats": 3, "interest": 0, "allowed_dear": False}, 0), "argument `allowed`"),
    ],
)
def test_a_bad_observation_is_named(arguments, message):
    with pytest.raises(bellfit.BellfitError, match=message):
        drawn(Pricing())[1].act_on(*arguments)


def test_a_foreign_policy_may_answer_in_any_usual_form():
    log = bellfit.read_log(bellfit.collect(gym.make("CartPole-v1"), rows=60), horizon=500)
    expected = np.eye(2)[(log.states[:, log.state_columns.index("obs_2")] > 0) * 1]
    forms = [
        bellfit.array_policy(lambda x: (x[:, 2:3] > 0) * 1),
        bellfit.array_policy(lambda x: ((x[:, 1, 0] > 0) * 1, None), shape=(2, 2)),
        bellfit.array_policy(lambda x: int(x[2] > 0), batched=False),
        bellfit.array_policy(lambda x: [x[0] <= 0, x[0] > 0], batched=False, columns=["obs_2"]),
    ]
    for policy in forms:
        assert np.array_equal(as_target(policy).probabilities_at(log).probabilities, expected)
    with pytest.raises(bellfit.BellfitError, match="has 4 numbers"):
        as_target(bellfit.array_policy(len, shape=(3,))).probabilities_at(log)
