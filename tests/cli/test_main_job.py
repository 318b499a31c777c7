import json
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

BEST = pl.when(pl.col("kind") == "new").then(pl.lit("call")).otherwise(pl.lit("mail"))


def near(interval, truth):
    return abs(interval["estimate"] - truth) < interval["high"] - interval["low"] < abs(truth)


def test_learn_prints_what_it_saves_and_comes_near_the_truth(cli, csv, calls, tmp_path):
    answer = cli("learn", csv(calls), "--horizon", 1, "--out", tmp_path / "out", "--json").json
    assert answer == json.loads((tmp_path / "out/result.json").read_text())
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"policy.bellfit", "policy.sql", "result.json", "report.html"}
    assert near(answer["value"], 2) and near(answer["logged_value"], 1.25) and near(answer["improvement"], 0.75)


def test_the_terminal_gives_the_answer_the_columns_and_the_files(cli, csv, calls, tmp_path):
    printed = cli("learn", csv(calls), "--horizon", 1, "--out", tmp_path / "out").out
    assert printed.startswith("Adopt the learned policy.\nThe learned policy is worth") and printed.count("\n") < 32
    for part in ("Logged behaviour", "Improvement", "evidence: supported", "State columns: kind", "report.html"):
        assert part in printed


def test_the_command_in_the_report_repeats_every_file(cli, csv, calls, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("learn", csv(calls, "my log.csv"), "--out=first", "--json", "--horizon", 1, "--seed", 3)
    command = unescape(Path("first/report.html").read_text().split('id="command">')[1].split("</pre>")[0])
    assert cli(*shlex.split(command)[1:]).status == 0
    for name in ("policy.bellfit", "result.json", "report.html"):
        assert Path("out", name).read_bytes() == Path("first", name).read_bytes()


def test_an_unsupported_verdict_is_an_answer(cli, csv, calls, tmp_path):
    printed = cli("learn", csv(calls.head(4)), "--horizon", 1, "--out", tmp_path / "out")
    assert printed.status == 0 and "evidence: unsupported" in printed.out


@pytest.mark.parametrize(
    ("command", "options", "named"),
    [
        ("learn", ["--method", "magic"], "forest"),
        ("learn", ["--gamma", "2"], "gamma"),
        ("evaluate", [], "--target-action"),
        ("evaluate", ["--target-action", "kind", "--target-probs", "p"], "exactly one"),
        ("evaluate", ["--target-action", "absent"], '"absent"'),
        ("evaluate", ["--target-probs", "absent"], '"absent"'),
        ("evaluate", ["--policy", "absent.bellfit"], "absent.bellfit"),
        ("diagnose", ["--target-action", "kind", "--target-probs", "p"], "at most one"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(cli, csv, calls, tmp_path, command, options, named):
    printed = cli(command, csv(calls), "--horizon", 1, "--out", tmp_path / "out", "--json", *options)
    assert (printed.status, printed.out) == (2, "") and named in printed.err
    assert not (tmp_path / "out").exists()


def test_no_command_writes_over_its_input(cli, csv, calls, policy, tmp_path):
    log = csv(calls, "result.json")
    before = log.read_bytes()
    assert cli("learn", log, "--horizon", 1, "--out", tmp_path).status == 2
    assert cli("evaluate", log, "--horizon", 1, "--policy", policy, "--out", tmp_path).status == 2
    assert cli("act", policy, log, "--out", log).status == 2
    assert log.read_bytes() == before


def test_target_columns_stay_out_of_the_state_whatever_their_names(cli, csv, calls):
    by_label = cli("evaluate", csv(calls.with_columns(Plan=BEST)), "--horizon", 1, "--target-action", "plan", "--json")
    chances = calls.with_columns(pcall=(BEST == "call") * 1, pmail=(BEST == "mail") * 1, propensity=0.5)
    by_chance = cli("evaluate", csv(chances), "--horizon", 1, "--target-probs", "p", "--json")
    for answer in (by_label.json, by_chance.json):
        assert answer["log"]["state_columns"] == ["kind"] and near(answer["value"], 2)
    assert by_chance.json["details"]["estimator"] == "importance"  # so `propensity` kept its role


def test_the_next_forms_of_target_columns_say_what_the_policy_does_next(cli, csv):
    x, action = np.tile([0, 0, 1, 1], 100), np.tile([0, 1], 200)
    rows = {"x": x, "action": action, "reward": x, "next_x": action, "terminated": False, "plan": 1, "next_plan": 1}
    answer = cli("evaluate", csv(pl.DataFrame(rows)), "--target-action", "plan", "--gamma", 0.5, "--json").json
    assert answer["log"]["state_columns"] == ["x"] and answer["value"]["estimate"] == pytest.approx(1.5)


def test_a_saved_policy_repeats_its_score_on_its_own_log(cli, csv, calls, policy):
    answer = cli("evaluate", csv(calls), "--horizon", 1, "--policy", policy, "--json").json
    assert answer["value"] == pytest.approx(json.loads(policy.with_name("result.json").read_text())["value"])


def test_a_saved_policy_is_scored_on_a_log_with_other_codes_and_columns(cli, csv, calls, policy):
    old = calls.filter(pl.col("kind") == "old").with_columns(pl.col("reward") + 10)
    other = pl.concat([old, old.head(30).with_columns(action=pl.lit("ask"))]).rename({"kind": "KIND"})
    other = other.select(pl.int_range(pl.len()).mod(2).alias("shift"), pl.all())
    answer = cli("evaluate", csv(other, "other.csv"), "--horizon", 1, "--policy", policy, "--json").json
    assert answer["value"]["estimate"] == pytest.approx(11, abs=0.1)
    lacking = cli("evaluate", csv(other.drop("KIND")), "--horizon", 1, "--policy", policy)
    assert lacking.status == 2 and '"kind"' in lacking.err


def test_act_keeps_every_row_and_cell(cli, policy, tmp_path):
    (states := tmp_path / "states.csv").write_text("id,Kind,price\n007,new,1.50\n,,\n008, old ,-2\n009,odd,1e3\n")
    printed = cli("act", policy, states)
    lines = printed.out.splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == states.read_text().splitlines()
    assert lines[0].endswith(",action,covered") and lines[1].endswith(",call,true") and lines[3].endswith(",mail,true")
    answer = cli("act", policy, states, "--json").json
    assert answer["covered"] == [True, False, True, False] and answer["actions"][::2] == ["call", "mail"]
    assert "2 of 4" in printed.err


def test_act_keeps_columns_that_have_its_names_and_writes_no_formula(cli, csv, policy, tmp_path):
    states = csv(pl.DataFrame({"kind": ["old"], "Action": ["=1+1"], "covered": ["yes"]}), "states.csv")
    assert cli("act", policy, states, "--out", tmp_path / "acted.csv").status == 0
    assert pl.read_csv(tmp_path / "acted.csv").row(0, named=True) == {
        "kind": "old",
        "Action": "'=1+1",
        "covered": "yes",
        "recommended_action": "mail",
        "recommended_covered": True,
    }


def test_act_keeps_the_types_of_parquet_and_takes_an_empty_table(cli, csv, policy, tmp_path):
    states = pl.DataFrame({"kind": ["new"], "small": pl.Series([3], dtype=pl.Int8), "vector": [[1, 2]]})
    states.write_parquet(path := tmp_path / "states.parquet")
    cli("act", policy, path, "--out", tmp_path / "acted.parquet")
    acted = pl.read_parquet(tmp_path / "acted.parquet").drop("action", "covered")
    assert acted.equals(states) and acted.schema == states.schema
    assert cli("act", policy, path).out.splitlines()[1] == "new,3,1,2,call,true"
    assert cli("act", policy, csv(states.select("kind").clear())).out == "kind,action,covered\n"


def test_act_names_a_missing_column(cli, csv, calls, policy):
    printed = cli("act", policy, csv(calls.drop("kind"), "states.csv"))
    assert printed.status == 2 and 'states.csv has no column "kind"' in printed.err


def test_the_demo_comes_near_the_simulators_truth_and_the_example_is_its_log(cli, tmp_path):
    answer = cli("demo", "--out", tmp_path, "--json").json
    for name, truth in answer["truth"].items():
        assert answer[name]["estimate"] == pytest.approx(truth, abs=answer[name]["high"] - answer[name]["low"])
    assert answer["improvement"]["low"] > 10 and (tmp_path / "report.html").exists()
    example = pl.read_csv(Path(__file__).parents[2] / "examples/machines.csv")
    assert example.equals(pl.read_csv(tmp_path / "machines.csv").head(example.height))


def test_diagnose_prints_what_it_saves_and_leaves_the_report_of_learn(cli, csv, calls, policy):
    folder = policy.parent
    report = (folder / "report.html").read_bytes()
    answer = cli("diagnose", csv(calls), "--horizon", 1, "--out", folder, "--json").json
    assert answer == json.loads((folder / "diagnosis.json").read_text()) and answer["problems"] == []
    assert (folder / "diagnosis.html").exists() and (folder / "report.html").read_bytes() == report
    timid = calls.filter((pl.col("kind") == "old") | (pl.col("action") == "mail"))
    printed = cli("diagnose", csv(timid.with_columns(plan=BEST)), "--horizon", 1, "--target-action", "plan").out
    assert "`call` is never taken when `kind` is `new`" in printed and "Try `call` when `kind` is `new`" in printed


def test_act_adds_each_actions_value(cli, csv, policy):
    states = csv(pl.DataFrame({"kind": ["new", "old"]}), "states.csv")
    answer = cli("act", policy, states, "--values", "--json").json
    assert answer["labels"] == ["call", "mail"] and np.allclose(answer["values"], [[3, 1], [0, 1]], atol=0.15)
    assert cli("act", policy, states, "--values").out.startswith("kind,action,covered,value_call,value_mail\n")
    limited = csv(pl.DataFrame({"kind": ["new"], "allowed_call": [False]}), "limited.csv")
    assert cli("act", policy, limited, "--values", "--json").json["values"] == [[None, pytest.approx(1, abs=0.15)]]


def test_evaluate_takes_a_shift_a_hidden_cause_subgroups_and_a_placebo(cli, csv):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1500)
    columns = {"kind": rng.choice(["a", "b"], 1500), "before": rng.normal(size=1500), "action": dose}
    log = csv(pl.DataFrame(columns | {"reward": rng.normal(2 * dose)}))
    options = ["--continuous", "--shift", 0.3, "--confounding", 1.1, "--by", "kind", "--placebo", "before"]
    answer = cli("evaluate", log, "--horizon", 1, *options, "--json").json
    assert answer["improvement"]["low"] < 0.6 < answer["improvement"]["high"] and answer["confounding"] == 1.1
    assert answer["log"]["state_columns"] == ["kind"] and answer["review"]["placebo"]["column"] == "before"
    assert [one["name"] for one in answer["subgroups"]] == ["a", "b"]
