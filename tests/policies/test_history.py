"""Policies that read an episode's earlier rows."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import bellfit
from bellfit.approx.decision_tree import Leaf, Split
from bellfit.cli.main import app
from bellfit.logs.history import History, Recollection
from bellfit.policies.policy import Policy
from bellfit.policies.recalling import Layout
from bellfit.policies.targets import LearnedTarget

NAMES = {"episode": "Customer", "step": "week", "action": "offer", "reward": "profit"}
STEPS = 4


def mailings(episodes=40, seed=0):
    """A mail earns 1, or costs 2 right after another. So mailing every other week earns 2 in four weeks."""
    rng = np.random.default_rng(seed)
    mailed = rng.random((episodes, STEPS)) < 0.5
    tired = np.pad(mailed[:, :-1], [(0, 0), (1, 0)])
    profit = mailed * (1 - 3 * tired) + rng.normal(0, 0.3, mailed.shape)
    customer, week = np.indices(mailed.shape).reshape(2, -1)
    cells = {"Customer": customer, "week": week + 1, "x": rng.normal(size=mailed.size), "profit": profit.ravel()}
    return pl.DataFrame(cells | {"offer": np.where(mailed.ravel(), "mail", "hold")})


def read(table, **options):
    return bellfit.read_log(table, **NAMES, **{"horizon": STEPS} | options)


def policy_of(log, summary, threshold):
    """Takes the second action where the summary is at most the threshold, and else the first."""
    history = History((summary,))
    schema = replace(log.schema, columns=(*log.schema.columns, *history.columns))
    ranking = tuple(range(len(log.actions)))
    tree = Split(len(log.schema.columns), threshold, (), False, Leaf((1, 0, *ranking[2:])), Leaf(ranking))
    return Policy(schema, tree, min_rows=0, history=history, layout=Layout.of(log.origin))


TABLE = mailings()
RESTING = policy_of(read(TABLE), Recollection("previous", "mail"), 0.5)
MAILED_BEFORE = (pl.col("offer") == "mail").shift(fill_value=False).over("Customer")
WANTED = TABLE.with_columns(wanted=pl.when(MAILED_BEFORE).then(pl.lit("hold")).otherwise(pl.lit("mail")))


def test_rows_in_any_order_get_the_action_that_their_past_calls_for(tmp_path):
    rows = WANTED.with_columns(offer=pl.when(pl.col("week") < STEPS).then("offer")).drop("profit")
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    RESTING.save(tmp_path / "p")
    loaded = bellfit.load_policy(tmp_path / "p")
    assert loaded.act(rows) == rows["wanted"].to_list()
    assert loaded.act(rows.clear()) == []
    assert (loaded.state_columns, loaded.history_columns) == (["x", "week"], ["previous_mail"])


def test_the_named_columns_stand_in_for_the_rows():
    assert RESTING.act({"x": [0, 0], "week": [3, 3], "previous_mail": [0, 1]}) == ["mail", "hold"]
    assert RESTING.act_on({"x": 0, "previous_mail": 1}, step=2) == "hold"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TABLE.select("x", "week"), 'no column "Customer", "offer".*"previous_mail"'),
        (TABLE.filter(week=3), "an earlier row of its episode is missing"),
        (TABLE.filter(pl.col("week") != 2), "an earlier row of its episode is missing"),
        (TABLE.with_columns(offer=pl.when(pl.col("week") > 1).then("offer")), "holds nothing, but later rows"),
        (TABLE.with_columns(pl.col("offer").replace("mail", "post")), "no action of the policy's log"),
    ],
)
def test_a_past_that_is_incomplete_is_refused(rows, message):
    with pytest.raises(bellfit.BellfitError, match=message):
        RESTING.act(rows)


def test_a_summary_of_rewards_needs_the_rewards():
    policy = policy_of(read(TABLE), Recollection("mean"), 0.1)
    mean = (pl.col("profit").cum_sum() / pl.col("week")).shift(fill_value=0).over("Customer")
    assert policy.act(TABLE.drop("offer")) == ["mail" if low else "hold" for low in TABLE.select(mean <= 0.1)["profit"]]
    with pytest.raises(bellfit.BellfitError, match='no column "profit"'):
        policy.act(TABLE.drop("profit"))


@pytest.mark.parametrize("form", [lambda rows: rows, pl.DataFrame.to_dicts, lambda r: r["offer", "profit"].rows()])
def test_one_observation_takes_its_earlier_rows(form):
    for row in WANTED.head(3 * STEPS).to_dicts():
        earlier = TABLE.filter(pl.col("week") < row["week"], Customer=row["Customer"])
        assert RESTING.act_on([row["x"]], history=form(earlier)) == row["wanted"]
    with pytest.raises(bellfit.BellfitError, match="history="):
        RESTING.act_on([0.0], step=2)
    with pytest.raises(bellfit.BellfitError, match="1 earlier rows"):
        RESTING.act_on([0.0], step=2, history=form(TABLE.head(1)))


def test_the_command_brings_an_episodes_rows_together_from_several_files(tmp_path):
    RESTING.save(tmp_path / "p")
    (tmp_path / "rows").mkdir()
    for week in range(1, STEPS + 1):
        TABLE.filter(week=week).write_csv(tmp_path / "rows" / f"{week}.csv")
    answer = CliRunner().invoke(app, ["act", str(tmp_path / "p"), str(tmp_path / "rows"), "--json"])
    assert json.loads(answer.stdout)["actions"] == WANTED.sort("week", "Customer")["wanted"].to_list()


def test_another_log_with_other_codes_scores_what_act_does():
    table = mailings(1500, seed=1).with_columns(pl.col("offer").str.to_uppercase(), previous_mail=pl.col("x") * 2)
    result = bellfit.evaluate(read(table), RESTING)
    assert result.value.low < 2 < result.value.high < result.value.low + 0.5
    assert "(previous action mail)" in result.evaluation.problem.structure.log.schema.header


def test_amounts_are_summed():
    table = TABLE.with_columns(offer=pl.col("x").shift(-1, fill_value=0) ** 2)
    log = read(table, continuous=True)
    history = History.of(log, 1.0)
    assert history.names[:3] == ["previous_amount", "recent_amount", "total_amount"]
    totals = table.select(pl.col("offer").cum_sum().shift(fill_value=0).over("Customer"))["offer"].to_numpy()
    policy = policy_of(log, history.summaries[2], 1.0)
    assert policy.act(table) == [log.actions[int(low)] for low in totals <= 1]
    assert np.array_equal(LearnedTarget(policy).probabilities_at(log).probabilities[:, 1], totals <= 1)


def test_no_summary_takes_the_name_of_a_column_or_of_another_summary():
    table = TABLE.with_columns(pl.col("offer").replace("mail", "reward"), pl.col("x").sin().alias("Recent Reward"))
    names = History.of(read(table), 1.0).names
    assert len(set(names)) == len(names) == 6
    assert "recent_reward" not in names


def test_a_long_records_history_runs_on_through_its_blocks():
    table = mailings(200).with_columns(Customer=0, week=pl.int_range(pl.len()))
    log = read(table, horizon=None, ends="truncated")
    previous = History((Recollection("previous"),)).at_points(log)[log.point, 0]
    assert log.episodes > 1
    assert np.array_equal(previous[1:], table["profit"][:-2])


def test_a_tree_that_reads_no_summary_does_not_ask_for_the_past():
    """Switching pays after A alone, and the log mostly starts with B. So the best policy needs only the step."""
    rng = np.random.default_rng(0)
    is_a = rng.random(1500) < 0.3
    switches = rng.random(1500) < 0.5
    episode, step = np.indices((1500, 2)).reshape(2, -1)
    action = np.column_stack([np.where(is_a, "A", "B"), np.where(switches, "switch", "stay")]).ravel()
    reward = step * rng.normal(np.where(is_a, 4 * switches, 2 - 2 * switches)[episode])
    table = {"episode": episode, "step": step, "x": rng.normal(size=3000), "action": action, "reward": reward}
    policy = bellfit.learn(bellfit.read_log(table, horizon=2)).policy
    assert not policy.history_columns
    assert policy.act({"step": [0, 1], "x": [0.0, 0.0]}) == ["A", "switch"]
