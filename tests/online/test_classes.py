import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.base.errors import ConvergenceError, InputError
from bellfit.instances.online.deep_sea import DeepSea
from bellfit.instances.online.problems import combination_lock, incomplete_class, needle_tree, revealing_word
from bellfit.online.classes import ValueClass


@given(st.integers(0, 10_000), st.sampled_from([np.maximum, np.add]))
def test_the_backward_pass_finds_what_listing_the_class_finds(seed, combine):
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(1, 4, size=3), 1]
    functions = ValueClass.product([np.zeros((size, 1, 1)) for size in sizes[:-1]])
    costs, promise = [rng.integers(3, size=pair) * 1.0 for pair in itertools.pairwise(sizes)], rng.random(sizes[0])

    def score(chain):
        links = [cost[pair] for cost, pair in zip(costs, itertools.pairwise(chain), strict=True)]
        return combine.reduce(links), -promise[chain[0]]

    chain, cost = functions.best_chain([each.ravel() for each in costs], promise, combine)
    assert score([*chain, 0]) == min(map(score, np.ndindex(*sizes))) == (cost, -promise[chain[0]])


def test_instances_have_their_known_values():
    assert combination_lock().optimum == pytest.approx(0.630249, abs=1e-6)
    assert bellfit.solve(DeepSea(10).mdp()).start_value == pytest.approx(0.99)
    assert incomplete_class().optimum == pytest.approx(0.4)
    locks = [combination_lock(3, 2, 0.9, noise_bits=bits) for bits in (0, 5)]
    covers = [bellfit.coverability(each.mdp).value for each in (*locks, needle_tree(4), revealing_word(4))]
    assert covers == pytest.approx([3.8, 3.8, 16, 32])


def test_the_noisy_lock_s_class_is_complete():
    lock = combination_lock(3, 2, 0.9, noise_bits=3)
    for step, layer in enumerate(lock.functions.layers):
        for values in lock.functions.values[step + 1]:
            stage = lock.mdp.stage(step)
            assert np.abs(layer - stage.rewards - stage.dense() @ values[:-1]).max(axis=(1, 2)).min() < 1e-12


def test_golf_and_glow_open_the_lock_in_the_known_time():
    for seed in range(2):
        lock = combination_lock(seed=seed)
        by_loss = bellfit.golf(lock.mdp, lock.functions, episodes=400, seed=seed)
        by_weights = bellfit.glow(lock.mdp, lock.functions, lock.weights, episodes=400, copies=1, seed=seed)
        for run in (by_loss, by_weights):
            assert 30 < (lock.losses(run) > 1e-9).sum() < 200
            assert lock.loss(run.actions) < 1e-9 and not run.refuted


def test_clipped_infinite_ratios_work_as_indicators_and_the_published_constants_stall():
    lock = combination_lock(3, 3, seed=0)
    ratios = [np.where(table > 0, np.inf, 0) for table in lock.weights]
    assert lock.loss(bellfit.glow(lock.mdp, lock.functions, ratios, clip=0.05, episodes=150).actions) < 1e-9
    stalled = bellfit.glow(lock.mdp, lock.functions, ratios, clip=0.05, episodes=150, penalty=8, beta=500, copies=1)
    assert not stalled.returns.any()


def test_olive_and_model_elimination_end_optimal():
    lock, word = combination_lock(seed=1), revealing_word(3, seed=1)
    found = bellfit.olive(lock.mdp, lock.functions)
    assert lock.loss(found.actions) < 1e-9 and len(found.returns) <= 1550
    assert word.loss(bellfit.eliminate_models(word.mdp, word.models, evaluations=5, samples=5).actions) < 1e-9
    models = {seed: combination_lock(2, 2, 0.8, seed=seed) for seed in range(12)}
    found = bellfit.eliminate_models(models[11].mdp, [each.mdp for each in models.values()], evaluations=100)
    assert models[11].loss(found.actions) < 1e-9


def test_a_class_without_the_truth_is_reported():
    tree = needle_tree(2, seed=0)
    others = [model for model in tree.models if model is not tree.mdp]
    functions = ValueClass.listed([bellfit.solve(model).q for model in others])
    assert bellfit.olive(tree.mdp, functions).refuted
    assert bellfit.eliminate_models(tree.mdp, others, evaluations=3, samples=3).refuted
    assert bellfit.glow(tree.mdp, functions, [np.eye(4).reshape(4, 2, 2)] * 2, episodes=60).refuted
    with pytest.raises(ConvergenceError):
        bellfit.olive(tree.mdp, functions, threshold=9, max_episodes=400)


def test_mismatched_input_is_refused():
    lock = combination_lock(2, 2)
    for call in (
        lambda: bellfit.golf(combination_lock(2, 3).mdp, lock.functions, episodes=5),
        lambda: bellfit.golf(combination_lock(2, 2, noise_bits=3).mdp, lock.functions, episodes=20),
        lambda: bellfit.glow(lock.mdp, lock.functions, lock.weights[:1], episodes=5),
        lambda: bellfit.glow(lock.mdp, lock.functions, lock.weights, episodes=5, log=combination_lock(3, 2).log(5)),
        lambda: bellfit.eliminate_models(lock.mdp, []),
        lambda: ValueClass.product([np.full((1, 2, 2), np.nan)]),
    ):
        with pytest.raises(InputError):
            call()
