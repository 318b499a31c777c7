import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.simulators.loading import load_function, make_environment
from bellfit.simulators.meter import BudgetError, Counted, CountedExpert, Meter
from bellfit.simulators.offline import OfflineSampler
from bellfit.simulators.protocols import Generative, Offline, Online, Outcome, grouped, observation_key


def coin():
    transitions = np.zeros((3, 2, 3))
    transitions[0, 0] = [0, 0.3, 0.7]
    transitions[0, 1, 0] = transitions[1:, :, 2] = 1
    allowed = [[True, True], [False, True], [True, True]]
    return bellfit.FiniteMDP(transitions, [[1, 2], [0, 4], [0, 0]], 0.9, start=0, terminal=[2], allowed=allowed)


def test_a_finite_model_is_sampled_by_its_law():
    simulator = bellfit.FiniteSimulator(coin())
    assert simulator.start() == 0
    samples = simulator.sample(0, 10**8)
    assert (samples.observations, samples.terminated.tolist()) == ([1, 2], [False, True])
    assert samples.counts / 1e8 == pytest.approx([0.3, 0.7], abs=1e-3)
    simulator.place(1)
    assert simulator.available() == [1]
    with pytest.raises(bellfit.BellfitError, match="does not allow"):
        simulator.step(0)
    assert simulator.step(1) == (2, 4, True, False)


def test_the_meter_counts_and_refuses_before_spending():
    simulator = Counted(bellfit.FiniteSimulator(coin()), Meter(max_samples=10))
    simulator.start()
    here = simulator.checkpoint()
    simulator.sample(0, 6)
    simulator.try_each([0, 1], here)
    simulator.step(1)
    simulator.restore(here)
    with pytest.raises(BudgetError):
        simulator.sample(0, 2)
    assert (simulator.meter.samples, simulator.meter.resets, simulator.meter.episodes) == (9, 9, 1)


def test_the_expert_is_asked_each_thing_once_within_a_budget():
    asked = []
    expert = CountedExpert(lambda *question: asked.append(question) or 1, range(2), Meter(max_expert_queries=2))
    assert [expert({"at": np.arange(2)}, step) for step in (0, 0, 1, 0)] == [1] * 4
    assert len(asked) == 2
    with pytest.raises(BudgetError):
        expert({"at": np.ones(2)}, 0)


@pytest.mark.parametrize("answer", [2, -1, 0.5, "left", None, np.arange(2)])
def test_an_answer_that_is_no_action_is_refused(answer):
    with pytest.raises(bellfit.BellfitError, match="not an action"):
        CountedExpert(lambda *_: answer, range(2), Meter())(0, 0)


@pytest.mark.parametrize("batched", [False, True])
def test_a_step_function_may_write_into_its_state(batched):
    def step(state, action, rng):
        state[0] += rng.random() < 0.2
        return state, rng.normal(3, 2), False

    def step_many(state, action, count, rng):
        return state + (rng.random((count, 1)) < 0.2), rng.normal(3, 2, count), np.zeros(count, bool)

    simulator = bellfit.FunctionSimulator(lambda _: np.zeros(1), step, 1, step_many=step_many if batched else None)
    simulator.start()
    samples = simulator.sample(0, 3000)
    assert sorted(samples.counts / 3000) == pytest.approx([0.2, 0.8], abs=0.03)
    assert samples.rewards == pytest.approx([3, 3], abs=0.3)
    assert samples.reward_variances == pytest.approx([4, 4], abs=0.8)
    assert simulator.checkpoint().tolist() == [0]


def test_offline_access_gives_transitions_and_nothing_else():
    sampler = OfflineSampler(bellfit.FiniteSimulator(coin()), lambda rng: 0, lambda state, rng: state)
    assert isinstance(sampler, Offline) and not isinstance(sampler, Online | Generative)
    counted = Counted(sampler)
    assert set(counted.transitions(50)) == {(0, 0, 1, 1, False, 1), (0, 0, 1, 2, True, None)}
    assert counted.meter.samples == 50


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(-9, 9), st.booleans()), min_size=1))
def test_grouping_keeps_the_first_two_moments(draws):
    samples, rewards = grouped([Outcome(*each) for each in draws]), np.array([each[1] for each in draws])
    assert len(samples.counts) == len({(state, ended) for state, _, ended in draws})
    assert samples.counts @ samples.rewards == pytest.approx(rewards.sum(), abs=1e-9)
    assert samples.counts @ (samples.rewards**2 + samples.reward_variances) == pytest.approx(rewards @ rewards)


def test_keys_tell_observations_apart():
    different = [1, (1,), np.ones(2), np.ones((2, 1)), {"a": 1}, {"a": [2]}, "1"]
    assert len(set(map(observation_key, different))) == len(different)


def test_names_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "named_world.py").write_text("def make(size=1): return size\nnumber = 3")
    assert make_environment("named_world:make", ["size=4"]) == 4
    assert load_function("named_world.py:make")() == 1
    assert len(make_environment("FrozenLake-v1", ["is_slippery=False"]).unwrapped.P[0][0]) == 1
    for name in ("named_world", "named_world:absent", "named_world:number", "no_such_module:f", "absent.py:f"):
        with pytest.raises(bellfit.BellfitError):
            load_function(name)
    with pytest.raises(bellfit.BellfitError, match="Taxi-v4"):
        make_environment("Taxi-v3")
