from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

from bellfit.base.errors import ConvergenceError, InputError
from bellfit.mdp import chain, krylov, methods, rows
from bellfit.mdp.evaluation import evaluate_policy, occupancy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.read import read_model
from bellfit.mdp.solver import METHODS, solve

seeds = st.integers(0, 2**32 - 1)
COIN = np.full((2, 1, 2), 0.5), [[1.0], [3.0]]


def random_arrays(seed, states, actions=3, successors=2):
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states * actions, states))
    for _ in range(successors):
        transitions[np.arange(len(transitions)), rng.integers(states, size=len(transitions))] += rng.random(
            len(transitions)
        )
    transitions /= transitions.sum(axis=1, keepdims=True)
    allowed = rng.random((states, actions)) < 0.8
    allowed[np.arange(states), rng.integers(actions, size=states)] = True
    return transitions, rng.normal(size=(states, actions)).round(1), allowed


def by_linear_program(transitions, rewards, allowed, gamma, ended=()):
    own = np.repeat(np.eye(len(rewards)), rewards.shape[1], axis=0)
    used = (allowed & ~np.isin(np.arange(len(rewards)), ended)[:, None]).ravel()
    bounds = [(0, 0) if state in ended else (None, None) for state in range(len(rewards))]
    return linprog(np.ones(len(rewards)), (gamma * transitions - own)[used], -rewards.ravel()[used], bounds=bounds).x


def treat_as_large(monkeypatch):
    monkeypatch.setattr(chain, "BAND_WORK", 0)
    monkeypatch.setattr(chain, "BAND_WORK_PER_ENTRY", 0)


def grid(side, slips, rewards):
    row, column = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.stack([(row + y).clip(0, side - 1) * side + (column + x).clip(0, side - 1) for y, x in steps], 1)
    targets = moves[:, (np.arange(4)[:, None] + np.arange(4)) % 4].ravel()
    matrix = sparse.csr_array((np.tile(slips, moves.size), (np.repeat(np.arange(moves.size), 4), targets)))
    return matrix, np.broadcast_to(rewards, moves.shape)


@given(seeds, st.sampled_from([1, 2, 7, 40, 150]), st.sampled_from([0.0, 0.5, 0.9, 0.99]), st.booleans())
def test_every_method_agrees_with_the_linear_program(seed, states, gamma, as_sparse):
    transitions, rewards, allowed = random_arrays(seed, states)
    truth = by_linear_program(transitions, rewards, allowed, gamma)
    mdp = FiniteMDP(sparse.csr_array(transitions) if as_sparse else transitions, rewards, gamma, allowed=allowed)
    for method in METHODS:
        solution = solve(mdp, 1e-7, method=method)
        assert solution.error_bound <= 1e-7
        assert solution.v == pytest.approx(truth, abs=1e-6)
        assert evaluate_policy(mdp, solution.actions).v == pytest.approx(truth, abs=1e-6)


@given(seeds, st.sampled_from([3, 8, 150]))
def test_every_method_agrees_with_the_linear_program_without_a_discount(seed, states):
    transitions, rewards, allowed = random_arrays(seed, states)
    transitions[::3] = 0.9 * transitions[::3] + 0.1 * np.eye(states)[0]
    rewards, allowed[:, 0] = -np.abs(rewards) - 0.1, True
    truth = by_linear_program(transitions, rewards, allowed, 1.0, ended=[0])
    mdp = FiniteMDP(transitions, rewards, 1.0, allowed=allowed, terminal=[0])
    for method in METHODS:
        solution = solve(mdp, method=method)
        assert solution.v == pytest.approx(truth, abs=1e-6)
        assert evaluate_policy(mdp, solution.actions).v == pytest.approx(truth, abs=1e-6)


