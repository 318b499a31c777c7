import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

import bellfit
from bellfit.instances.worlds.hidden import HiddenCause

TREAT = bellfit.Always("treat")


def one_step(action, reward, **columns):
    return bellfit.read_log(pl.DataFrame({"action": action, "reward": reward} | columns), horizon=1)


def drawn(world, episodes, seed=0):
    return bellfit.read_log(world.table(episodes, np.random.default_rng(seed)), **world.reading)


def bounds(result):
    return result.to_dict()["details"]["bounds"]


def test_golden_bounds_of_a_uniform_outcome():
    log = one_step(["treat", "wait"] * 300, np.repeat([0.0, 1.0, 2.0], 200))
    assert bounds(bellfit.evaluate(log, TREAT, confounding=2))["value"] == pytest.approx([0.75, 1.25])


def test_golden_breakdown_of_two_success_rates():
    cells = {"action": ["treat", "treat", "wait", "wait"], "reward": [1, 0, 1, 0], "n": [6e8, 4e8, 4e8, 6e8]}
    result = bellfit.evaluate(bellfit.read_log(cells, horizon=1, count="n"), TREAT)
    assert (result.improvement.estimate, result.breakdown) == pytest.approx((0.1, 1.5), rel=0.002)


def programme(frame, policy, strength, gamma, side):
    """The worst case in the log's own model, with one linear programme a state, action and backup."""
    x, action, reward, following, ended = (
        frame[name].to_numpy() for name in ("x", "action", "reward", "next_x", "terminated")
    )
    v = np.zeros(len(policy))
    for _ in range(14):
        q = np.zeros(policy.shape)
        for state, taken in np.argwhere(policy):
            rows = (x == state) & (action == taken)
            e = rows.sum() / (x == state).sum()
            outcomes = (reward + gamma * ~ended * v[following])[rows] / rows.sum()
            limits = (e + (1 - e) / strength, e + (1 - e) * strength)
            q[state, taken] = (
                -side * linprog(-side * outcomes, A_eq=[np.ones(rows.sum())], b_eq=[rows.sum()], bounds=limits).fun
            )
        v = (policy * q).sum(axis=1)
    return v[x].mean()


@pytest.mark.parametrize(("seed", "strength", "is_random"), [(0, 1.5, False), (1, 4.0, False), (2, 2.0, True)])
def test_bounds_agree_with_a_linear_programme(seed, strength, is_random):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, 300)
    action = rng.binomial(2, 0.3 + 0.2 * x)
    following = rng.binomial(2, 0.2 + 0.3 * action)
    columns = {"x": x, "action": action, "reward": rng.normal(3 * x), "next_x": following}
    frame = pl.DataFrame(columns | {"terminated": rng.random(300) < 0.2})
    policy = rng.dirichlet(np.ones(3), 3) if is_random else np.eye(3)[[1, 0, 2]]
    log = bellfit.read_log(frame, state=["x"])
    result = bellfit.evaluate(log, lambda rows: policy[rows["x"]], gamma=0.5, confounding=strength, estimator="table")
    exact = [programme(frame, policy, strength, 0.5, side) for side in (-1, 1)]
    assert bounds(result)["value"] == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize(("horizon", "episodes"), [(1, 2000), (4, 500), (None, 100)])
def test_the_interval_at_the_true_strength_holds_where_the_plain_one_does_not(horizon, episodes):
    world = HiddenCause(2.0, horizon)
    truth = world.value(np.ones(1))
    results = [
        bellfit.evaluate(drawn(world, episodes, seed), TREAT, gamma=world.gamma, confounding=2) for seed in range(30)
    ]
    assert sum(result.value.low < truth < result.value.high for result in results) >= 27
    assert all(result.evaluation.plain_value.low > truth for result in results)
    lower_bounds = [bounds(result)["value"][0] for result in results]
    reach = np.mean([end - result.value.low for end, result in zip(lower_bounds, results, strict=True)])
    assert 1.5 < reach / np.std(lower_bounds) < 3.2


