import numpy as np
import pytest

import bellfit
from bellfit.approx.boosting import Boosted
from bellfit.approx.sample import Sample


def noise(seed, rows, states):
    rng = np.random.default_rng(seed)
    table = {
        "x": rng.integers(states, size=rows),
        "action": rng.integers(2, size=rows),
        "reward": rng.normal(size=rows),
    }
    return bellfit.read_log(table, horizon=1, categorical="x")


def test_a_table_that_memorises_noise_claims_no_gain():
    results = [bellfit.learn(noise(seed, 2000, 50), method="table", seed=seed) for seed in range(20)]
    assert {result.scored_episodes for result in results} == {2000}
    # Scored on its own rows, each such table would show a gain of 0.13.
    assert abs(np.mean([result.improvement.estimate for result in results])) < 0.03
    assert sum(result.improves for result in results) <= 1


def test_folds_that_disagree_widen_the_interval_and_settled_ones_do_not():
    tied = bellfit.learn(noise(0, 2000, 50), method="table").evaluation
    assert tied.gain.standard_error > 1.3 * np.linalg.norm(tied.gain.influence)

    rng = np.random.default_rng(0)
    action = rng.integers(2, size=500)
    log = bellfit.read_log({"action": action, "reward": action + rng.normal(size=500)}, horizon=1)
    assert bellfit.learn(log).improvement == bellfit.evaluate(log, bellfit.Always(1)).improvement


def test_the_luckiest_of_several_like_actions_shows_no_gain():
    action = np.arange(1000) % 4
    reward = np.tile(np.repeat([1.0, -1.0], 4), 125) + 0.17 * (action == 2)
    log = bellfit.read_log({"action": action, "reward": reward}, horizon=1)
    assert bellfit.evaluate(log, bellfit.Always(2)).improves
    assert not any(bellfit.learn(log, seed=seed).improves for seed in range(3))


@pytest.mark.parametrize("scale", [1e-20, 1.0])
def test_boosted_trees_recover_a_known_function(scale):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    kind = rng.choice(list("abc"), 2000)
    action = rng.integers(3, size=2000)
    truth = (x > 0.3)[:, None] * np.array([1.0, -1.0, 0.0]) + 2 * (kind == "b")[:, None]
    reward = scale * (truth[np.arange(2000), action] + rng.normal(0, 0.1, 2000))
    log = bellfit.read_log({"x": x, "kind": kind, "action": action, "reward": reward}, horizon=1)
    sample = Sample.of(log)
    fitter = Boosted().bind(sample, rng)
    fitter.fit(sample.reward)
    assert np.abs(fitter.function()(log.states) / scale - truth).mean() < 0.04
