import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_logs import always, exact_log, log_of, simulated

import bellfit
from bellfit import Forest, Fourier, Linear, Polynomial, Radial, Table, fqe, fqi, lspi, lstd
from bellfit.base.errors import ConvergenceError
from bellfit.instances.worlds.business import Dosing
from bellfit.instances.worlds.machine import Machine

STATES = {"x": np.arange(5)}


def one_hot(frame):
    return np.eye(5)[frame["x"].to_numpy()]


def test_a_time_limit_is_not_an_end():
    assert fqi(log_of([("on", "run", 2)] * 4), Table(), gamma=0.8).start_value == pytest.approx(10)


def test_a_reward_belongs_to_its_own_row():
    log = log_of([("hub", "west", 5), ("w", "stay", 0), "end"], [("hub", "east", 0), ("e", "stay", 4), "end"])
    fit = fqi(log, Table(), gamma=0.5)
    assert fit.policy.act({"state": ["hub"]}) == ["west"]
    assert fit.q({"state": ["hub"]})[0, [0, 2]] == pytest.approx([2, 5])


def test_the_last_transition_of_an_episode_counts():
    assert fqi(log_of([("a", "go", 0), ("b", "go", 6), "end"]), Table(), gamma=0.5).start_value == pytest.approx(3)


def test_one_step_episodes_and_uneven_lengths_average_over_the_starts():
    log = log_of([("c", "go", 1), "end"], [("a", "go", 1), ("b", "go", 1), ("c", "go", 1), "end"])
    assert fqi(log, Table(), gamma=0.5).start_value == pytest.approx((1 + 1.75) / 2)


@pytest.mark.parametrize("function_class", [Table(), Linear(), Forest(trees=3, min_leaf=1)])
def test_an_action_never_taken_in_a_state_is_never_chosen_there(function_class):
    log = log_of([("a", 7, -3), "end"], [("a", 30, -2), "end"], [("b", 4, 50), "end"], copies=3)
    fit = fqi(log, function_class, gamma=0.9)
    assert fit.policy.actions == [4, 7, 30]
    assert fit.policy.act({"state": ["a", "b"]}) == [30, 4]


def test_an_action_that_is_ruled_out_is_left_out_of_the_backup_and_of_acting():
    rows = {
        "episode": [0, 0, 1, 2],
        "state": list("abbb"),
        "action": ["go", "go", "jump", "go"],
        "reward": [0, 1, 9, 1],
    }
    ends = {"terminated": [False, True, True, True], "allowed_jump": [True, False, True, True]}
    fit = fqi(bellfit.read_log(rows | ends), Table(), gamma=0.5)
    assert fit.q({"state": ["a"]})[0, 0] == pytest.approx(0.5)
    assert fit.policy.act({"state": ["b", "b"], "allowed_jump": [True, False]}) == ["jump", "go"]


def test_discount_one_needs_an_end():
    log = log_of([("s", "try", -2), "end"], [("s", "try", -2)] * 3 + ["end"])
    assert fqi(log, Table(), gamma=1).start_value == pytest.approx(-4)
    with pytest.raises(bellfit.BellfitError, match="no episode in the log terminates"):
        fqi(log_of([("s", "try", 1)] * 3), Table(), gamma=1)


def test_a_loop_that_earns_for_ever_is_refused_at_discount_one():
    log = log_of([("s", "spin", 1), ("s", "spin", 1), ("s", "stop", 0), "end"])
    with pytest.raises(ConvergenceError, match="for ever"):
        fqi(log, Table(), gamma=1, tol=1e-12, iterations=None)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.5, 0.99, 0.9999]))
def test_a_table_gives_the_solution_of_the_logs_own_model(seed, gamma):
    log, transitions, rewards = exact_log(seed)
    exact = bellfit.solve(bellfit.FiniteMDP(transitions, rewards, gamma=gamma), tol=1e-7)
    fit = fqi(log, Table(), gamma=gamma)
    assert fit.converged
    assert fit.q(STATES) == pytest.approx(exact.q, abs=1e-5, rel=1e-7)
    assert fit.iterations < 100  # Plain iteration would need 1 / (1 - gamma) times 20.


@pytest.mark.parametrize(
    "function_class",
    [
        Forest(trees=4, min_leaf=1),
        Linear(one_hot),
        Linear(Polynomial(4)),
        Linear(Fourier(4)),
        Linear(Radial(9, smoothing=0)),
    ],
)
def test_any_class_that_can_hold_a_table_agrees_with_the_exact_values(function_class):
    log, transitions, rewards = exact_log(3, draws=12)
    exact = np.linalg.solve(np.eye(5) - 0.9 * transitions[:, 1], rewards[:, 1])
    assert fqe(log, always(1), function_class, gamma=0.9, tol=1e-8).q(STATES)[:, 1] == pytest.approx(exact, rel=2e-3)