@pytest.mark.parametrize("decimals", [9, 3])  # With 3, states repeat a few times each.
def test_bounds_are_sharp_where_states_hardly_repeat(decimals):
    world = HiddenCause(2.0, 4, blurred=True)
    table = world.table(12_000, np.random.default_rng(0))
    table = table.with_columns((pl.col("severity") * 10**decimals).floor() / 10**decimals)
    result = bellfit.evaluate(bellfit.read_log(table, horizon=4), TREAT, confounding=3)
    sharp = [world.sharp_bound(np.ones(5, int), 3, side) for side in (-1, 1)]
    assert bounds(result)["value"] == pytest.approx(sharp, abs=0.03 * np.ptp(sharp))


@pytest.mark.parametrize("baseline", [None, "wait"])
@pytest.mark.parametrize("horizon", [1, 4])
def test_the_gain_is_shown_up_to_the_breakdown_point_and_no_further(horizon, baseline):
    log = drawn(HiddenCause(2.0, horizon, blurred=True), 600)
    plain = bellfit.evaluate(log, TREAT, baseline=baseline)
    below, above = (
        bellfit.evaluate(log, TREAT, baseline=baseline, confounding=plain.breakdown * x) for x in (0.99, 1.01)
    )
    assert (below.recommendation, above.recommendation) == ("adopt", "inconclusive")
    assert above.breakdown == pytest.approx(plain.breakdown, rel=0.005) and above.value.estimate == plain.value.estimate
    assert ("drawn afresh" in plain.advice[0]) == (horizon > 1)


def test_where_two_policies_agree_a_hidden_cause_cancels():
    kind = np.repeat(["rare", "common"], [600, 5400])
    log = one_step(["treat", "wait"] * 3000, np.tile(np.repeat([0.0, 1.0, 2.0], 2), 1000), kind=kind)
    rule = bellfit.Rule("CASE WHEN kind = 'rare' THEN 'treat' ELSE 'wait' END")
    result = bellfit.evaluate(log, rule, baseline="wait", confounding=2)
    assert bounds(result)["improvement"] == pytest.approx([-0.05, 0.05])


def test_there_is_no_breakdown_point_without_a_gain_or_with_propensities():
    rng = np.random.default_rng(0)
    action = rng.integers(0, 2, 500)
    trial = bellfit.evaluate(one_step(action, rng.normal(action), propensity=0.5), bellfit.Always(1))
    loss = bellfit.evaluate(one_step(action, rng.normal(action)), bellfit.Always(0))
    certain = bellfit.evaluate(one_step(action, 1.0 * action), bellfit.Always(1))
    assert trial.improves and certain.improves and trial.breakdown is loss.breakdown is certain.breakdown is None
    assert "a factor of over 1,000" in certain.advice[0]
    with pytest.raises(bellfit.BellfitError, match="confounding"):
        bellfit.evaluate(one_step(action, 1.0 * action), bellfit.Always(1), confounding=0.5)


def test_the_robust_learner_stays_with_the_baseline_but_for_a_gain_that_is_sure(tmp_path):
    def treated(effect, strength):
        log = drawn(HiddenCause(2.0, 1, effect, cost=0.3), 4000)
        result = bellfit.learn(log, baseline="wait", confounding=strength)
        policy = bellfit.load_policy(result.save(tmp_path)[0])
        actions = policy.act({"severity": np.arange(5)})
        return result.recommendation, [level for level, action in enumerate(actions) if action == "treat"]

    assert treated(0.0, 1) == ("adopt", [0, 1, 2, 3, 4])  # which only costs
    assert treated(0.0, 2) == ("keep", [])
    assert treated(0.8, 1) == ("adopt", [2, 3, 4])
    assert treated(0.8, 2) == ("adopt", [3, 4])


def test_a_strong_cause_reaches_tails_that_a_small_cell_does_not_show():
    rng = np.random.default_rng(0)
    kind = np.repeat(np.arange(150), 20).astype(str)
    log = one_step(["treat", "wait"] * 1500, rng.normal(size=3000), kind=np.char.add("k", kind))
    sharp = -0.5 * (30 - 1 / 30) * norm.pdf(norm.ppf(1 / 31))
    result = bellfit.evaluate(log, TREAT, confounding=30)
    assert result.value.low < sharp < bounds(result)["value"][0] - 0.2
