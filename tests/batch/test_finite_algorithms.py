"""Minimax, residual minimisation, closures and value profiles."""

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.finite import Finite
from bellfit.base.errors import AccuracyWarning, ConvergenceError, InputError, LimitError
from bellfit.batch.brm import brm, descend, linear_brm
from bellfit.batch.closure import backups, closure, optimal_values
from bellfit.batch.minimax import minimax
from bellfit.batch.profiles import learn_from_profiles, mask_states
from bellfit.instances.finite_classes import fork
from bellfit.instances.linear_evaluation import BAIRD_START, baird
from bellfit.instances.random_problems import random_problem
from bellfit.mdp.measures.completeness import finite_completeness

FORK = Finite(np.array([[0.5, 0.5, 0.5], [0.5, 0.75, 0.25], [0.5, 1, 0]])[:, :, None])


def family(size, **settings):
    rng = np.random.default_rng(0)
    return [random_problem(3, rng, **settings) for _ in range(size)]


def test_the_losses_are_those_of_a_plain_loop_over_rows():
    problem, rng = family(1)[0], np.random.default_rng(1)
    tables, helpers = rng.uniform(0, 5, (2, 4, 3, 2))
    rows, log = problem.frame(60).to_dicts(), problem.log(60)

    def errors(h, f):
        return np.array([h[r["state"], r["action"]] - r["reward"] - 0.9 * f[r["next_state"]].max() for r in rows])

    cells = np.array([2 * r["state"] + r["action"] for r in rows])
    others = (cells[:, None] == cells) & ~np.eye(60, dtype=bool)
    plain = [np.mean(errors(f, f) ** 2) for f in tables]
    doubled = [np.mean(errors(f, f) * (others @ errors(f, f)) / others.sum(axis=1)) for f in tables]
    least = [min(np.mean(errors(h, f) ** 2) for h in helpers) for f in tables]
    assert brm(log, Finite(tables), gamma=0.9).losses == pytest.approx(plain)
    assert brm(log, Finite(tables), gamma=0.9, double_sample=True).losses == pytest.approx(doubled)
    assert minimax(log, Finite(tables), Finite(helpers), gamma=0.9).losses == pytest.approx(np.subtract(plain, least))


def test_random_transitions_bias_brm_but_not_its_repairs():
    log = fork().log(400, seed=None)
    biased = brm(log, FORK, gamma=1)
    assert (biased.index, *biased.losses[1:]) == pytest.approx((1, 1 / 16, 1 / 8))
    assert brm(log, FORK, gamma=1, double_sample=True).index == 2
    assert minimax(log, FORK, bellfit.Table(), gamma=1).q({"state": [0, 1, 2]}).ravel().tolist() == [0.5, 1, 0]


@pytest.mark.parametrize(
    "features", [fork().features[:, None], bellfit.Linear(lambda f: np.eye(3)[f["state"].to_list()])]
)
def test_linear_brm_finds_the_biased_and_the_true_values(features):
    log, states = fork().log(4000, seed=None), {"state": [0, 1, 2]}
    assert linear_brm(log, features, gamma=1).q(states).ravel() == pytest.approx([0.5, 0.75, 0.25])
    assert linear_brm(log, features, gamma=1, double_sample=True).q(states).ravel() == pytest.approx(
        [0.5, 1, 0], abs=1e-3
    )


def test_linear_brm_solves_a_deterministic_control_problem():
    problem = random_problem(6, np.random.default_rng(3), successors=1)
    fit = linear_brm(problem.log(120_000, seed=None), np.eye(12).reshape(6, 2, 12), gamma=0.9)
    assert fit.q({"state": range(6)}) == pytest.approx(problem.q, abs=2e-3)


@pytest.mark.parametrize(("through_target", "error"), [(False, 581.3551), (True, 1.935014)])
def test_descent_on_bairds_star(through_target, error):
    star = baird()
    settings = {"gamma": 0.99, "steps": 1000, "rate": 0.01, "theta": BAIRD_START}
    fit = descend(star.log(7, seed=None), star.features[:, None], through_target=through_target, **settings)
    assert np.sqrt(np.mean((star.features @ fit.theta) ** 2)) == pytest.approx(error)


