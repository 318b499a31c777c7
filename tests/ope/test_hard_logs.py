"""Logs on which a plain fit gives a confident wrong number, or a policy that gets stuck."""

import numpy as np
import polars as pl
import pytest
from tiny_logs import always, simulated

import bellfit
from bellfit.approx.sample import Sample
from bellfit.batch.bellman import check_attainable
from bellfit.batch.bounds import value_bounds
from bellfit.instances.worlds.control import Acrobot
from bellfit.instances.worlds.operations import Boiler
from bellfit.instances.worlds.world import World, never
from bellfit.ope.aggregation import AggregatedChain
from bellfit.ope.rollout.constraints import QuadraticConstraints


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def true_value(world, policy, episodes=2000):
    return world.returns(policy, episodes, np.random.default_rng(99)).mean()


def subscribers(window, rng):
    """Each pays 1 a month and leaves with chance 0.2, and is on record for at most `window` months."""
    life = rng.geometric(0.2, len(window))
    months = np.minimum(life, window)
    episode = np.repeat(np.arange(len(window)), months)
    is_last = np.diff(episode, append=-1) != 0
    actions = rng.choice(["mail", "none"], len(episode))
    flags = {"terminated": is_last & (life <= window)[episode]}
    return pl.DataFrame({"episode": episode, "plan": "basic", "action": actions, "reward": 1.0} | flags)


@pytest.mark.parametrize("ragged", [False, True])
def test_a_window_that_cuts_records_short_does_not_make_ends_more_common(ragged):
    held, truth = [], 1 / (1 - 0.9 * 0.8)
    for rng in np.random.default_rng(0).spawn(30):
        window = rng.geometric(0.25, 1500) if ragged else np.full(1500, 4)
        result = bellfit.evaluate(subscribers(window, rng), always("none"), gamma=0.9)
        held.append([holds(result.value, truth), holds(result.logged_value, truth)])
    assert result.example.time_limit is None
    assert np.mean(held, axis=0).min() >= 0.85


def test_a_gap_behind_a_score_of_several_columns_is_found_and_kept_out_of(tmp_path):
    rng = np.random.default_rng(0)
    states = pl.DataFrame(rng.normal(size=(4000, 6)))

    def score(frame):
        return frame.select(states.columns).sum_horizontal().to_numpy() / 6**0.5

    treated = score(states) < 0
    log = bellfit.read_log(states.with_columns(action=treated * 1, reward=treated + rng.normal(size=4000)), horizon=1)
    result = bellfit.evaluate(log, lambda frame: (score(frame) < 1) * 1)
    assert result.verdict == "unsupported"
    assert result.evaluation.estimate.gaps.chance == pytest.approx(0.341, abs=0.03)  # the normal law between 0 and 1
    assert "a score of" in result.reasons[0]
    bellfit.learn(log).save(tmp_path)
    assert not np.any(bellfit.load_policy(tmp_path / "policy.bellfit").act(states.filter(score(states) > 0.2)))


class Dial(World):
    """The action nudges a noisy level, and the log shows `seen(level)`."""

    actions, gamma, length = (0, 1), 0.9, 30

    def __init__(self, seen=lambda level: level, memory=0.8, push=0.6):
        self.seen, self.memory, self.push = seen, memory, push

    def start(self, episodes, rng):
        return {"_level": (level := rng.normal(size=episodes)), "x": self.seen(level)}

    def step(self, state, action, rng):
        level = self.memory * state["_level"] + self.push * (2 * action - 1 + rng.normal(size=len(action)))
        reward = rng.normal(size=len(action)) - np.abs(state["_level"] - 0.5)
        return {"_level": level, "x": self.seen(level)}, reward, never(action)

    def habit(self, state):
        return state["x"] < self.seen(0.4)

    proposal = habit


def test_a_skewed_column_costs_little_width():
    widths = []
    for world in (Dial(), Dial(lambda level: np.exp(2.5 * level))):
        target = world.following(world.proposal)
        value = bellfit.evaluate(simulated(world, 150, 1.0), world.as_function(target), gamma=0.9).value
        assert holds(value, true_value(world, target))
        widths.append(value.high - value.low)
    assert widths[1] < 1.5 * widths[0]


def test_a_policy_that_presses_past_the_edge_of_the_log_is_refused():
    table = simulated(Dial(memory=0.99, push=0.5), 200, 1.0)
    assert all(bellfit.evaluate(table, always(1), gamma=0.95, seed=seed).verdict == "unsupported" for seed in range(3))


