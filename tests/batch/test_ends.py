"""The plain algorithms get the same corrections of ends as `evaluate`."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.network import _transitions
from bellfit.approx.sample import Sample
from bellfit.batch.bellman import Prepared
from bellfit.instances.worlds.recording import Dropout
from bellfit.ope.settings import SETTINGS

WORLD = Dropout()
PROPOSAL = WORLD.as_function(WORLD.following(WORLD.proposal))


@pytest.fixture(scope="module")
def dropouts():
    table = WORLD.table(WORLD.behaviour, 12_000, np.random.default_rng(0)).drop("propensity")
    return bellfit.read_log(table, categorical="activity")


def exact_value(actions):
    """Solve the world's chain by hand, for an action at each level of activity."""
    chain = np.zeros((5, 5))
    for level, action in enumerate(actions):
        up = 0.2 + 0.4 * action
        for move, chance in ((1, 0.6 * up), (-1, 0.4 * (1 - up)), (0, 0.4 * up + 0.6 * (1 - up))):
            chain[level, np.clip(level + move, 0, 4)] += chance * (0.8 + 0.04 * level)
    return np.linalg.solve(np.eye(5) - 0.9 * chain, 1 - 0.1 * np.array(actions)).mean()


def test_dropout_that_follows_the_action_biases_no_estimate(dropouts):
    truth = exact_value([1, 1, 1, 1, 0])
    result = bellfit.evaluate(dropouts, PROPOSAL, gamma=0.9)
    assert result.value.low < truth < result.value.high < truth + 0.3
    assert bellfit.fqe(dropouts, PROPOSAL, bellfit.Table(), gamma=0.9).start_value == pytest.approx(truth, abs=0.15)
    assert bellfit.lstd(dropouts, PROPOSAL, bellfit.Linear(), gamma=0.9).start_value == pytest.approx(truth, abs=0.15)
    for fit in (bellfit.fqi(dropouts, bellfit.Table(), gamma=0.9), bellfit.lspi(dropouts, bellfit.Linear(), gamma=0.9)):
        actions = [WORLD.actions.index(label) for label in fit.policy.act({"activity": list(range(5))})]
        assert fit.start_value == pytest.approx(exact_value(actions), abs=0.15)


def test_weights_count_where_no_two_rows_share_a_state():
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    table = WORLD.table(WORLD.behaviour, 4000, rng).drop("propensity")
    log = bellfit.read_log(table.with_columns(pl.col("activity") + rng.normal(0, 1e-3, len(table))))
    exact = bellfit.fqe(log, PROPOSAL, bellfit.Linear(), gamma=0.9).start_value
    assert bellfit.lstd(log, PROPOSAL, bellfit.Linear(), gamma=0.9).start_value == pytest.approx(exact, abs=1e-6)
    assert bellfit.fqe(log, PROPOSAL, LinearRegression(), gamma=0.9).start_value == pytest.approx(exact, abs=0.1)

    weighted = Prepared.of(log, 0.9).log
    _, following, weight = _transitions(Sample.of(weighted))
    assert weight[following < 0].sum() == pytest.approx(weighted.weight[weighted.terminated].sum())


@pytest.mark.parametrize(
    ("algorithm", "greedy"),
    [
        (lambda log: bellfit.fqi(log, bellfit.Table(), gamma=0.9), True),
        (lambda log: bellfit.fqi(log, bellfit.Forest(trees=5), gamma=0.9), True),
        (lambda log: bellfit.lspi(log, bellfit.Linear(), gamma=0.9), True),
        (lambda log: bellfit.fqe(log, lambda frame: ["rest"] * len(frame), bellfit.Table(), gamma=0.9), False),
        (lambda log: bellfit.lstd(log, lambda frame: ["rest"] * len(frame), bellfit.Linear(), gamma=0.9), False),
    ],
)
def test_an_unflagged_time_limit_is_counted_and_hidden(algorithm, greedy, tmp_path):
    rng = np.random.default_rng(0)
    row = np.arange(3000)
    mood = rng.integers(2, size=len(row))
    works = rng.random(len(row)) < 0.5
    table = {"episode": row // 10, "mood": mood, "action": np.where(works, "work", "rest"), "reward": 1.0 + works}
    fit = algorithm(bellfit.read_log(table | {"terminated": row % 10 == 9}))
    each = 2 if greedy else 1
    later = each * sum(0.9**step for step in range(1, 10))
    assert fit.start_value == pytest.approx(each + later, rel=0.02)
    assert fit.q({"mood": [0, 1]}) == pytest.approx(np.array([[1 + later, 2 + later]] * 2), rel=0.03)
    fit.policy.save(tmp_path / "policy")
    assert bellfit.load_policy(tmp_path / "policy").act({"mood": [0, 1]}) == ["work", "work"]


def test_the_plain_algorithms_discount_by_elapsed_time():
    row = np.arange(60)
    table = {"episode": row // 3, "step": np.array([0, 1, 4])[row % 3], "x": row % 3, "action": 0 * row}
    log = bellfit.read_log(table | {"reward": 1 + 0 * row, "terminated": row % 3 == 2}, per=1, categorical="x")
    for fit in (bellfit.fqi(log, bellfit.Table(), gamma=0.5), bellfit.lspi(log, bellfit.Linear(), gamma=0.5)):
        assert fit.start_value == pytest.approx(1 + 0.5 + 0.5**4, rel=1e-3)
        assert fit.gamma == 0.5


def test_the_grown_basis_keeps_the_weights_in_the_rows_that_count_most(dropouts, monkeypatch):
    monkeypatch.setattr("bellfit.ope.lstd.system.SETTINGS", replace(SETTINGS, focus_quantile=0.2))
    table = bellfit.evaluate(dropouts, PROPOSAL, gamma=0.9, estimator="table").value.estimate
    grown = bellfit.evaluate(dropouts, PROPOSAL, gamma=0.9, estimator="lstd").value.estimate
    assert grown == pytest.approx(table, abs=0.02)