def test_a_ruled_out_action_stays_out_of_the_backup():
    rows = {"episode": [0, 0], "state": [0, 1], "action": [1, 0], "reward": [0.0, 1], "allowed_1": [True, False]}
    log = bellfit.read_log(pl.DataFrame(rows), ends="terminated")
    functions = Finite([[[0, 9], [1, 9]], [[0, 1], [1, 9]]])
    assert brm(log, functions, gamma=1).index == minimax(log, functions, bellfit.Table(), gamma=1).index == 1


def test_bad_use_is_named():
    log, star = fork().log(4, seed=None), baird()
    with pytest.raises(InputError, match="Finite"):
        brm(log, bellfit.Table(), gamma=1)
    with pytest.raises(InputError, match="helpers"):
        minimax(log, FORK, "table", gamma=1)
    with pytest.raises(InputError, match="no double sample"):
        brm(star.log(7, seed=None), Finite(np.zeros((1, 7, 1))), double_sample=True)
    with pytest.raises(InputError, match="3 finite numbers"):
        linear_brm(log, fork().features[:, None], theta=[1])
    with pytest.raises(ConvergenceError, match="no minimum"):
        linear_brm(log, fork().features[:, None], double_sample=True)
    with pytest.raises(ConvergenceError, match="1e100"):
        descend(log, fork().features[:, None], through_target=True, steps=1000, rate=100)
    with pytest.warns(AccuracyWarning, match="left out"):
        frame = star.frame(7, seed=None)
        brm(bellfit.read_log(pl.concat([frame, frame[:1]])), Finite(np.zeros((1, 7, 1))), double_sample=True)


def test_one_round_holds_every_backup_but_is_not_closed():
    models = [problem.mdp for problem in family(3)]
    functions, helpers = optimal_values(models), closure(models)
    assert [closure(models, rounds).size for rounds in (0, 1, 2)] == [3, 9, 27]
    assert all(finite_completeness(model, functions.tables, helpers=helpers.tables).holds for model in models)
    assert not finite_completeness(models[0], helpers.tables).holds
    with pytest.raises(LimitError, match="still grows"):
        closure([problem.mdp for problem in family(70)], None)


def test_the_closure_of_models_that_end_is_closed():
    layered = [problem.mdp for problem in family(2, layers=3)]
    timed = [bellfit.FiniteMDP(p.mdp.transitions, p.mdp.rewards, horizon=3) for p in family(2)]
    for models in (layered, timed):
        closed = closure(models, None)
        assert closed.size == 8
        assert all(finite_completeness(model, closed.tables).holds for model in models)
        truth = bellfit.solve(models[0]).q[None]
        assert backups(models[0], truth) == pytest.approx(truth)
    with pytest.raises(InputError, match="same states"):
        closure(layered + timed)


def test_masked_rows_give_the_same_answers():
    problems = family(4)
    functions, log = optimal_values([problem.mdp for problem in problems]), problems[2].log(3000)
    masked = mask_states(log, functions)
    assert "state" not in masked.log.state_columns
    for algorithm in (brm, minimax):
        assert algorithm(masked.log, masked.functions, gamma=0.9).losses == pytest.approx(
            algorithm(log, functions, gamma=0.9).losses
        )


def test_profiles_merge_states_and_keep_to_logged_actions():
    rows = {"x": [0, 1, 2, 2], "action": [0, 0, 0, 1], "reward": [1.0, 3, 0, 5]}
    fit = learn_from_profiles(
        bellfit.read_log(pl.DataFrame(rows), horizon=1), Finite([[[0, 0], [0, 0], [1, 1], [0, 0]]])
    )
    assert fit.q({"x": [0, 2, 3]}).tolist() == [[2, -np.inf], [0, 5], [2, -np.inf]]
    assert fit.policy.act({"x": [1, 2]}) == [0, 1]
