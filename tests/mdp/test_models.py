import zipfile
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import sparse

from bellfit import FiniteMDP, evaluate_policy, from_mdptoolbox, from_quantecon, occupancy, read_model, solve
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp import read

SEPSIS = Path(__file__).parents[2] / ".peers/solve/icu_sepsis/envs/assets/dynamics.npz"
# Puterman's two-state example. The second state has one action.
TRANSITIONS = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
REWARDS = np.array([[5, 10], [-1, -np.inf]])
VALUES = [-60 / 7, -20]
LABELS = {"states": ["new", "worn"], "actions": ["keep", "mend"]}


@pytest.mark.parametrize("layout", [np.asarray, lambda dense: sparse.csr_array(dense.reshape(4, 2))])
@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [((0.5, 0.4), 0, "sum to 0.9"), ((1.5, -0.5), 0, "negative"), ((np.nan, 1), 0, "not a finite"),
     ((np.inf, 0), 0, "not a finite"), ((0, 0), 0, "unavailable"), ((1, 0), np.nan, "reward is nan"),
     ((1, 0), np.inf, "reward is inf")],
)  # fmt: skip
def test_a_bad_row_is_named(layout, row, reward, message):
    transitions, rewards = TRANSITIONS.copy(), np.zeros((2, 2))
    transitions[1, 0], rewards[1, 0] = row, reward
    with pytest.raises(InputError, match=f'state "worn", action "keep".*{message}'):
        FiniteMDP(layout(transitions), rewards, 0.9, **LABELS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": None}, "discount"),
        ({"gamma": 1.1}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"horizon": 10**12}, "over"),
        ({"start": [1, 1]}, "start"),
        ({"start": 2}, "start"),
        ({"terminal": [5]}, "terminal"),
        ({"allowed": [[1, 1], [0, 0]]}, "state 1.*available"),
        ({"states": "a"}, "labels"),
        ({"rewards": np.zeros((3, 2))}, "shape"),
        ({"rewards": "many"}, "numbers"),
        ({"transitions": np.ones((3, 2, 2))}, "shape"),
        ({"rewards": np.zeros((3, 2, 2))}, "3 steps"),
        ({"rewards": np.zeros((2, 2, 2)), "horizon": 2}, "by step or by next"),
        ({"gamma": 1}, "state 1, action 0.*keeps losing"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        FiniteMDP(**{"transitions": TRANSITIONS, "rewards": REWARDS, "gamma": 0.95} | settings)


@pytest.mark.parametrize("policy", [[0, 1], [0, 2], [0], [[0.5, 0.6], [1, 0]], [[2, -1], [1, 0]]])
def test_a_bad_policy_is_refused(policy):
    with pytest.raises(InputError, match="policy"):
        evaluate_policy(FiniteMDP(TRANSITIONS, REWARDS, 0.95), policy)


def test_rounded_probabilities_are_rescaled_and_the_input_is_left_alone():
    transitions = np.full((3, 1, 3), 0.333333)
    assert solve(FiniteMDP(transitions, np.ones((3, 1)), 0.9999)).v == pytest.approx([10_000] * 3)
    assert (transitions == 0.333333).all()


@pytest.mark.parametrize("junk", [0.5, 1e308, -1, np.nan])
def test_the_row_of_an_unavailable_action_is_ignored(junk):
    transitions = TRANSITIONS.copy()
    transitions[1, 1] = junk
    mdp = FiniteMDP(transitions, REWARDS, 0.95)
    assert solve(mdp).v == pytest.approx(VALUES)
    assert mdp.transitions[3].tolist() == [0, 0]


def test_rewards_may_depend_on_the_next_state():
    mdp = FiniteMDP(TRANSITIONS, np.broadcast_to([0.0, 4.0], (2, 2, 2)), 0.5)
    assert mdp.rewards.tolist() == [[2, 4], [4, 2]]
    assert mdp.stage().outcomes().rewards[:2].tolist() == [0, 4]


def test_other_libraries_layouts():
    rows = sparse.csr_array(TRANSITIONS.reshape(4, 2)[[2, 0, 1]])
    by_action = TRANSITIONS.transpose(1, 0, 2)
    finite = REWARDS.clip(-100)
    for mdp in (
        from_quantecon(SimpleNamespace(R=REWARDS, Q=TRANSITIONS, beta=0.95)),
        from_quantecon(SimpleNamespace(R=[-1, 5, 10], Q=rows, beta=0.95, s_indices=[1, 0, 0], a_indices=[0, 0, 1])),
        from_mdptoolbox(by_action, finite, 0.95),
        from_mdptoolbox(list(map(sparse.csr_matrix, by_action)), np.repeat(finite.T[..., None], 2, axis=2), 0.95),
    ):
        assert solve(mdp).v == pytest.approx(VALUES)


def test_archives(tmp_path, monkeypatch):
    path, matrix = tmp_path / "model.npz", sparse.csr_array(TRANSITIONS.reshape(4, 2))
    np.savez(path, transitions=TRANSITIONS, rewards=REWARDS, gamma=0.95, **LABELS)
    assert solve(read_model(path, start="worn")).start_value == pytest.approx(-20)
    np.savez(path, data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape, rewards=REWARDS)
    assert solve(read_model(path, 0.95)).v == pytest.approx(VALUES)
    np.savez(path, P=[np.eye(3), np.eye(3)[[2, 2, 2]]], R=[0, 0, 1])
    assert solve(read_model(path, 0.5)).v == pytest.approx([1, 1, 2])
    for arrays, message in (
        ({"P": TRANSITIONS, "R": REWARDS}, "by state or by action"),
        ({"rewards": REWARDS}, "no array 'transitions'"),
        ({"transitions": np.array([None])}, "Cannot read"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read_model(path, 0.95)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("transitions.npy", "no array")
    monkeypatch.setattr(read, "MAX_ARCHIVE_BYTES", 1)
    with pytest.raises(LimitError):
        read_model(path, 0.95)


def table(*rows, extra=()):
    return pl.DataFrame(rows, ["state", "action", "next_state", "probability", "reward", *extra], orient="row")


def test_a_table_with_random_rewards_gaps_and_an_end():
    mdp = read_model(table(("a", 7, "b", 0.5, 0), ("a", 7, "b", 0.5, 4), ("b", 2, "won", 1.0, 8)), 0.5)
    assert (mdp.states, mdp.actions, mdp.terminal.tolist()) == (["a", "b", "won"], [2, 7], [False, False, True])
    assert solve(mdp).q[:2].tolist() == [[-np.inf, 6], [8, -np.inf]]
    assert mdp.stage().outcomes().rewards[:2].tolist() == [0, 4]


def test_a_table_with_flags_or_steps():
    flagged = table((0, "try", 0, 0.5, -1, False), (0, "try", 0, 0.5, -1, True), extra=["terminated"])
    assert solve(read_model(flagged, 1.0)).start_value == pytest.approx(-2)
    stepped = table(("a", "go", "b", 1, 1, 1), ("b", "go", "b", 1, 5, 2), ("b", "go", "a", 1, 9, 3), extra=["step"])
    assert solve(read_model(stepped)).start_value == 15


@pytest.mark.parametrize(
    ("name", "gamma", "value"), [("FrozenLake-v1", 1, 14 / 17), ("FrozenLake8x8-v1", 1, 1), ("CliffWalking-v1", 1, -13),
                                 ("Taxi-v4", 1, 7.93), ("CliffWalking-v1", 0.5, -2 + 0.5**12)],
)  # fmt: skip
def test_toy_text_values(name, gamma, value):
    mdp = read_model(gymnasium.make(name), gamma)
    solution = solve(mdp)
    assert solution.start_value == pytest.approx(value)
    assert evaluate_policy(mdp, solution.actions).start_value == pytest.approx(value)


@pytest.mark.skipif(not SEPSIS.exists(), reason="icu-sepsis is not installed: see benchmarks/peers/solve.txt")
def test_icu_sepsis():
    """The model of Choudhary, Gupta and Thomas, estimated from MIMIC-III."""
    mdp = read_model(SEPSIS, 1.0)
    with np.load(SEPSIS) as arrays:
        clinicians = arrays["expert_policy"]
    assert solve(mdp).start_value == pytest.approx(0.875142, abs=1e-6)
    assert evaluate_policy(mdp, clinicians).start_value == pytest.approx(0.781845, abs=1e-6)
    assert evaluate_policy(mdp, np.full((716, 25), 0.04)).start_value == pytest.approx(0.780071, abs=1e-6)
    assert occupancy(mdp, clinicians)[:713].sum() == pytest.approx(9.24, abs=0.005)


def firm_lake():
    return gymnasium.make("FrozenLake-v1", is_slippery=False)


def test_wrappers_that_map_rewards_or_actions_change_the_model():
    scaled = gymnasium.wrappers.TransformReward(firm_lake(), lambda reward: 10 * reward - 0.1)
    assert solve(read_model(gymnasium.wrappers.FlattenObservation(scaled), 1.0)).start_value == pytest.approx(9.4)
    assert solve(read_model(gymnasium.wrappers.ClipReward(scaled, 0, 2), 1.0)).start_value == pytest.approx(2)
    sideways = gymnasium.wrappers.TransformAction(firm_lake(), lambda action: 2 * action, gymnasium.spaces.Discrete(2))
    assert solve(read_model(sideways, 0.9)).start_value == pytest.approx(0)


class ShapedByPlace(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + getattr(self.unwrapped, "s", 0)


class Toll(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gymnasium.wrappers.NormalizeReward(firm_lake()), "NormalizeReward"),
        (lambda: gymnasium.wrappers.StickyAction(firm_lake(), 0.3), "StickyAction"),
        (lambda: ShapedByPlace(firm_lake()), "table does not allow"),
        (Toll, "table does not allow"),
    ],
)
def test_an_environment_that_departs_from_its_table_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        read_model(make(), 0.9)
