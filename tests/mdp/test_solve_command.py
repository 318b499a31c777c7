import json

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit import FiniteMDP, conditions
from bellfit.mdp.measures.conditions import THEOREMS

MODEL = """state,action,next_state,probability,reward
new,keep,new,0.5,5
new,keep,worn,0.5,5
new,=push,worn,1,10
worn,keep,worn,1,-1
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.csv").write_text(MODEL)
    return tmp_path / "model.csv"


def test_it_prints_and_saves_the_policy(cli, model, tmp_path):
    result = cli("solve", model, "--gamma", 0.95, "--start", "new", "--out", tmp_path / "out", "--json").json
    assert (result["states"], result["policy"]) == (["new", "worn"], ["keep", "keep"])
    assert [result["start_value"], *result["values"]] == pytest.approx([-60 / 7, -60 / 7, -20])
    assert json.loads((tmp_path / "out/result.json").read_text()) == result
    assert pl.read_csv(tmp_path / "out/policy.csv")["value"].to_list() == result["values"]
    assert "-8.571429" in cli("solve", model, "--gamma", 0.95).out


def test_a_horizon_gives_one_row_a_step_and_labels_stay_text(cli, model, tmp_path):
    assert cli("solve", model, "--horizon", 2, "--out", tmp_path / "plan.csv").status == 0
    rows = [(0, "new", "keep", 9.5), (0, "worn", "keep", -2), (1, "new", "'=push", 10), (1, "worn", "keep", -1)]
    assert pl.read_csv(tmp_path / "plan.csv").rows() == rows


def test_a_gymnasium_id_shows_only_its_own_states(cli):
    result = cli("solve", "CliffWalking-v1", "--gamma", 1, "--json").json
    assert (result["start_value"], result["states"]) == (pytest.approx(-13), list(range(48)))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MODEL, (), "discount"),
        (MODEL, ("--gamma", 1), 'state "worn", action "keep"'),
        (MODEL.replace("0.5,5\nnew,=", "0.4,5\nnew,="), ("--gamma", 0.9), 'state "new", action "keep"'),
        (MODEL.replace(",1,10", ",-1,10"), ("--gamma", 0.9), "line 4"),
        (MODEL.replace(",10", ",NaN"), ("--gamma", 0.9), "line 4"),
        (MODEL.replace("reward", "cost"), ("--gamma", 0.9), "reward"),
        (MODEL.replace("push,worn", "push,wron"), ("--gamma", 0.9), 'If it is "worn"'),
        (MODEL[:43], ("--gamma", 0.9), "rows"),
        (MODEL, ("--gamma", 0.9, "--start", "old"), "old"),
        (MODEL, ("--gamma", 0.9, "--method", "x"), "policy_iteration"),
    ],
)
def test_bad_input_exits_with_two(cli, model, text, options, message):
    model.write_text(text)
    printed = cli("solve", model, *options)
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err


@pytest.mark.parametrize("name", ["Nowhere-v0", "CartPole-v1", "missing.csv", "missing.npz"])
def test_a_name_that_is_no_model_exits_with_two(cli, name):
    assert cli("solve", name, "--gamma", 0.9).status == 2


def test_the_model_is_never_overwritten(cli, model):
    assert cli("solve", model, "--gamma", 0.9, "--out", model).status == 2
    assert model.read_text() == MODEL


def vouched(result):
    return {each["algorithm"] for each in result["guarantees"] if each["holds"]}


def test_features_decide_the_guarantees(cli, model, tmp_path):
    path = tmp_path / "features.csv"
    command = "solve", model, "--gamma", 0.95, "--features", path
    path.write_text("state,action,x,y,z,weight\nnew,keep,1,0,0,3\nnew,=push,0,1,0,0\nworn,keep,0,0,1,1\n")
    result = cli(*command, "--json").json
    assert result["conditions"]["linear_mdp"]["holds"]
    assert (result["conditions"]["concentrable"]["holds"], result["conditions"]["concentrable"]["action"]) == (
        False,
        "=push",
    )
    assert vouched(result) == {"design_policy_iteration", "LSVI", "golf", "olive", "UCBVI"}
    path.write_text("state,x\nnew,3\nworn,7\n")
    assert vouched(cli(*command, "--json").json) == {
        "bvft_choice", "lstd", "olive", "tensorplan", "delphi", "UCBVI"
    }  # fmt: skip
    assert "Bellman complete" in cli(*command).out
    for text, message in (("new,1", 'state "worn"'), ("new,1\nold,1", "line 3"), ("new,1\nworn,2\nnew,3", "line 4")):
        path.write_text(f"state,x\n{text}\n")
        assert message in cli(*command).err


@pytest.mark.parametrize(("unseen", "expected"), [(0.0, False), (0.01, True)])
def test_realizability_alone_does_not_vouch_for_lstd(unseen, expected):
    """Amortila, Jiang and Xie (2020): the data say nothing of the second state's reward."""
    found = conditions(FiniteMDP([[[0, 1]], [[0, 1]]], [[0], [1]], 0.9), [[0.9], [1]], [[1 - unseen], [unseen]])
    answers = {each.algorithm: each.holds for each in found.guarantees}
    assert (found.holds["linear_q"], found.holds["features_covered"]) == (True, True)
    assert (answers["lstd"], answers["brm"], answers["fqi"]) == (expected, expected, False)


def test_a_table_with_full_data_vouches_for_batch_learning():
    rng = np.random.default_rng(0)
    mdp = FiniteMDP(rng.dirichlet(np.ones(4), (4, 2)), rng.random((4, 2)), horizon=3)
    found = conditions(mdp, np.eye(8).reshape(4, 2, 8), state_features=np.eye(4))
    assert [each.algorithm for each in found.guarantees if not each.holds] == ["brm"]
    assert found.leverage == pytest.approx(8)


def test_every_guarantee_names_something_that_bellfit_exports():
    assert {name for name, *_ in THEOREMS} <= set(bellfit.__all__)
