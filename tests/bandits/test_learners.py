import math
import pickle

import numpy as np
import pytest

from bellfit.bandits.learners import LEARNERS, BanditLearner
from bellfit.bandits.linear import lin_ucb, phased_elimination
from bellfit.bandits.regret import compare_learners, simulate_runs
from bellfit.bandits.relu import ReluBandit, search_then_solve
from bellfit.bandits.reservoirs import Arms, BetaReservoir, Reservoir
from bellfit.base.errors import InputError

INDEXES = {
    "greedy": lambda mean, n: mean,
    "moss": lambda mean, n: mean + np.sqrt(np.maximum(0, np.log(300 / (7 * n))) / n),
    "ucb": lambda mean, n: mean + np.sqrt(2 * math.log(300) / n),
}


@pytest.mark.parametrize("name", INDEXES)
def test_each_choice_has_the_highest_index(name):
    rng, learner = np.random.default_rng(0), BanditLearner(name, pulls=300, arms=7, rewards=(-10, 30))
    totals, counts = np.zeros(7), np.zeros(7)
    for pull in range(300):
        arm, share = learner.ask(), rng.random()
        assert arm == (pull if pull < 7 else INDEXES[name](totals / counts, counts).argmax())
        learner.tell(arm, 40 * share - 10)
        totals[arm] += share
        counts[arm] += 1
    assert learner.counts.tolist() == counts.tolist()


@pytest.mark.parametrize(
    ("source", "name", "regret", "error"),
    [
        (BetaReservoir(), "1-failure", 1126.97, 0),
        (BetaReservoir(), "m-run-no-recall", 180, 7),
        (BetaReservoir(), "m-run", 229, 13),
        (BetaReservoir(), "greedy", 240, 15),
        (BetaReservoir(), "moss", 612, 12),
        (BetaReservoir(), "ucb", 2112, 18),
        (BetaReservoir(), "ucb-air", 3209, 20),
        (Reservoir([0.2, 0.8]), "m-run", 38, 1),
        (Reservoir([0.2, 0.8]), "1-failure", 1198, 2),
        (Reservoir([0.2, 0.8]), "moss", 234, 3),
    ],
)
def test_regret_matches_independent_simulations(source, name, regret, error):
    regrets = 10_000 * source.best - simulate_runs(source, name, [0, 10_000], 100)[:, 0]
    assert regrets.mean() == pytest.approx(regret, abs=3.5 * math.hypot(error, regrets.std() / 10))


def test_siri_simple_regret_falls_as_the_root_of_the_pulls():
    for pulls, expected in ((1000, 0.10), (10_000, 0.03)):
        recommended = simulate_runs(BetaReservoir(), "siri", [0, pulls], 150)[:, 1]
        assert 1 - recommended.mean() == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("source", [Arms([0.1, 0.5, 0.9]), Reservoir([0.2, 0.8]), Arms([0.4])])
def test_no_learner_beats_the_exact_adversary(source):
    for each in compare_learners(source, pulls=8, runs=100).learners:
        assert each.regret + 1e-9 >= each.relaxed_low == each.relaxed_high >= -4 * each.error - 1e-9
        assert each.arms_tried <= (source.size or 8)


@pytest.mark.parametrize("name", LEARNERS)
def test_rewards_may_come_late_and_the_learner_can_be_stored(name):
    learner, rng = BanditLearner(name, pulls=2000, available=4), np.random.default_rng(1)
    for _ in range(200):
        for arm in [learner.ask() for _ in range(10)]:
            learner.tell(arm, rng.random() < [0.02, 0.02, 0.02, 0.9][arm])
        learner = pickle.loads(pickle.dumps(learner))
    assert learner.recommend() == 3


@pytest.mark.parametrize(("arm", "reward"), [(1, 0.5), (-1, 0.5), (0, 2), (0, math.nan), (0, "1")])
def test_a_bad_report_is_refused(arm, reward):
    learner = BanditLearner(pulls=10)
    learner.ask()
    with pytest.raises(InputError):
        learner.tell(arm, reward)


