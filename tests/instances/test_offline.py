import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellfit.base.errors import InputError
from bellfit.instances.finite_classes import doubling_chain, hidden_share, needle_tree
from bellfit.instances.linear_evaluation import (
    aliased_pair,
    lstd_factor,
    singular_lstd,
    sup_norm_pair,
    two_states,
    unlearnable_pair,
    unseen_successor,
)
from bellfit.instances.offline import data_distance
from bellfit.instances.random_problems import random_problem


@pytest.mark.parametrize(
    ("gamma", "mu", "theta", "ratio"),
    [(0.75, [0.75, 0.25, 0], 3, 28**0.5), (0.9, [0.744361, 0.172306, 0.083333], 3.248120, 6.315061)],
)
def test_aliased_pair_has_its_worked_values(gamma, mu, theta, ratio):
    hard, _ = aliased_pair(2, 0.25, gamma)
    factor = lstd_factor(hard)
    assert hard.mu.ravel() == pytest.approx(mu, abs=1e-6)
    assert (factor.theta[0], factor.ratio) == pytest.approx((theta, ratio))


@given(st.floats(1.01, 30), st.floats(0.02, 0.9), st.floats(0, 0.95))
def test_aliased_pair_has_the_asked_constants_and_one_law(x, y, extra):
    gamma = 1 - y + extra * y
    pair = aliased_pair(x, y, gamma)
    hard, realizable = map(lstd_factor, pair)
    assert data_distance(*pair, aliased=True) < 1e-12 < data_distance(*pair)
    assert (hard.projected_norm, hard.sigma_min) == pytest.approx((x, y))
    assert hard.ratio == pytest.approx(math.sqrt(1 + gamma**2 * (x**2 - 1) / y**2))
    assert realizable.error < 1e-9


@pytest.mark.parametrize("family", [unseen_successor, two_states, singular_lstd])
def test_unseen_rewards_leave_no_trace_until_they_are_covered(family):
    assert data_distance(family(0), family(1)) == 0
    assert data_distance(family(0, coverage=0.1), family(1, coverage=0.1)) == pytest.approx(0.1)


@pytest.mark.parametrize(("gamma", "norm"), [(0.5, 30**0.5), (0.9, 3.277307)])
def test_singular_family_is_linear_with_a_finite_norm(gamma, norm):
    problem = singular_lstd(-1, gamma)
    assert problem.q == pytest.approx(-problem.features / (1 - gamma))
    assert lstd_factor(problem).projected_norm == pytest.approx(norm)
    assert not lstd_factor(problem).identifiable


def test_unlearnable_pair_has_one_law_and_two_errors():
    pair = unlearnable_pair()
    assert data_distance(*pair, aliased=True) < 1e-15
    assert [problem.bellman_error(np.zeros(problem.mu.shape)) for problem in pair] == pytest.approx([0, 2 / 3])
    assert pair[1].bellman_error(pair[1].features @ [[-2 / 7], [1 / 7]]) == pytest.approx(25 / 42)


def test_chain_holds_the_truth_and_grows_when_completed():
    plain, complete = doubling_chain(), doubling_chain(complete=True)
    assert plain.q[:-1] == pytest.approx(0.5)
    assert plain.functions.tables[-1] == pytest.approx(plain.q)
    assert (plain.functions.size, complete.functions.size) == (2**10, math.factorial(11))


@pytest.mark.parametrize(("depth", "actions"), [(1, 2), (3, 2), (3, 3)])
def test_needle_tree_lists_the_truth_of_each_secret(depth, actions):
    for secret in (0, 1, actions**depth - 1):
        tree = needle_tree(depth, secret, actions=actions)
        assert tree.functions.tables[secret] == pytest.approx(tree.q)
    assert needle_tree(3, 0).q[0] == pytest.approx([0.6075, 0.405])


@pytest.mark.parametrize(
    ("family", "hidden", "start"), [(0, [1, 2, 4, 7], [3.0375, 2.025]), (1, [3, 5], [3.0375, 4.05])]
)
def test_hidden_share_is_realizable_whichever_states_are_hidden(family, hidden, start):
    problem = hidden_share(family, 8, hidden=hidden)
    assert problem.functions.tables[family] == pytest.approx(problem.q)
    assert problem.q[0] == pytest.approx(start)


def test_drawn_rows_follow_the_law():
    problem = random_problem(3, np.random.default_rng(0), layers=2)
    pairs = problem.frame(50_000, seed=1).group_by("state", "action").agg(pl.len(), pl.mean("reward"))
    assert pairs["len"].to_numpy() == pytest.approx(50_000 / 12, rel=0.06)
    assert pairs["reward"].to_numpy() == pytest.approx(problem.mdp.rewards[pairs["state"], pairs["action"]], abs=0.03)
    assert set(problem.frame(120, even=True).group_by("state", "action").len()["len"]) == {10}


@pytest.mark.parametrize(("y", "gamma"), [(0.1, 0.9), (0.001, 0.9), (0.2, 0.5)])
def test_the_sup_norm_pair_has_its_closed_form(y, gamma):
    _, paying = sup_norm_pair(y, gamma)
    factor = lstd_factor(paying).sup
    assert factor.loose_bound == pytest.approx(1 + (1 + gamma) / y)
    assert factor.ratio == pytest.approx(1 + (1 + gamma) * paying.features[0, 0] / y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: aliased_pair(2, 0.25, 0.5), "can be false"),
        (lambda: aliased_pair(0.5, 0.25), "x is"),
        (lambda: two_states(1, 1.0), "gamma"),
        (lambda: needle_tree(11, 0, actions=3), "leaves"),
        (lambda: hidden_share(0, 8, hidden=[1]), "50%"),
        (lambda: hidden_share(0, 6), "multiple of 4"),
        (lambda: doubling_chain().frame(10**9), "limit"),
        (lambda: replace(two_states(1), mu=np.ones((2, 1))), "distribution"),
        (lambda: replace(two_states(2), bernoulli=True), "from 0 to 1"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
