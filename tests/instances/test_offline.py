import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.approx.sample import Sample
from bellfit.base.errors import InputError
from bellfit.instances.finite_classes import doubling_chain, hidden_share, needle_tree
from bellfit.instances.linear_evaluation import (
    aliased_pair,
    lstd_factor,
    singular_lstd,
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


def test_drawn_rows_follow_the_law_and_match_the_shortcut():
    problem = random_problem(3, np.random.default_rng(0), layers=2)
    from_rows, direct = Sample.of(problem.log(50_000, seed=1)), problem.sample(problem.counts(50_000, 1))
    assert sorted(from_rows.count) == sorted(direct.count)
    assert direct.reward == pytest.approx(problem.mdp.rewards[direct.state, direct.action], abs=0.03)
    fit = bellfit.fqi(problem.log(50_000, seed=1), bellfit.Table(), gamma=0.9)
    assert fit.q({"state": range(6)}) == pytest.approx(problem.fqi(bellfit.Table(), 2, problem.counts(50_000, 1))[:6])
    assert problem.fqi(bellfit.Table(), 2)[:6] == pytest.approx(problem.q[:6])
    assert set(problem.sample(problem.counts(120, 0, even=True)).count) == {10}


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
