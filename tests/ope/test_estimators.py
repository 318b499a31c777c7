"""Each estimator against a truth that it did not make."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tiny_logs import always, exact_log, simulated, table_of

import bellfit
from bellfit.instances.worlds.business import Dosing, Offers, Stock
from bellfit.ope.choice import ESTIMATORS
from bellfit.ope.interval import Uncertainty
from bellfit.ope.lstd import growth
from bellfit.ope.lstd.columns import Number
from bellfit.ope.lstd.screening import _scan, _shape
from bellfit.workflows import methods


@pytest.fixture
def fixed_basis(monkeypatch):
    """Keep the basis as it starts, with the rows weighted alike."""
    monkeypatch.setattr(
        growth.Growth, "run", lambda self, blocks, basis: growth.Round(growth.System(blocks, basis), 0, [])
    )


@given(st.integers(0, 10**6))
def test_the_table_gives_the_exact_value_of_the_logs_own_model(seed):
    log, transitions, rewards = exact_log(seed)
    solution = bellfit.solve(bellfit.FiniteMDP(transitions, rewards, gamma=0.9), tol=1e-10)
    result = bellfit.evaluate(log, lambda states: solution.actions[states["x"]], gamma=0.9, estimator="table")
    assert result.evaluation.estimate.value == pytest.approx(solution.v.mean(), abs=1e-7)


def test_a_fixed_basis_gives_plain_lstd(fixed_basis):
    log = bellfit.read_log(simulated(Stock(), 100))
    policy = lambda states: {"none": 0.2, "small": 0.3, "large": 0.5}  # noqa: E731
    plain = bellfit.lstd(log, policy, bellfit.Polynomial(1), gamma=0.9).start_value
    assert bellfit.evaluate(log, policy, gamma=0.9, estimator="lstd").value.estimate == pytest.approx(plain, rel=1e-7)


@pytest.mark.parametrize("estimator", ["table", "lstd"])
def test_the_influence_is_the_jackknifes(fixed_basis, estimator):
    world = Stock()
    log = bellfit.read_log(simulated(world, 150, 1.0))
    policy = world.as_function(world.following(world.proposal, 0.3))

    def estimate(log):
        return bellfit.evaluate(log, policy, gamma=0.9, estimator=estimator).evaluation.estimate

    whole = estimate(log)
    changes = [whole.value - estimate(log.select(np.arange(150) != left_out)).value for left_out in range(12)]
    assert whole.influence[:12] == pytest.approx(changes, abs=0.08 * np.std(changes))


def test_the_doubly_robust_estimate_matches_a_hand_calculation():
    # The table's q is 2 for `a`, from rows that the logger favoured unequally. The weights say otherwise.
    table = table_of([("s", "a", 0), "end"], [("s", "a", 4), "end"], [("s", "b", 9), "end"], copies=50)
    table = table.with_columns(propensity=pl.when(reward=0).then(1.0).otherwise(0.5))
    assert bellfit.evaluate(table, always("a"), estimator="table").value.estimate == pytest.approx(2)
    assert bellfit.evaluate(table, always("a"), estimator="importance").value.estimate == pytest.approx(8 / 3)


@pytest.mark.parametrize(
    ("estimator", "cause"), [("rollout", "almost exactly"), ("importance", "propensity"), ("x", "one of")]
)
def test_an_estimator_that_does_not_fit_the_log_says_why(estimator, cause):
    with pytest.raises(bellfit.BellfitError, match=cause):
        bellfit.evaluate(simulated(Dosing(), 30), always("low"), gamma=0.9, estimator=estimator)
    assert tuple(ESTIMATORS) == methods.ESTIMATORS


def test_the_level_sets_the_width_and_the_plain_interval_lies_inside():
    table = simulated(Stock(), 400)
    results = [bellfit.evaluate(table, always("small"), gamma=0.9, level=level) for level in (0.8, 0.99)]
    low, high = (result.value.high - result.value.low for result in results)
    assert high / low == pytest.approx(2.576 / 1.282, rel=0.03)
    plain = results[1].evaluation.plain_value
    assert results[1].value.low < plain.low < plain.high < results[1].value.high


@given(st.floats(0, 50), st.floats(0.5, 0.999))
def test_the_half_width_is_a_quantile_of_the_folded_normal(bias, level):
    errors = Uncertainty(0.0, np.zeros(10**5), 1.0, bias, 0.0, 0.0)
    assert errors.half_width(level) == pytest.approx(stats.foldnorm.ppf(level, bias), rel=1e-3)
    assert (errors - replace(errors, bias=1.0)).bias == bias + 1


@given(st.integers(0, 10**6))
def test_the_scan_finds_the_hinge_that_a_direct_calculation_does(seed):
    rng = np.random.default_rng(seed)
    column = Number.of(0, rng.normal(size=12))
    totals, squares = rng.normal(size=12), rng.uniform(0.5, 2, 12)
    scores, knots = np.zeros((3, 1)), np.zeros((3, 1), np.int64)
    _scan(np.column_stack([totals, squares]), column.centres, scores, knots)

    def score(values):
        centred = values - np.average(values, weights=squares)
        return (centred @ totals) ** 2 / (centred**2 @ squares)

    best = max(score(_shape(column, 1, code)) for code in range(-12, 11) if code != -1)
    assert scores[1, 0] == pytest.approx(best) == score(_shape(column, 1, knots[1, 0]))


def test_the_answer_does_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr("bellfit.ope.lstd.blocks.BLOCK_ROWS", 1000)
    table = simulated(Offers(), 300)
    values = []
    for threads in (1, 2):
        monkeypatch.setattr("bellfit.base.kernels.thread_count", lambda threads=threads: threads)
        values.append(bellfit.evaluate(table, always("email"), gamma=0.9).value)
    assert values[0] == values[1]