@given(seeds, st.sampled_from([10.0, 0.1, 1e-4]), st.sampled_from(["auto", "value_iteration"]))
def test_a_loose_bound_holds_for_the_values_and_the_policy(seed, tol, method):
    transitions, rewards, allowed = random_arrays(seed, 60, successors=4)
    truth = by_linear_program(transitions, rewards, allowed, 0.95)
    mdp = FiniteMDP(transitions, rewards, 0.95, allowed=allowed)
    solution = solve(mdp, tol, method=method)
    assert np.abs(solution.v - truth).max() <= solution.error_bound + 1e-9 <= tol + 1e-9
    assert (truth - evaluate_policy(mdp, solution.actions).v).max() <= 2 * solution.error_bound + 1e-9


@given(seeds, st.sampled_from([0.9, 0.9999, 0.999999]), st.sampled_from([1e-9, 1.0, 1e6]))
def test_the_bound_holds_in_exact_arithmetic(seed, gamma, scale):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet([1, 1], (2, 2)), scale * rng.normal(size=(2, 2))
    values = []
    for first, second in np.ndindex(2, 2):
        (a, b), (c, d) = (
            [Fraction(gamma) * Fraction(p) for p in transitions[pair]] for pair in ((0, first), (1, second))
        )
        x, y, determinant = Fraction(rewards[0, first]), Fraction(rewards[1, second]), (1 - a) * (1 - d) - b * c
        values.append([((1 - d) * x + b * y) / determinant, (c * x + (1 - a) * y) / determinant])
    solution = solve(FiniteMDP(transitions, rewards, gamma))
    assert (
        max(abs(Fraction(v) - max(each)) for v, *each in zip(solution.v, *values, strict=True)) <= solution.error_bound
    )


@pytest.mark.parametrize("gamma", [0.999, 1.0])
@pytest.mark.parametrize("slips", [(1.0, 0, 0, 0), (0.8, 0.1, 0, 0.1), (1 / 3, 1 / 3, 0, 1 / 3)])
@pytest.mark.parametrize("random_costs", [False, True])
def test_slowly_mixing_grids(monkeypatch, gamma, slips, random_costs):
    treat_as_large(monkeypatch)
    matrix, rewards = grid(16, slips, -np.random.default_rng(0).random((256, 4)) if random_costs else -1.0)
    truth = by_linear_program(matrix.toarray(), rewards, np.ones((256, 4), bool), gamma, ended=[70])
    assert solve(FiniteMDP(matrix, rewards, gamma, terminal=[70])).v == pytest.approx(truth, abs=2e-6)


def test_elimination_takes_over_when_the_krylov_method_fails(monkeypatch):
    mdp = FiniteMDP(*grid(16, (0.8, 0.1, 0, 0.1), np.random.default_rng(0).random((256, 4))), 0.999)
    expected = solve(mdp).v
    treat_as_large(monkeypatch)
    monkeypatch.setattr(krylov, "MAX_STEPS", 1)
    assert solve(mdp).v == pytest.approx(expected, abs=2e-6)


def test_the_number_of_jobs_does_not_change_a_bit(monkeypatch):
    transitions, rewards, allowed = random_arrays(0, 300, successors=8)
    alone = solve(FiniteMDP(transitions, rewards, 0.99, allowed=allowed))
    monkeypatch.setattr(rows, "JOB_ENTRIES", 100)
    monkeypatch.setattr(rows, "MAX_JOB_ENTRIES", 500)
    assert np.array_equal(solve(FiniteMDP(transitions, rewards, 0.99, allowed=allowed)).v, alone.v)


