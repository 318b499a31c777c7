import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellfit.base.errors import InputError
from bellfit.mdp.evaluation import evaluate_policy, occupancy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures import reach
from bellfit.mdp.measures.coverage import concentrability, coverability, stepwise_concentrability
from bellfit.mdp.measures.ranks import bellman_rank, misfits, witness_rank
from bellfit.mdp.solver import solve

seeds = st.integers(0, 2**32 - 1)


def lock(horizon, actions, chance, noise=1):
    transitions = np.zeros((2, actions, 2))
    transitions[:, :, 1] = 1
    transitions[0, 0] = chance, 1 - chance
    uncontrolled = np.random.default_rng(0).dirichlet(np.ones(noise), noise)
    both = np.einsum("sat,xy->sxaty", transitions, uncontrolled).reshape(2 * noise, actions, -1)
    rewards = np.zeros((horizon, 2 * noise, actions))
    rewards[-1, :noise, 0] = 1
    return FiniteMDP(both, rewards, horizon=horizon, start=0)


def tree(depth, leaf=0):
    states = 2**depth - 1
    transitions = np.eye(states)[(2 * np.arange(states)[:, None] + [1, 2]) % states]
    rewards = np.zeros((depth, states, 2))
    rewards[-1, states // 2 + leaf // 2, leaf % 2] = 1
    return FiniteMDP(transitions, rewards, horizon=depth, start=0)


def reveal(bits, secret):
    words = np.arange(2**bits)
    spelling = [np.stack([words, words | 1 << bit], axis=1) for bit in range(bits)]
    targets = [*spelling, *[np.stack([words ^ secret] * 2, axis=1)] * 2]
    rewards = np.zeros((bits + 2, 2**bits, 2))
    rewards[-1, 0] = 1
    return FiniteMDP(np.eye(2**bits)[np.array(targets)], rewards, horizon=bits + 2, start=0)


def ladder(gamma):
    transitions = np.zeros((3, 2, 3))
    transitions[:, 0, 0] = 1
    transitions[:, 1] = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    return FiniteMDP(transitions, np.zeros((3, 2)), gamma, start=0), np.repeat([[0.3], [0.15], [0.05]], 2, axis=1)


@pytest.mark.parametrize("noise", [1, 10])
def test_uncontrolled_noise_leaves_coverability_alone(noise):
    assert coverability(lock(3, 2, 0.9, noise)).by_step == pytest.approx([2, 3.8, 3.62])


def test_a_tree_is_as_hard_to_cover_as_it_is_wide():
    assert coverability(tree(4)).by_step == pytest.approx([2, 4, 8, 16])
    pooled = coverability(tree(3)).mu > 0
    assert concentrability(tree(3), pooled / pooled.sum()).value == pytest.approx(14)


@given(seeds, st.sampled_from(["discounted", "episodic", "horizon", "changing"]))
def test_coverage_matches_the_enumeration_of_policies(seed, kind):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet([0.4] * 3, (3, 3, 2)) * 0.9 + 0.1 * np.eye(3)[2]
    settings = {"discounted": {"gamma": 0.8}, "episodic": {"gamma": 1, "terminal": [2]}}.get(kind, {"horizon": 3})
    mdp = FiniteMDP(transitions if kind == "changing" else transitions[0], np.zeros((3, 2)), start=0, **settings)
    choices = list(itertools.product(range(2), repeat=3))
    policies = [np.array(each) for each in choices]
    if mdp.horizon:
        policies = [np.array([[a] * 3, second, [b] * 3]) for second in choices for a in range(2) for b in range(2)]
    largest = np.max([occupancy(mdp, policy) for policy in policies], axis=0)
    best = coverability(mdp)
    assert best.by_step == pytest.approx(np.atleast_1d(largest.sum(axis=(-2, -1))))
    assert coverability(mdp, policies=policies).value == pytest.approx(best.value)
    assert concentrability(mdp, best.mu).value == pytest.approx(best.value)
    mu = rng.dirichlet(np.ones(6)).reshape(3, 2)
    found = concentrability(mdp, mu)
    assert found.value == pytest.approx((largest / mu).max())
    assert concentrability(mdp, mu, policy=found.policy).value == pytest.approx(found.value)


@pytest.mark.parametrize("settings", [{"gamma": 0.9}, {"horizon": 5}])
def test_past_its_size_coverability_is_a_labelled_upper_bound(monkeypatch, settings):
    mdp = FiniteMDP(np.random.default_rng(0).dirichlet([0.3] * 8, (8, 3)), np.zeros((8, 3)), start=0, **settings)
    exact = coverability(mdp)
    monkeypatch.setattr(reach, "MAX_WORK", 0)
    monkeypatch.setattr(reach, "MAX_STATES", 0)
    bound = coverability(mdp)
    assert (exact.kind, bound.kind) == ("exact", "upper bound")
    assert (bound.by_step * bound.mu.T >= exact.by_step * exact.mu.T - 1e-12).all()


def test_concentrability_of_the_ladder():
    assert concentrability(*ladder(0.5)).value == pytest.approx(10 / 3)
    assert concentrability(*ladder(0.9)).value == pytest.approx(13.388430)
    best = coverability(ladder(0.5)[0])
    assert best.value * best.mu == pytest.approx(np.array([[1, 0.8], [0.2, 4 / 17], [1 / 17, 1 / 9]]))
    stepwise = stepwise_concentrability(*ladder(0.9), steps=5)
    assert stepwise.by_step == pytest.approx([10 / 3, 10 / 3, 5, 10, 13.75])
    assert (stepwise.kind, stepwise.ceiling) == ("lower bound", pytest.approx(20))


def test_only_a_gap_that_can_be_reached_makes_concentrability_infinite():
    mdp, _ = ladder(0.9)
    mu = [[1, 0], [0, 0], [0, 0]]
    assert concentrability(mdp, mu).value == np.inf
    assert concentrability(mdp, mu, policy=[0, 0, 0]).value == pytest.approx(1)
    with pytest.raises(InputError, match="sum to 1"):
        concentrability(mdp, np.ones((3, 2)))


def test_bellman_ranks_of_the_lock():
    candidates = np.zeros((64, 3, 2, 4))
    for table, secrets in zip(candidates, itertools.product(range(4), repeat=3), strict=True):
        table[np.arange(3), 0, secrets] = 0.95 ** np.array([2, 1, 0])
    assert [bellman_rank(lock(3, 4, 0.95), candidates, variant=each).value for each in "VQ"] == [1, 3]


def test_bellman_ranks_of_the_tree():
    candidates = [solve(tree(4, leaf)).q for leaf in range(16)]
    assert [bellman_rank(tree(4, 5), candidates, variant=each).value for each in "VQ"] == [8, 15]
    assert bellman_rank(tree(4, 5), candidates[5:6]).value == 0


def test_witness_rank_is_exponentially_below_bellman_rank_on_reveal():
    models = [reveal(4, secret) for secret in range(16)]
    assert bellman_rank(models[6], [solve(model).q for model in models]).value == 15
    found = witness_rank(models[6], models)
    assert (found.value, found.kind) == (1, "exact")
    assert coverability(models[6]).value == 32
    misfit, bellman = misfits(models[6], models)
    assert (np.abs(bellman) <= misfit + 1e-12).all()


def test_a_discounted_bellman_matrix_holds_each_candidates_overestimate():
    rng = np.random.default_rng(0)
    mdp, candidates = FiniteMDP(rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2)), 0.8), rng.random((8, 3, 2))
    found = bellman_rank(mdp, candidates)
    excess = [mdp.start @ f.max(axis=1) - evaluate_policy(mdp, f.argmax(axis=1)).start_value for f in candidates]
    assert found.matrices[0].diagonal() / 0.2 == pytest.approx(excess)
    assert found.value == 3
    assert witness_rank(mdp, [mdp]).value == 0
