import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellfit.mdp.evaluation import evaluate_policy
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures import completeness as completeness_module
from bellfit.mdp.measures import hierarchy
from bellfit.mdp.measures.completeness import completeness, finite_completeness
from bellfit.mdp.measures.hierarchy import realizability
from bellfit.mdp.solver import solve

seeds = st.integers(0, 2**32 - 1)
EXIT, ONE, TWO, ZERO = -1, (1, 0), (0, 1), (0, 0)


def example(*states):
    """Each state is its successors, its features and its rewards, by action. The exit is added."""
    targets, features, rewards = (np.array([*part, np.zeros_like(part[0])]) for part in zip(*states, strict=True))
    targets[-1] = EXIT
    return FiniteMDP(np.eye(len(targets))[targets], rewards, 0.5), features


def fork(second, features, rewards):
    return example(((1, second), (ONE, ONE), (0, 0)), *[((EXIT, EXIT), features, rewards)] * 2)


EXAMPLES = [
    (example(((EXIT,) * 3, (1, 2, 3), (0, 1, 0))), "-----", 3 / 5, 3 / 5),
    (example(((EXIT,) * 2, (1, 2), (0, 1))), "+----", 1 / 3, 1 / 3),
    (example(((1, 1), (0.5, 0.5), (0, 0)), ((EXIT, EXIT), (1, 0), (1, 0))), "++---", 0, 1 / 3),
    (example(((1,), (0.5,), (0,)), ((EXIT,), (1,), (1,))), "+++--", 0, 0),
    (fork(2, (TWO, ZERO), (1, 0)), "++-+-", 0, 1 / 4),
    (fork(2, (TWO, TWO), (1, 1)), "++++-", 0, 0),
    (fork(1, (TWO, ZERO), (1, 0)), "+++++", 0, 0),
]


def answers(mdp, features, **settings):
    levels, complete = realizability(mdp, features, **settings), completeness(mdp, features, **settings)
    ordered = levels.linear_policy, levels.linear_q, levels.all_policies, complete, levels.linear_mdp
    return "".join({True: "+", False: "-", None: "?"}[each.holds] for each in ordered)


@pytest.mark.parametrize(("model", "expected", "q_error", "policies_error"), EXAMPLES)
def test_each_level_is_separated_from_the_next(model, expected, q_error, policies_error):
    assert answers(*model) == expected
    levels = realizability(*model)
    assert (levels.linear_q.error, levels.all_policies.error) == pytest.approx((q_error, policies_error))


@pytest.mark.parametrize(("model", "expected"), [each[:2] for each in EXAMPLES])
def test_the_answers_stay_past_the_size_of_exact_errors(monkeypatch, model, expected):
    monkeypatch.setattr(hierarchy, "MAX_POLICIES", 0.5)
    monkeypatch.setattr(completeness_module, "MAX_CORNERS", 0)
    monkeypatch.setattr(completeness_module, "PROBES", 1)
    assert answers(*model) == expected


def test_linear_v_sits_outside_the_chain():
    assert realizability(*EXAMPLES[1][0], state_features=[1, 0]).linear_v.holds
    assert realizability(*EXAMPLES[2][0], state_features=[1, 1, 0]).linear_v.error == pytest.approx(0.25)


@given(seeds, st.sampled_from(["random", "q", "policies", "model"]), st.sampled_from([None, 2]))
def test_the_implications_hold(seed, built_for, horizon):
    rng = np.random.default_rng(seed)
    features = rng.dirichlet([0.5, 0.5], (3, 2))
    transitions, rewards = rng.dirichlet([0.5] * 3, (3, 2)), rng.integers(3, size=(3, 2))
    if built_for == "model":
        transitions, rewards = features @ transitions[0], features @ rng.normal(size=2)
    mdp = FiniteMDP(transitions, rewards, 0.7, horizon=horizon)
    if built_for == "q":
        features = solve(mdp).q[..., None]
    elif built_for == "policies":
        features = np.stack([evaluate_policy(mdp, each).q for each in itertools.product(range(2), repeat=3)], axis=-1)
    policy, q, policies, complete, model = (mark == "+" for mark in answers(mdp, features))
    assert model <= policies <= q <= policy
    assert model <= complete <= q
    assert {"random": not q, "q": q, "policies": policies, "model": model}[built_for]


@given(seeds)
def test_the_errors_and_their_witnesses_match_a_search_over_directions(seed):
    rng = np.random.default_rng(seed)
    mdp, features = FiniteMDP(rng.dirichlet([0.5] * 3, (3, 3)), rng.random((3, 3)), 0.6), rng.normal(size=(3, 3, 2))
    levels, solution = realizability(mdp, features), solve(mdp)
    assert np.abs(features @ levels.linear_q.theta - solution.q).max() == pytest.approx(levels.linear_q.error)
    worst = levels.all_policies
    assert np.abs(features @ worst.theta - evaluate_policy(mdp, worst.policy).q).max() == pytest.approx(worst.error)
    angles = np.linspace(0, 2 * np.pi, 20_000)
    greedy = (features @ np.vstack([np.cos(angles), np.sin(angles)])).argmax(axis=1)
    gaps = solution.v[:, None] - np.take_along_axis(solution.q, greedy, axis=1)
    assert levels.linear_policy.error == pytest.approx(gaps.max(axis=0).min(), abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_no_probe_finds_a_larger_inherent_error_than_the_corners(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    mdp, features = FiniteMDP(rng.dirichlet([0.5] * 3, (3, 2)), rng.random((3, 2)), 0.9), rng.normal(size=(3, 2, 2))
    exact = completeness(mdp, features)
    monkeypatch.setattr(completeness_module, "MAX_CORNERS", 0)
    probed = completeness(mdp, features)
    assert (exact.kind, probed.kind) == ("exact", "lower bound")
    assert 0.8 * exact.error <= probed.error <= exact.error + 1e-9


def test_a_table_is_linear_at_every_level_with_one_theta_a_step():
    rng = np.random.default_rng(0)
    mdp = FiniteMDP(rng.dirichlet(np.ones(20), (20, 3)), rng.random((20, 3)), horizon=4)
    table = np.eye(60).reshape(20, 3, 60)
    assert answers(mdp, table) == "+++++"
    assert answers(mdp, table, theta_per_step=False)[1:] == "----"


def test_the_inherent_error_of_a_finite_class_is_not_monotone():
    chain = FiniteMDP(np.eye(11)[np.arange(1, 12).clip(0, 10)], 0.5 * np.eye(11)[9], 1.0, terminal=[10])
    offsets = np.append(0.001 * 2.0 ** np.arange(9, -1, -1), 0)
    candidates = (
        0.5 + offsets[:, None] * np.array([(*each, 0) for each in itertools.product((0, 1), repeat=10)])[..., None]
    )
    assert finite_completeness(chain, candidates).error == pytest.approx(0.256)
    mu = np.append(np.full(10, 0.1), 0)[:, None]
    assert finite_completeness(chain, candidates, mu=mu).error ** 2 == pytest.approx(0.0087381)
    assert finite_completeness(chain, candidates[:1]).holds
    shifted = np.concatenate([candidates[:, 1:10], np.full((1024, 2, 1), 0.5)], axis=1)
    assert finite_completeness(chain, candidates, helpers=shifted).holds