def test_lstd_and_lspi_solve_the_model():
    log, transitions, rewards = exact_log(4)
    uniform = np.linalg.solve(np.eye(5) - 0.95 * transitions.mean(axis=1), rewards.mean(axis=1))
    fit = lstd(log, lambda states: np.full((len(states), 3), 1 / 3), one_hot, gamma=0.95)
    assert fit.start_value == pytest.approx(uniform.mean())
    exact = bellfit.solve(bellfit.FiniteMDP(transitions, rewards, gamma=0.95), tol=1e-9)
    assert lspi(log, one_hot, gamma=0.95).q(STATES) == pytest.approx(exact.q, abs=1e-6)


@pytest.mark.parametrize("linear", [Linear(Polynomial(2), ridge=3, caution=2), Linear(Radial(20), caution=1)])
def test_lstd_is_the_fixed_point_of_the_loop(linear):
    world = Machine()
    log, policy = world.read(simulated(world, 40)), world.as_function(world.following(world.proposal, 0.2))
    assert lstd(log, policy, linear, gamma=0.9).start_value == pytest.approx(
        fqe(log, policy, linear, gamma=0.9).start_value
    )


def test_a_scikit_learn_regressor_is_a_function_class():
    from sklearn.tree import ExtraTreeRegressor

    log, transitions, rewards = exact_log(5)
    exact = bellfit.solve(bellfit.FiniteMDP(transitions, rewards, gamma=0.5), tol=1e-9)
    assert fqi(log, ExtraTreeRegressor(), gamma=0.5).q(STATES) == pytest.approx(exact.q, abs=1e-3)


def test_a_count_of_iterations_is_exact_and_a_shortfall_is_reported():
    with pytest.warns(bellfit.AccuracyWarning, match="short of their fixed point"):
        fit = fqi(log_of([("on", "run", 1)] * 3), Table(), gamma=0.9, iterations=3)
    assert (fit.start_value, fit.converged) == (pytest.approx(2.71), False)


@pytest.mark.parametrize("iterations", [None, 8, 500])
def test_a_linear_fit_that_leaves_the_attainable_range_is_refused(iterations):
    log = log_of([(0.0, "go", 0), (1.0, "go", 1), (3.5, "go", 0)])
    with pytest.raises(ConvergenceError, match="diverged"):
        fqe(log, always("go"), Linear(), gamma=0.9, iterations=iterations)


def test_a_finite_horizon_policy_depends_on_the_step():
    plans = list(itertools.product(["save", "cash"], repeat=2))
    rows = [
        {"episode": number, "step": step + 1, "saved": step > 0 and plan[0] == "save", "action": action}
        | {"reward": (action == "cash") * (5 if step and plan[0] == "save" else 1)}
        for number, plan in enumerate(plans)
        for step, action in enumerate(plan)
    ]
    fit = fqi(bellfit.read_log(pl.DataFrame(rows), horizon=2), Table())
    assert fit.start_value == pytest.approx(5)
    assert fit.policy.act({"step": [1, 2], "saved": [False, False]}) == ["save", "cash"]


def test_evaluating_an_unsupported_action_warns():
    log = log_of([("a", "x", 1), "end"], [("b", "y", 1), "end"])
    with pytest.warns(bellfit.AccuracyWarning, match="never takes there"):
        fqe(log, always("x"), Table(), gamma=0.9)


@pytest.mark.filterwarnings("ignore::bellfit.AccuracyWarning")
def test_a_forest_does_not_depend_on_threads_units_or_offsets(monkeypatch):
    table = simulated(Dosing(), 120)
    moved = table.with_columns(pl.col("marker") * 2**-20 + 64, pl.col("reward") * 2.0**100)
    values = fqi(bellfit.read_log(table), Forest(trees=5), gamma=0.9, iterations=4).q(table)
    monkeypatch.setattr("bellfit.base.kernels.thread_count", lambda: 1)
    assert np.array_equal(fqi(bellfit.read_log(table), Forest(trees=5), gamma=0.9, iterations=4).q(table), values)
    rescaled = fqi(bellfit.read_log(moved), Forest(trees=5), gamma=0.9, iterations=4).q(moved) / 2.0**100
    assert np.corrcoef(rescaled.ravel(), values.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    "call",
    [
        lambda log: fqi(log, Table(), gamma=1.2),
        lambda log: fqi(log, Table, gamma=0.5),
        lambda log: fqi(log, "forest", gamma=0.5),
        lambda log: fqi(log, Table(), iterations=0),
        lambda log: fqi(log, Forest(trees=0)),
        lambda log: fqi(log, Forest(columns=["nope"])),
        lambda log: fqi(log, Linear(lambda states: [1, 2])),
        lambda log: fqe(log, always("never taken"), Table()),
        lambda log: fqe(log, lambda states: [0], Table()),
        lambda log: fqe(log, lambda states: np.full((len(states), 3), 0.5), Table()),
        lambda log: fqe(log, 3, Table()),
    ],
)
def test_bad_settings_get_a_clear_error(call):
    with pytest.raises(bellfit.BellfitError):
        call(exact_log(0)[0])