@given(seeds, st.booleans())
def test_backward_induction_matches_the_plain_recursion(seed, changing):
    arrays = [random_arrays(seed + step * changing, 9) for step in range(6)]
    transitions, rewards, allowed = map(np.array, zip(*arrays, strict=True))
    if changing:
        mdp = FiniteMDP(transitions.reshape(6, 9, 3, 9), rewards, 0.9, horizon=6, allowed=allowed)
    else:
        mdp = FiniteMDP(transitions[0], rewards[0], 0.9, horizon=6, allowed=allowed[0])
    solution, v = solve(mdp), np.zeros(9)
    for step in reversed(range(6)):
        q = np.where(allowed[step], rewards[step] + 0.9 * (transitions[step] @ v).reshape(9, 3), -np.inf)
        v = q.max(axis=1)
        assert solution.q[step] == pytest.approx(q)
        assert solution.v[step] == pytest.approx(v)
    assert evaluate_policy(mdp, solution.actions).v == pytest.approx(solution.v)
    earned = (occupancy(mdp, solution.actions) * rewards).sum(axis=(1, 2)) @ 0.9 ** np.arange(6)
    assert earned == pytest.approx(solution.start_value)


@pytest.mark.parametrize(("states", "gamma"), [(6, 0.9), (6, 1.0), (600, 0.99), (600, 1.0)])
def test_values_and_occupancies_of_a_mixed_policy(states, gamma):
    transitions, rewards, allowed = random_arrays(1, states)
    transitions = 0.95 * transitions + 0.05 * np.eye(states)[0]
    mdp = FiniteMDP(sparse.csr_array(transitions), rewards, gamma, allowed=allowed, terminal=[0], start=1)
    policy = allowed / allowed.sum(axis=1, keepdims=True)
    moves = np.einsum("sa,sat->st", policy, transitions.reshape(states, 3, states))[1:, 1:]
    truth = spsolve(sparse.csc_array(np.eye(states - 1) - gamma * moves), (policy * rewards).sum(axis=1)[1:])
    values = evaluate_policy(mdp, policy)
    assert np.abs(values.v[1:] - truth).max() <= values.error_bound + 1e-13 <= 1e-9
    assert (occupancy(mdp, policy) * mdp.rewards).sum() / (1 - gamma or 1) == pytest.approx(truth[0])


@pytest.mark.parametrize("method", METHODS)
def test_equal_changes_in_all_states_do_not_stop_it_early(method):
    solution = solve(FiniteMDP(*COIN, gamma=0.999), method=method)
    assert np.abs(solution.v - [1999, 2001]).max() <= solution.error_bound <= 1e-6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [0, 1])
def test_ties_end(method, scale):
    transitions = np.array([np.eye(2), np.eye(2)[::-1]])
    solution = solve(FiniteMDP(transitions, scale * np.array([[0.3, 0.1 + 0.2]] * 2), 0.9), method=method)
    assert solution.v == pytest.approx([3 * scale] * 2)


def test_a_horizon_needs_no_discount():
    assert solve(FiniteMDP(*COIN, horizon=3)).v[0] == pytest.approx([5, 7])


def test_a_tolerance_beyond_reach_is_an_error(monkeypatch):
    with pytest.raises(ConvergenceError, match="can prove"):
        solve(FiniteMDP(*COIN, gamma=0.999), 1e-20)
    monkeypatch.setattr(methods, "MAX_SWEEPS", 5)
    with pytest.raises(ConvergenceError, match="value_iteration"):
        solve(FiniteMDP(np.eye(2), [[1], [3]], 0.999), method="value_iteration")


def test_tiny_rewards_and_huge_penalties_keep_the_right_policy():
    transitions, rewards, allowed = random_arrays(3, 200, successors=5)
    truth = by_linear_program(transitions, rewards, allowed, 0.9)
    assert solve(FiniteMDP(transitions, 1e-12 * rewards, 0.9, allowed=allowed)).v == pytest.approx(
        1e-12 * truth, abs=1e-17
    )
    assert solve(FiniteMDP(transitions, np.where(allowed, rewards, -1e30), 0.9)).v == pytest.approx(truth, abs=1e-6)


def moves(*targets):
    return np.eye(len(targets))[np.array(targets)]