class Corner(World):
    """Walk to the far corner of a slippery grid, past a pit."""

    actions, gamma, length = (0, 1, 2, 3), 1.0, 60

    def start(self, episodes, rng):
        return {"x": rng.integers(3, size=episodes), "y": rng.integers(3, size=episodes)}

    def step(self, state, action, rng):
        action = np.where(rng.random(len(action)) < 0.2, rng.integers(4, size=len(action)), action)
        x, y = (np.array([state["x"], state["y"]]) + np.array([[1, -1, 0, 0], [0, 0, 1, -1]])[:, action]).clip(0, 6)
        pit = (x == 3) & (y == 3)
        return {"x": x, "y": y}, -1.0 - 20 * pit, pit | (x + y == 12)

    def habit(self, state):
        return 2 * np.where(state["x"] >= state["y"], state["x"] == 6, state["y"] < 6)

    proposal = habit


@pytest.mark.parametrize("seed", range(5))
def test_the_learned_policy_does_not_walk_in_circles(seed):
    world = Corner()
    policy = bellfit.learn(simulated(world, 200, 0.7, seed), gamma=1).policy
    played = world.table(world.acting(policy), 300, np.random.default_rng(0))
    assert played["reward"].sum() / 300 > true_value(world, world.following(world.habit)) - 2.5


def test_a_positive_value_from_negative_rewards_is_refused():
    bounds = value_bounds(bellfit.read_log(simulated(Corner(), 20)).summary, 1)
    check_attainable(-1e6, bounds)  # With no discount, a policy may lose without end.
    with pytest.raises(bellfit.BellfitError, match="diverged"):
        check_attainable(43.6, bounds)


def test_a_learned_policy_keeps_to_a_narrow_log():
    world = Boiler()
    logged = true_value(world, world.following(world.habit, 0.1))
    policies = [bellfit.learn(simulated(world, 300, 0.1, seed), gamma=world.gamma).policy for seed in range(3)]
    assert np.mean([true_value(world, world.acting(policy), 500) for policy in policies]) > logged


def test_states_are_pulled_back_to_a_circle():
    angle = np.linspace(0, 6, 300)
    surface = QuadraticConstraints.of(np.column_stack([np.cos(angle), np.sin(angle), np.sin(7 * angle)]))
    pulled, distance = surface.pulled(np.array([[0.63, 0.84, 0.3]]))
    assert pulled[0] == pytest.approx([0.6, 0.8, 0.3], abs=0.005)
    assert distance[0] > 0.05


def test_a_rollout_of_a_swing_ends_when_the_swing_does():
    world = Acrobot()
    target = world.following(world.proposal, 0.1)
    result = bellfit.evaluate(simulated(world, 125), world.as_function(target), gamma=0.99)
    assert result.method == "rollout"
    assert result.value.estimate == pytest.approx(true_value(world, target), abs=2)


def narrow_boiler_log(seed):
    world = Boiler()
    table = world.table(world.following(world.habit, 0.1), 300, np.random.default_rng([seed, 0]))
    return world, world.read(table.drop("propensity"))


@pytest.mark.parametrize("seed", [0, 2, 3, 5])
def test_a_policy_that_runs_away_through_a_thin_corner_of_the_log_is_not_trusted(seed):
    world, log = narrow_boiler_log(seed)
    overheating = world.following(lambda state: 1 * ((state["room"] < 19.6) | (state["outside"] < 4.9)))
    result = bellfit.evaluate(log, world.as_function(overheating), gamma=world.gamma)
    assert result.verdict == "unsupported" or holds(result.value, true_value(world, overheating))
    assert "`on` is never taken when `room` is above" in " ".join(result.reasons)


def test_learn_returns_no_tree_that_runs_away():
    world, log = narrow_boiler_log(22)
    result = bellfit.learn(log, gamma=world.gamma, seed=22)
    assert true_value(world, world.acting(result.policy)) > -15  # The logged behaviour gives -18, and that tree -21.


def test_a_region_that_leads_back_to_itself_holds_a_policy_only_up_to_the_horizon():
    rows = {"episode": [0, 0, 0, 1, 1, 1], "x": [0.0, 1, 2, 3, 4, 5], "action": list("aabaab"), "reward": 1.0}
    sample = Sample.of(bellfit.read_log(pl.DataFrame(rows), horizon=3))
    chain = AggregatedChain(sample, np.zeros(len(sample.states), int), 1.0, horizon=3)
    assert chain.visits(np.tile([1.0, 0.0], (len(sample.states), 1))).sum() == pytest.approx(3)
