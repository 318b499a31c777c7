import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import bellfit
from bellfit.report.policy_summary import summarise_policy
from bellfit.report.spots import described_spots

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


def one_step(columns, action, reward, **more):
    return bellfit.read_log(pl.DataFrame(columns | {"action": action, "reward": reward} | more), horizon=1)


def portrait_of(columns, chances, taken=None):
    rows, actions = chances.shape
    log = one_step(columns, np.arange(rows) % actions if taken is None else taken, np.zeros(rows))
    return summarise_policy(
        log.schema, log.schema.encode(columns), np.arange(rows) % actions if taken is None else taken, chances
    )


def page(result):
    return result.files()["report.html"].decode()


@pytest.fixture(scope="module")
def awkward():
    """Long names that hold markup, empty cells, categories and more actions than colours."""
    rng = np.random.default_rng(0)
    x, kind, action = rng.random(1500), rng.integers(0, 2, 1500), rng.integers(0, 9, 1500)
    columns = {
        f"x{MARKUP}" + "w" * 80: np.where(rng.random(1500) < 0.1, np.nan, x * 1e6),
        "kind": np.array([f"a{MARKUP}", "b`" + "w" * 90])[kind],
        "plan": [f"{one}{MARKUP}" for one in (x > 0.5) + 2 * kind],
    }
    frame = pl.DataFrame(columns | {"action": [f"{one}{MARKUP}" for one in action], "reward": rng.normal(action * x)})
    return bellfit.diagnose(bellfit.read_log(frame, horizon=1, ignore="plan"), target_action="plan")


def test_rules_recover_a_known_policy_and_count_its_departures():
    rng = np.random.default_rng(0)
    columns = {f"noise{j}": rng.random(3000) for j in range(120)}
    columns |= {"age": rng.integers(0, 20, 3000), "load": rng.choice(["heavy", "light"], 3000)}
    chosen, taken = ((columns["age"] >= 7) & (columns["load"] == "heavy")).astype(int), rng.integers(0, 2, 3000)
    portrait = portrait_of(columns, np.eye(2)[chosen], taken)
    (rule,) = (rule for rule in portrait.rules if rule.action == "1")
    assert "`age` is at least 7" in rule.where and "`load` is `heavy`" in rule.where and len(portrait.rules) == 3
    assert (rule.share, rule.log_takes) == pytest.approx((chosen.mean(), taken[chosen == 1].mean()))
    assert portrait.faithfulness == 1 and portrait.departures == pytest.approx(np.mean(chosen != taken))
    assert (portrait.map.across, portrait.map.down) == ("age", "load")
    heavy, light = (np.array(band.policy_mix)[:, 1] for band in portrait.map.bands)
    assert heavy.tolist() == [0] * 7 + [1] * 13 and not light.any()


def test_a_rare_action_keeps_its_rule():
    x = np.arange(5000)
    assert [rule.action for rule in portrait_of({"x": x / 7}, np.eye(2)[(x >= 4961) * 1]).rules] == ["0", "1"]


def test_rules_admit_to_a_policy_that_they_cannot_mimic():
    x = np.random.default_rng(0).random(4000)
    assert portrait_of({"x": x}, np.eye(2)[(x * 1e6).astype(int) % 2]).faithfulness == pytest.approx(0.5, abs=0.04)


def test_a_random_policy_is_one_rule_with_a_mix():
    portrait = portrait_of({"x": np.linspace(0, 1, 3000)}, np.full((3000, 150), 1 / 150))
    assert (len(portrait.rules), portrait.others, portrait.decisive) == (1, 144, False)
    assert (portrait.faithfulness, portrait.departures) == pytest.approx((1, 149 / 150))