def test_without_a_discount_the_policy_leaves_a_free_loop_for_its_prize():
    mdp = FiniteMDP(moves([0, 1], [0, 2], [1, 3], [3, 3]), [[0, 0], [0, 0], [0, 5], [0, 0]], 1.0)
    solution = solve(mdp)
    assert solution.v.tolist() == [5, 5, 5, 0]
    assert solution.actions[:3].tolist() == [1, 1, 1]
    assert occupancy(mdp, [0, 0, 0, 0])[0, 0] == np.inf


def test_without_a_discount_idling_beats_paying_to_leave():
    assert solve(FiniteMDP(moves([1, 0], [1, 1]), [[-1, 0], [0, 0]], 1.0)).actions[0] == 1


@pytest.mark.parametrize("back", [0, -1, -2])
def test_a_loop_that_does_not_lose_is_refused(back):
    with pytest.raises(InputError, match=r'state "a", action "go".*for ever'):
        FiniteMDP(moves([1, 2], [0, 2], [2, 2]), [[2, 0], [back, 0], [0, 0]], 1.0, states="abc", actions=["go", "end"])


def test_a_loop_that_pays_and_loses_more_is_solved():
    mdp = FiniteMDP(moves([1, 2], [0, 2], [2, 2]), [[2, 0], [-3, 0], [0, 0]], 1.0)
    assert solve(mdp).v.tolist() == [2, 0, 0]
    with pytest.raises(InputError, match="Under this policy, state 1, action 0"):
        evaluate_policy(mdp, [0, 0, 0])


@pytest.mark.parametrize(
    ("increments", "to_zero", "gamma", "threshold", "value"),
    [
        ((1682, 2555, 55), False, 0.9999, 74, -1675.1266),
        ((3919, 5953, 128), False, 0.9999, 74, -1675.0962),
        ((1715, 2522, 55), False, 0.9999, 74, -1664.6356),
        ((1682, 2555, 55), True, 0.9999, 73, -1661.2376),
        ((7448, 7850, 108), False, 0.99, 86, -9.5726),
        ((7448, 7850, 108), False, 0.999, 69, -147.7139),
    ],
)
def test_rusts_bus_model(increments, to_zero, gamma, threshold, value):
    """John Rust (1987), without the cost shocks. The increments are those of group 4, and then of all groups."""
    transitions = np.zeros((90, 2, 90))
    for step, count in enumerate(increments):
        transitions[np.arange(90), 0, np.minimum(np.arange(90) + step, 89)] += count / sum(increments)
    transitions[:, 1] = np.eye(90)[0] if to_zero else transitions[0, 0]
    rewards = np.stack([-0.002293 * np.arange(90), np.full(90, -10.075)], axis=1)
    solution = solve(FiniteMDP(transitions, rewards, gamma), 1e-9)
    assert solution.actions.tolist() == [0] * threshold + [1] * (90 - threshold)
    assert solution.v[0] == pytest.approx(value, abs=5e-5)


def corridor(states, options):
    """Each action moves to each of its targets, given as a function of the state, with the chance beside it."""
    transitions, here = np.zeros((states, len(options), states)), np.arange(states)
    for action, outcomes in enumerate(options):
        for target, chance in outcomes:
            transitions[here, action, target(here).clip(0, states - 1)] += chance
    return transitions


def test_among_sure_wins_the_policy_does_not_linger_for_ages():
    transitions = corridor(100, [[(lambda s: s - 1, back), (lambda s: s + 1, 1 - back)] for back in (0.7, 0.3)])
    mdp = FiniteMDP(transitions, transitions[..., -1], 1.0, terminal=[99], start=0)
    solution = solve(mdp)
    assert np.abs(solution.v[:99] - 1).max() <= solution.error_bound <= 1e-6
    assert occupancy(mdp, solution.actions).sum() < 1000


