import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellfit
from bellfit.approx.finite import Finite
from bellfit.approx.sample import Sample
from bellfit.base.errors import InputError, LimitError
from bellfit.instances.finite_classes import doubling_chain
from bellfit.instances.random_problems import random_problem

SLIDES = [1.012, 0.756, 0.628, 0.564, 0.532, 0.516, 0.508, 0.504, 0.502, 0.501]
SHOP = {"shelf": ["low", "low", "high", "high"], "action": ["buy", "wait"] * 2, "reward": [1.0, 0, 0, 2]}


@pytest.mark.parametrize(("complete", "values"), [(False, SLIDES), (True, [0.501] * 10)])
def test_fqi_gives_the_figures_of_the_slides(complete, values):
    chain = doubling_chain(mean=0.501, complete=complete)
    fit = bellfit.fqi(chain.log(10_000, seed=None), chain.functions, gamma=1)
    assert fit.converged
    assert fit.q({"state": range(10)}).ravel() == pytest.approx(values, abs=1e-12)


@given(st.integers(0, 1000))
def test_a_product_fits_as_its_written_out_list_does(seed):
    rng = np.random.default_rng(seed)
    sample = Sample.of(random_problem(4, rng).log(240, seed=None))
    product, targets = Finite(rng.normal(size=(3, 4, 2)), parts=[5, 7, 5, 9]), rng.normal(size=8)
    listed = product.listed()
    best = listed.tables[((listed.tables.reshape(-1, 8) - targets) ** 2).sum(axis=1).argmin()]
    assert product.size == len(listed.tables) == 27
    assert np.array_equal(product.bind(sample).fit(targets), best)
    assert np.array_equal(listed.bind(sample).fit(targets), best)


def test_labels_place_the_tables_and_the_policy_can_be_saved(tmp_path):
    log = bellfit.read_log(pl.DataFrame(SHOP), horizon=1)
    tables = [np.zeros((3, 2)), [[0, 1], [9, 9], [2, 0]]]
    fit = bellfit.fqi(log, Finite(tables, states=["low", "unseen", "high"], actions=["wait", "buy"]))
    fit.policy.save(tmp_path / "policy.bellfit")
    assert bellfit.load_policy(tmp_path / "policy.bellfit").act({"shelf": ["high", "low"]}) == ["wait", "buy"]
    assert fit.q({"shelf": ["low"]}).tolist() == [[1, 0]]


def test_tables_can_have_an_axis_of_steps():
    rows = {
        "episode": [0, 0, 1, 1],
        "step": [0, 1] * 2,
        "state": [0, 1, 1, 0],
        "action": [0] * 4,
        "reward": [1.0, 2, 3, 4],
    }
    truth = np.array([[3.0, 7], [4, 2]])[:, :, None]
    fit = bellfit.fqi(bellfit.read_log(pl.DataFrame(rows), horizon=2), Finite([truth[::-1], truth], parts=[[0], [1]]))
    assert fit.start_value == 5


def test_members_can_be_functions():
    log = bellfit.read_log(pl.DataFrame({"x": [0.5, 1.5, 2.5], "action": [0] * 3, "reward": [1.0, 3, 5]}), horizon=1)
    fit = bellfit.fqi(log, Finite([lambda states, slope=slope: slope * states for slope in (1, 2, 3)]))
    assert fit.q({"x": [10.0]}).item() == 20


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Finite([]), "shape"),
        (lambda: Finite([[[np.nan]]]), "finite"),
        (lambda: Finite([[[1.0]], [[1.0, 2.0]]]), "one shape"),
        (lambda: Finite(np.zeros((1, 2, 2)), states=["low", "low"]), "own label"),
        (lambda: Finite(np.zeros((1, 2, 2)), states=["low", "high"]), "lack the action 'buy'"),
        (lambda: Finite(np.zeros((1, 2, 2)), actions=["buy", "wait"]), "none of the log's states"),
        (lambda: Finite(np.zeros((1, 1, 2)), states=["low"], actions=["buy", "wait"]), "high"),
        (lambda: Finite(np.zeros((1, 2, 2, 2)), actions=["buy", "wait"]), "axis of steps"),
        (lambda: Finite([lambda states: states]), "Member 0"),
    ],
)
def test_a_class_that_does_not_fit_says_why(make, message):
    with pytest.raises(InputError, match=message):
        bellfit.fqi(bellfit.read_log(pl.DataFrame(SHOP), horizon=1), make())


def test_a_huge_product_is_not_written_out():
    with pytest.raises(LimitError):
        doubling_chain(30).functions.listed()