def test_the_thinnest_spot_is_the_rare_choice_and_more_rows_there_narrow_as_promised():
    def scored(rare):
        rng = np.random.default_rng(0)
        kind = np.repeat(["common", "common", "odd", "odd"], [2000, 2000, 4000 - rare, rare])
        action = np.repeat(["a", "b", "a", "b"], [2000, 2000, 4000 - rare, rare])
        log = one_step({"kind": kind}, action, rng.choice([-1.0, 1.0], 8000), target_action="b")
        return bellfit.evaluate(log, target_action="target_action")

    before, after = scored(200), scored(400)
    (spot, *_) = described_spots(before.spots)
    assert (spot.action, spot.where, spot.rows) == ("b", "when `kind` is `odd`", 200)
    assert (spot.policy_share, spot.noise_share) == pytest.approx((0.5, 10 / 11), abs=0.01)
    assert 1 - after.evaluation.width.noise / before.evaluation.width.noise == pytest.approx(spot.narrowing, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "target", "verdict"), [(800, 1, "supported"), (30, 1, "weak"), (800, 5, "unsupported")]
)
def test_each_verdict_has_a_whole_page(rows, target, verdict):
    rng = np.random.default_rng(0)
    action = np.arange(rows) % 2
    result = bellfit.evaluate(
        one_step({}, action, rng.normal(action), propensity=0.5), lambda frame: [target] * len(frame)
    )
    text = html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", "", page(result)))
    assert result.verdict == verdict and f"evidence: {verdict}" in text and result.summary in text
    assert all(reason.replace("`", "") in text for reason in result.reasons)
    assert text.count("The future behaves like the past") == 1 and not re.search(r"\b(None|nan|inf)\b", text)
    assert ("The plain interval" in text and "weighted importance sampling" in text) == (verdict != "unsupported")
    assert f"<strong>{verdict}</strong>" in result._repr_html_()


def test_a_policy_with_nothing_left_to_score_it_is_still_shown():
    log = one_step({"kind": ["new", "new", "old", "old"]}, ["call", "mail"] * 2, [4, 0, 1, 2])
    learned = bellfit.learn(log)
    for result in (learned, bellfit.evaluate(log, learned.policy)):
        assert "<strong>call</strong> when <code>kind</code> is <code>new</code>" in page(result)


def test_users_text_stays_text(awkward, tmp_path):
    pages = [page(awkward.result), awkward.result._repr_html_(), awkward.save(tmp_path, command=MARKUP)[1].read_text()]
    assert all("<img" not in text and not re.search("https?:", text) for text in pages)
    assert all(MARKUP in html.unescape(text) for text in pages[::2])


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_pages_fit_a_phone_and_a_desktop_and_fetch_nothing(awkward, tmp_path):
    frames = "".join(
        f'<iframe width={width} height=800 srcdoc="{html.escape(text)}"></iframe>'
        for text in (page(awkward.result), awkward.save(tmp_path)[1].read_text())
        for width in (360, 1100)
    )
    measure = """<script>onload = () => { document.body.textContent = JSON.stringify([...Array(frames.length).keys()]
      .map(i => frames[i]).map(frame => ({
        overflow: frame.document.documentElement.scrollWidth - frame.document.documentElement.clientWidth,
        answerEnds: frame.document.getElementById("answer").getBoundingClientRect().bottom,
        fetched: frame.performance.getEntriesByType("resource").length + frame.document.images.length,
        painted: [...frame.document.querySelectorAll("rect")].filter(r => r.getBoundingClientRect().height > 1).length,
      }))) }</script>"""
    (tmp_path / "frames.html").write_text(f'<!doctype html><meta charset="utf-8">{measure}<body>{frames}')
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(f"--disable-{x}" for x in quiet),
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    measured = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert len(measured) == 4 and measured[0]["painted"] > 50
    assert all(one["overflow"] == one["fetched"] == 0 and 0 < one["answerEnds"] < 400 for one in measured), measured


def test_rules_read_as_a_person_would_say_them():
    rng = np.random.default_rng(0)
    score = np.where(rng.random(3000) < 0.2, np.nan, rng.integers(0, 100, 3000))
    columns = {"mens": rng.integers(0, 2, 3000), "score": score}
    chosen = (columns["mens"] == 0) & ~(score >= 40)
    (rule,) = (rule for rule in portrait_of(columns, np.eye(2)[1 * chosen]).rules if rule.action == "1")
    assert "`mens` is no" in rule.where and re.search(r"`score` is below [\d.]+ or empty", rule.where)
    for labels in (["low", "medium", "high"], ["size 2", "size 10", "size 100"]):
        rules = portrait_of({"band": labels * 20}, np.eye(2)[[0, 1] * 30]).rules
        assert [rule.where.split("`")[3] for rule in rules] == labels