@pytest.mark.parametrize("reward", [1.0, -1.0])
def test_lingering_before_a_state_that_pays_twice_on_average(reward):
    transitions = corridor(100, [[(lambda s: s - 1, back), (lambda s: s + 1, 1 - back)] for back in (0.7, 0.3)])
    transitions[98], rewards = 0.0, np.zeros((100, 2))
    transitions[98, :, 98:], rewards[98] = 0.5, reward
    solution = solve(FiniteMDP(transitions, rewards, 1.0, terminal=[99]))
    assert np.abs(solution.v[:99] - 2 * reward).max() <= solution.error_bound <= 1e-6


def test_a_wide_lake_with_safe_regions_of_many_values():
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(50, 0.9, seed=1))
    mdp = read_model(lake, 1.0)
    solution, v = solve(mdp), np.zeros(mdp.n_states)
    for _ in range(8000):  # From below, and within 1e-9 by then.
        v = (mdp.rewards.ravel() + mdp.transitions @ v).reshape(-1, 4).T.copy().max(axis=0)
    assert np.abs(solution.v - v).max() <= solution.error_bound + 1e-9 <= 1e-7


@pytest.mark.parametrize("horizon", [None, 12])
def test_skipping_by_each_states_reach_loses_no_action(horizon):
    rng = np.random.default_rng(0)
    states, actions, width = 400, 40, 12
    targets = np.arange(states)[:, None, None] + np.arange(actions)[:, None] - 2 * np.arange(width)
    chances = rng.dirichlet(np.ones(width), states * actions).ravel()
    matrix = sparse.csr_array((chances, targets.clip(0, states - 1).ravel(), np.arange(0, chances.size + 1, width)))
    rewards = rng.random((states, actions)) + 3 * np.sin(np.arange(states) / 20)[:, None]
    v = np.zeros(states)
    for _ in range(horizon or 300):
        v = (rewards + 0.9 * (matrix @ v).reshape(states, actions)).max(axis=1)
    solution = solve(FiniteMDP(matrix, rewards, 0.9, horizon=horizon), 1e-9)
    assert np.atleast_2d(solution.v)[0] == pytest.approx(v, abs=1e-9)


def test_a_route_that_takes_ages_does_not_spoil_the_start():
    risky, safe = [(lambda s: 0 * s, 0.4), (lambda s: s + 1, 0.6)], [(lambda s: s, 0.7), (lambda s: s + 1, 0.3)]
    solution = solve(FiniteMDP(corridor(200, [risky, safe]), -np.ones((200, 2)), 1.0, terminal=[199]))
    assert solution.v[10] == pytest.approx(-189 / 0.3)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_a_model_in_which_nothing_happens(gamma):
    mdp = FiniteMDP(sparse.csr_array((200, 200)), np.ones((200, 1)), gamma, terminal=np.ones(200, bool))
    assert not solve(mdp).v.any()


@pytest.mark.parametrize("concentration", [0.05, 1, 100])
def test_the_bound_on_a_dense_row_holds_and_is_nearly_attained(concentration):
    transitions = np.random.default_rng(0).dirichlet(np.full(200, concentration), (200, 4))
    model = rows.Rows.of(FiniteMDP(transitions, np.zeros((200, 4)), 0.9).stage(), 0.9)
    sharpest = model.matrix[np.square(model.matrix).sum(axis=1).argmax()]
    for values in (sharpest, 1e6 * sharpest - 1e3):
        assert 0 <= model.largest_expectation(values) - (model.matrix @ values).max() <= 1e-6 * np.ptp(values)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_dense_model_with_rewards_of_either_sign(scale):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(150), (150, 8))
    rewards = scale * (rng.normal(size=(150, 1)) + 0.2 * rng.normal(size=(150, 8)))
    solution = solve(FiniteMDP(transitions, rewards, 0.995), 1e-8)
    chosen = np.arange(150), solution.actions
    exact = np.linalg.solve(np.eye(150) - 0.995 * transitions[chosen], rewards[chosen])
    assert solution.v == pytest.approx(exact, abs=2e-8)
    assert (rewards + 0.995 * transitions @ exact).max(axis=1) == pytest.approx(exact, abs=2e-8)
