"""What the outputs say of amounts, long records, elapsed time, trees and adjusting columns."""

import re
from html import unescape

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.approx.decision_tree import Leaf, Split
from bellfit.instances.worlds.amounts import Dose
from bellfit.instances.worlds.records import Plant, UnevenVisits
from bellfit.logs.schema import Schema, StateColumn
from bellfit.report.tree_rules import branches


def page_of(result):
    return result.files()["report.html"].decode()


def text_of(html):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]*>", "", html, flags=re.DOTALL)).split())


@pytest.fixture(scope="module")
def dosed():
    return bellfit.learn(Dose().read(Dose().table(np.random.default_rng(0), 2000)), method="linear")


def test_the_response_is_the_true_one_despite_confounding(dosed):
    response = dosed.response
    amounts = response.amounts[::5]
    truth = np.array([Dose().value(lambda s, a=a: np.full(len(s["age"]), a), episodes=20_000) for a in amounts])
    assert np.abs(response.estimate[::5] - truth).max() < 0.3  # The plain means are off by over 1 at the ends.
    assert np.mean((response.low[::5] <= truth) & (truth <= response.high[::5])) > 0.6
    assert dosed.constants.best == pytest.approx(56, abs=3)


def test_an_amount_that_the_state_nearly_fixes_is_not_extrapolated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    amount = x + rng.normal(0, 0.15, 1500)
    table = pl.DataFrame({"x": x, "action": amount, "reward": 2 * amount - 3 * x + rng.normal(0, 0.3, 1500)})
    response = bellfit.evaluate(bellfit.read_log(table, horizon=1), bellfit.Shift(0.01)).response
    assert response.has_one_shape
    np.testing.assert_allclose(response.estimate, 2 * response.amounts - 3 * x.mean(), atol=0.3)


def test_amounts_read_as_a_few_ranges(dosed):
    page = page_of(dosed)
    legend = re.search(r'What the policy does.*?<p class="legend">(.*?)</p>', page, re.DOTALL)[1]
    spans = [tuple(map(float, span)) for span in re.findall(r"</i>(\S+) to (\S+)</span>", legend)]
    assert len(spans) == 5
    assert [high for _, high in spans[:-1]] == [low for low, _ in spans[1:]]
    assert 'id="response"' in page


def test_a_long_record_has_a_value_per_step():
    world = Plant(length=2000)
    table = world.table(np.random.default_rng(0))
    result = bellfit.evaluate(world.read(table), world.as_function(world.proposal), gamma=0.9)
    assert result.per_step.value.low <= 0.1 * world.value(world.proposal, episodes=1000) <= result.per_step.value.high
    assert result.per_step.baseline_value.estimate == pytest.approx(table["reward"].mean(), abs=0.02)
    assert "Per step, the policy earns" in text_of(page_of(result))


def test_the_discount_says_per_what(cli, tmp_path):
    UnevenVisits().table(np.random.default_rng(0), 60).write_csv(tmp_path / "log.csv")
    options = ("--step", "date", "--ends", "truncated", "--per", "7d", "--gamma", 0.9, "--always", "treat")
    printed = cli("evaluate", tmp_path / "log.csv", *options, "--out", tmp_path / "out")
    text = text_of((tmp_path / "out" / "report.html").read_text())
    assert "Discount: 0.9 per 7d" in printed.out
    assert text.count("0.9 per 7d") == 2
    assert "each step counts" not in text


def test_a_trees_rules_are_the_tree_and_its_python_runs_again(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "age": rng.integers(20, 80, 1500),
            "kind": rng.choice(["<i>", "b"], 1500),
            "action": rng.choice(["x", "y"], 1500),
        }
    )
    suits = (pl.col("age") > 49) & (pl.col("kind") == "<i>")
    table = table.with_columns(reward=1.0 * (suits == (pl.col("action") == "x")) + rng.normal(0, 0.1, 1500))
    result = bellfit.learn(bellfit.read_log(table, horizon=1), method="tree", depth=2, history=False)
    page = page_of(result)
    (rule,) = (
        text for row in re.findall(r'<td class="text">(Take .*?)</td>', page) if "Take x" in (text := text_of(row))
    )
    assert set(rule.removeprefix("Take x when ").split(" and ")) in (
        {"age is above 49", "kind is <i>"},
        {"age is above 49", "kind is not b"},
    )
    assert unescape(re.search(r'<pre id="sql">(.*?)</pre>', page, re.DOTALL)[1]) == result.policy.to_sql()

    monkeypatch.chdir(tmp_path)
    code = unescape(re.search(r'<pre id="command">(.*?)</pre>', page, re.DOTALL)[1])
    names = {"table": table}
    exec(code, names)
    assert "method='tree', depth=2, history=False" in code
    assert names["result"].value == result.value


def test_a_path_joins_its_tests_of_one_column_and_places_empty_cells():
    schema = Schema((StateColumn("wear"),), ("keep", "mend"))
    keep, mend = Leaf((0, 1)), Leaf((1, 0))
    tree = Split(0, 1.23456, (), False, keep, Split(0, 4.0, (), True, mend, keep))
    found = branches(tree, schema, np.array([[1.0], [2.0], [np.nan], [5.0]]))
    assert [(one.where, one.action, one.rows.sum()) for one in found] == [
        ("when `wear` is at most 1.23456", 0, 1),
        ("when `wear` is above 1.23456 and at most 4 (or empty)", 1, 2),
        ("when `wear` is above 4", 0, 1),
    ]


@pytest.mark.parametrize("steers", [True, False])
def test_only_a_column_that_adjusts_is_listed(steers):
    rng = np.random.default_rng(0)
    shop = rng.integers(20, size=1500)
    action = rng.random(1500) < 0.5 + 0.3 * steers * (-1) ** shop
    table = {"x": rng.normal(size=1500), "shop_id": [f"S{one}" for one in shop], "action": action}
    log = bellfit.read_log(pl.DataFrame(table | {"reward": rng.normal(size=1500)}), horizon=1)
    assert log.summary.adjusting_columns == ["shop_id"]
    about = bellfit.evaluate(log, bellfit.Always(True)).to_dict()["log"]
    assert about["adjusting_columns"] == ["shop_id"] * steers
    assert any("adjusted for" in note for note in about["notes"]) == steers
