import html
import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import bellfit
from bellfit.ope.interval import Uncertainty
from bellfit.ope.outlook import episodes_for
from bellfit.ope.simultaneous import joint_level

TARGETED = "CASE WHEN kind = 'new' THEN 'call' ELSE 'mail' END"


def campaign(rows=1200, seed=0, lift=3.0):
    """`call` earns `lift` from the new and 0 from the old, `mail` 1 and `none` 0.5. The rich spend 50 more anyway."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(["new", "old"], rows)
    rich = rng.integers(0, 2, rows)
    action = rng.choice(["call", "mail", "none"], rows)
    mean = np.select([action == "mail", action == "none"], [1.0, 0.5], lift * (kind == "new"))
    return pl.DataFrame({"kind": kind, "rich": rich, "action": action, "spend": rng.normal(mean + 50 * rich)})


def read(frame):
    return bellfit.read_log(frame, horizon=1, reward="spend")


def holds(interval, truth):
    return interval.low < truth < interval.high


def test_the_improvement_is_paired_with_the_baseline_and_sets_the_recommendation():
    log = read(campaign())
    result = bellfit.evaluate(log, bellfit.Rule(TARGETED), baseline="MAIL")
    assert holds(result.improvement, 1) and holds(result.baseline_value, 26) and result.recommendation == "adopt"
    assert result.improvement.high - result.improvement.low < (result.value.high - result.value.low) / 4
    assert result.improvement.estimate == pytest.approx(result.value.estimate - result.baseline_value.estimate)
    assert "in `spend`" in result.summary and "always `MAIL`" in result.summary
    worse = bellfit.evaluate(log, bellfit.Always("none"), baseline=bellfit.Rule(TARGETED))
    assert (worse.recommendation, worse.verdict, worse.rare_loss) == ("keep", "supported", None)
    rare = result.rare_loss
    assert rare.loss / rare.once_in == pytest.approx(result.improvement.low) and 110 < rare.once_in < 150


def test_a_baseline_that_the_log_cannot_score_leaves_the_question_open():
    frame = campaign().filter((pl.col("kind") == "old") | (pl.col("action") != "none"))
    result = bellfit.evaluate(read(frame), bellfit.Always("mail"), baseline="none")
    assert (result.recommendation, result.verdict, result.improvement) == ("inconclusive", "weak", bellfit.Interval())
    assert "`none` is never taken" in result.reasons[0] and "baseline" in result.reasons[0]
    with pytest.raises(bellfit.BellfitError, match="no action of the log"):
        bellfit.evaluate(read(frame), bellfit.Always("mail"), baseline="nome")


def test_so_many_more_episodes_show_half_the_gain_that_is_allowed():
    assert round(episodes_for(10, 1, 0.95)) == 785

    def gain(rows, seed, size):
        rng = np.random.default_rng(seed)
        action = rng.integers(0, 2, rows)
        log = bellfit.read_log({"action": action, "reward": rng.normal(size * action)}, horizon=1)
        return bellfit.evaluate(log, bellfit.Always(1), baseline=0)

    first = gain(1000, 1, 0)
    settle = first.to_settle
    assert first.recommendation == "inconclusive" and settle.gain_allowed == first.improvement.high
    shown = [gain(1000 + settle.more_episodes, seed, settle.gain_sought).improves for seed in range(40)]
    assert 0.65 < np.mean(shown) < 0.97


def test_joint_limits_follow_the_correlation():
    def errors(influences):
        return [Uncertainty(0, influence, 0, 0, 0, 0) for influence in influences]

    noise = np.random.default_rng(0).normal(size=(5, 20_000))
    assert joint_level(errors(noise), 0.95) == pytest.approx(0.95 ** (1 / 5), abs=0.001)
    assert joint_level(errors([noise[0]] * 5), 0.95) == pytest.approx(0.95, abs=0.003)
    # Dunnett's (1955) two-sided value for four treatments against one control
    assert norm.ppf((1 + joint_level(errors(noise[1:] - noise[0]), 0.95)) / 2) == pytest.approx(2.44, abs=0.02)


def test_compare_gives_each_policy_its_own_value_and_wider_limits_for_the_gains():
    log = read(campaign())
    policies = {"rule": bellfit.Rule(TARGETED), "mail": bellfit.Always("mail"), "none": bellfit.Always("none")}
    comparison = bellfit.compare(log, policies, baseline="none")
    alone = bellfit.evaluate(log, policies["mail"], baseline="none")
    assert comparison["mail"].value == alone.value and comparison["mail"].improvement.low < alone.improvement.low
    assert comparison["none"].improvement == bellfit.Interval(0, 0, 0) and comparison.best == "rule"


@pytest.mark.parametrize(("lift", "best", "pays"), [(3.0, "call", True), (0.0, "mail", False)])
def test_learn_says_whether_personalising_beats_the_best_constant(lift, best, pays):
    frame = campaign(6000, lift=lift).with_columns(pl.col("spend") - 50 * pl.col("rich")).drop("rich")
    result = bellfit.learn(read(frame), baseline="none")
    constants = result.constants
    truths = {"call": lift / 2 - 0.5, "mail": 0.5}
    assert all(holds(one.improvement, truths[one.action]) for one in constants.scored[:2])
    assert constants.best == best and (constants.personalising.low > 0) == pays
    assert ("Personalising pays" in " ".join(result.advice)) == pays


def test_the_python_in_a_report_repeats_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    campaign().write_csv("it's.csv")
    log = read("it's.csv")
    results = (
        bellfit.learn(log, method="tree", depth=1, by="kind"),
        bellfit.evaluate(log, bellfit.Rule(TARGETED), baseline="none", level=0.9, estimator="lstd"),
        bellfit.compare(log, {"a": bellfit.Always("mail"), "b": bellfit.Always("none")}, baseline="b"),
    )
    for place, result in enumerate(results):
        result.save(str(place))
        page = (tmp_path / str(place) / "report.html").read_text()
        exec(html.unescape(page.split('id="command">')[1].split("</pre>")[0]), {})
        assert (tmp_path / "out/report.html").read_text() == page
        (tmp_path / "out").rename(tmp_path / f"{place} again")


def test_the_commands_take_labels_rules_and_baselines(cli, tmp_path):
    campaign().write_csv(path := tmp_path / "log.csv")
    log = [path, "--horizon", 1, "--reward", "spend"]
    one = cli("evaluate", *log, "--rule", TARGETED, "--baseline", "none", "--json").json
    assert one["recommendation"] == "adopt" and one["baseline"] == "always none"
    several = [*log, "--rule", TARGETED, "--always", "none", "--baseline", "none", "--out", tmp_path / "out"]
    assert cli("compare", *several).out.startswith("Adopt `CASE")
    saved = json.loads((tmp_path / "out/result.json").read_text())
    assert saved["policies"][TARGETED]["improvement"] == one["improvement"]
    assert cli("compare", *several, "--json").json == saved
    assert "output of `compare`" in cli("evaluate", *log, "--always", "mail", "--out", tmp_path / "out").err
    assert cli("compare", *log).status == cli("evaluate", *log, "--rule", "SELECT 1").status == 2
