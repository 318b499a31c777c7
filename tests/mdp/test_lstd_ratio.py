import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellfit.base.errors import InputError
from bellfit.mdp.measures.lstd import approximation_factor

CHAIN = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0.5, 0, 0, 0.5]])
LINE = np.stack([np.ones(4), np.arange(4)], axis=1)


def summary(found):
    names = "error best_error projected_norm sigma_min ratio sharp_bound bound loose_bound"
    return [getattr(found, name) for name in names.split()]


def test_off_policy_on_four_states():
    found = approximation_factor(CHAIN, [1, 0, 0, 0], [0.4, 0.3, 0.2, 0.1], LINE, 0.5)
    assert found.theta == pytest.approx([14 / 15, -8 / 15])
    expected = [0.395033, 0.307806, 1.333633, 0.427172, 1.283382, 1.311349, 1.853798, 1.853840]
    assert summary(found) == pytest.approx(expected, abs=1e-6)
    sup = found.sup
    expected = [25 / 69, 2.8, 53 / 15, 3.8, 44.081765]
    assert [sup.best_error, sup.ratio, sup.sharp_bound, sup.bound, sup.loose_bound] == pytest.approx(expected)


def test_on_policy_on_four_states():
    found = approximation_factor(CHAIN, [1, 0, 0, 0], [0.2, 0.2, 0.2, 0.4], LINE, 0.5)
    assert found.theta == pytest.approx([29 / 32, -9 / 32])
    assert summary(found) == pytest.approx([0.316224, 0.282008, 1, 0.5, 1.121331, 1.121414, 2**0.5, 2**0.5], abs=1e-6)


def test_the_aliased_pair_nearly_meets_the_bounds():
    found = approximation_factor([[0, 1], [0, 1]], [1, 0], [0.75, 0.25], [1, 1], 0.75)
    assert found.theta == pytest.approx([3])
    assert summary(found)[2:] == pytest.approx([2, 0.25, 28**0.5, 28**0.5, 37**0.5, 37**0.5])


def test_leaving_the_data_makes_every_weighted_bound_infinite():
    found = approximation_factor([[0, 1], [0, 1]], [0, 1], [1, 0], [1, 1], 0.5)
    assert [found.projected_norm, found.ratio, found.sharp_bound, found.bound, found.loose_bound] == [np.inf] * 5
    assert [found.sup.ratio, found.sup.sharp_bound, found.sup.bound, found.sup.loose_bound] == pytest.approx([4] * 4)


@pytest.mark.parametrize(("gamma", "norm"), [(0.5, 30**0.5), (0.9, 3.277307)])
def test_flows_that_cancel_leave_the_norm_finite_and_theta_unidentifiable(gamma, norm):
    chance, chain = gamma / (2 + 2 * gamma), np.zeros((5, 5))
    chain[[0, 1, 1, 2, 2, 3, 4], [3, 4, 0, 3, 4, 3, 4]] = 1, chance, 1 - chance, 0.25, 0.75, 1, 1
    mu = np.array([1, 12 * (1 + gamma) / gamma**2, 8, 0, 0])
    found = approximation_factor(
        chain, [0, 0, 0, 1, -1], mu / mu.sum(), [gamma, gamma**2 / 2, -gamma / 2, 1, -1], gamma
    )
    assert (found.projected_norm, found.sigma_min) == (pytest.approx(norm), 0)
    assert (found.identifiable, found.ratio, found.bound) == (False, np.inf, np.inf)


def test_a_realizable_value_has_ratio_one_even_in_a_chain_that_ends():
    found = approximation_factor([[0, 1], [0, 0]], [1, 1], [0.5, 0.5], [[2, 4], [1, 2]], 1.0)
    assert (found.ratio, found.sup.ratio) == (1, 1)
    assert np.array([[2, 4], [1, 2]]) @ found.theta == pytest.approx([2, 1])


@settings(max_examples=100)
@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.floats(0, 0.99))
def test_the_ratio_never_exceeds_its_bounds(seed, dimension, gamma):
    rng = np.random.default_rng(seed)
    chain, mu, features = rng.dirichlet([0.3] * 6, 6), rng.dirichlet(np.ones(6)), rng.normal(size=(6, dimension))
    rewards = rng.normal(size=6)
    found = approximation_factor(chain, rewards, mu, features, gamma)
    for each in (found, found.sup):
        assert np.diff(np.log([1, each.ratio, each.sharp_bound, each.bound, each.loose_bound])).min() >= -1e-7
    moment = features.T * mu @ (features - gamma * chain @ features)
    assert found.theta == pytest.approx(np.linalg.solve(moment, features.T * mu @ rewards), rel=1e-6)
    oblique = features @ np.linalg.solve(moment, features.T * mu) @ (np.eye(6) - gamma * chain)
    assert found.sharp_bound == pytest.approx(np.linalg.norm(np.sqrt(mu[:, None] / mu) * oblique, 2))
    mixed = approximation_factor(chain, rewards, mu, features @ rng.normal(size=(dimension, dimension)), gamma)
    assert summary(mixed) == pytest.approx(summary(found), rel=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"mu": [1, 1, 1, 1]}, "sum to 1"), ({"features": LINE[:3]}, "shapes"), ({"chain": 2 * CHAIN}, "state 0"),
     ({"rewards": [np.nan] * 4}, "finite"), ({"gamma": 2}, "discount")],
)  # fmt: skip
def test_bad_input_is_refused(change, message):
    arguments = {"chain": CHAIN, "rewards": [1, 0, 0, 0], "mu": [0.25] * 4, "features": LINE, "gamma": 0.5}
    with pytest.raises(InputError, match=message):
        approximation_factor(**arguments | change)