@pytest.mark.parametrize(("dimension", "probability"), [(3, 0.25), (10, 0.0586534), (20, 0.0104958), (50, 9.35316e-5)])
def test_relu_hit_probability(dimension, probability):
    bandit = ReluBandit(dimension)
    assert bandit.hit_probability == pytest.approx(probability, rel=1e-5)
    assert bandit.pull([bandit.theta, -bandit.theta]) == pytest.approx([0.5, 0])
    assert bandit.adversary_bound(3) == pytest.approx(0.5 * 6 * probability, rel=1e-5)


@pytest.mark.parametrize("dimension", [2, 12])
def test_the_relu_learner_recovers_theta_and_counts_its_pulls(dimension):
    bandit = ReluBandit(dimension, seed=3)
    run = search_then_solve(bandit, pulls=10_000)
    assert run.action == pytest.approx(bandit.theta)
    assert 0.5 * (run.pulls - dimension - 1) <= run.regret <= 0.5 * run.pulls
    assert search_then_solve(bandit, pulls=run.pulls).action is not None
    assert search_then_solve(bandit, pulls=run.pulls - 1).action is None


def test_lin_ucb_learns_a_linear_bandit_and_needs_its_allowance_on_a_misspecified_one():
    points = np.random.default_rng(0).standard_normal((50, 4))
    means = points @ [0.3, -0.2, 0.1, 0]
    run = lin_ucb(points, means, pulls=2000, noise=0.1)
    assert run.counts.argmax() == means.argmax() and run.regret < 0.02 * 2000 * (means.max() - means.mean())
    # The fit to the first arm makes the second, which is better, look worse.
    arms = ([[1.0, 0], [0.9, 0.05]], [0.4, 0.6])
    regrets = [lin_ucb(*arms, pulls=200, noise=0, misfit=misfit, bound=0.5).regret for misfit in (0, 0.15)]
    assert regrets[1] < regrets[0] / 2


def test_phased_elimination_keeps_the_best_arm_of_a_linear_bandit():
    points = np.random.default_rng(0).standard_normal((50, 4))
    means = points @ [0.3, -0.2, 0.1, 0]
    short, long = (phased_elimination(points, means, pulls=pulls) for pulls in (30, 10**8))
    assert (short.counts.sum(), long.counts.sum()) == (30, 10**8)
    assert long.survivors.tolist() == [means.argmax()]
    assert long.regret < math.sqrt(4 * 10**8 * math.log(50 * 10**8))


@pytest.mark.parametrize("name", ["moss", "ucb"])
def test_a_pending_pull_counts_in_the_bonus(name):
    means = np.linspace(0.3, 0.6, 7)
    learner = BanditLearner(name, pulls=300, arms=7)
    for arm in [learner.ask() for _ in means]:
        learner.tell(arm, means[arm])
    counts = np.ones(7)
    for _ in range(100):
        arm = learner.ask()
        assert arm == INDEXES[name](means, counts).argmax()
        counts[arm] += 1


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "greedy"])
def test_a_batch_is_spread_over_arms_that_look_alike(name):
    learner = BanditLearner(name, pulls=10_000, arms=10, available=10)
    for _ in range(3):
        batch = [learner.ask() for _ in range(30)]
        for arm in batch:
            learner.tell(arm, 1)
    assert np.bincount(batch).max() <= 15


@pytest.mark.parametrize("name", LEARNERS)
def test_asking_one_at_a_time_is_the_simulated_rule(name):
    means = (np.random.default_rng(0).random(200) < 0.1) * 1.0
    asked = BanditLearner(name, pulls=200)
    simulated = BanditLearner(name, pulls=200)
    for _ in range(200):
        arm = asked.ask()
        asked.tell(arm, means[arm])
    simulated.simulate(means, 200)
    assert asked.counts.tolist() == simulated.counts.tolist()
