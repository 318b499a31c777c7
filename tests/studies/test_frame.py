import json
import math
import sys

import pytest

from bellfit.studies.frame.finding import at_least, at_most, equal

STUDY = """
from bellfit.studies.frame.charts import bars, lines
from bellfit.studies.frame.finding import Finding, equal
STATEMENT, SOURCE = "Two and two make <four>.", "Arithmetic"
KIND = "exact"
{extra}
def run(*, seed=0):
    return Finding([equal("sum", measured={total} + seed, predicted=4)], "Adds them.", {figure})
"""
LINES = 'lines([1, 2], {"m": [1, 100]}, {"p": 3}, xlabel="x", ylabel="y", logx=True, logy=True)'
BARS = 'bars(["a"], {"m": [1]}, ylabel="y")'


@pytest.fixture
def toy_studies(tmp_path, monkeypatch):
    """Replace the package's studies with three of the test's own."""
    import bellfit.studies.frame.runner

    toys = {
        "toy_right": STUDY.format(total=4, figure=LINES, extra=""),
        "toy_wrong": STUDY.format(total=5, figure=BARS, extra=""),
        "toy_extra": STUDY.format(total=4, figure=None, extra='NEEDS = ("not_installed_anywhere", "neural")'),
    }
    for name, text in toys.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.setattr(bellfit.studies, "__path__", [str(tmp_path)])
    yield
    for name in toys:
        sys.modules.pop(f"bellfit.studies.{name}", None)


@pytest.mark.parametrize(
    ("make", "passing", "failing"),
    [(equal, [1.0, 1.05], [0.8, 1.2]), (at_most, [-5, 1.05], [1.2, math.inf]), (at_least, [0.95, math.inf], [0.8])],
)
def test_a_check_compares_within_its_tolerance_and_nan_fails(make, passing, failing):
    assert all(make("x", measured=value, predicted=1, tolerance=0.1).holds for value in passing)
    assert not any(make("x", measured=value, predicted=1, tolerance=0.1).holds for value in [*failing, math.nan])


def test_json_has_the_promised_fields(toy_studies, cli):
    (claim,) = cli("reproduce", "toy-right", "TOY_RIGHT", "--json").json["claims"]
    assert list(claim)[:5] == ["id", "statement", "predicted", "measured", "holds"]
    assert (claim["id"], claim["predicted"], claim["measured"]) == ("toy-right", {"sum": 4}, {"sum": 4})
    assert claim["holds"] is True and claim["kind"] == "exact"


def test_a_failing_claim_exits_with_one_and_still_writes_the_page(toy_studies, cli, tmp_path):
    printed = cli("reproduce", "--out", tmp_path / "out")
    assert printed.status == 1
    assert "toy-wrong: FAILS" in printed.out and "1 of 2" in printed.out
    assert "toy-extra was not run" in printed.err
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;four&gt;" in page and "An exact calculation" in page and page.count("<img") == 2
    assert json.loads((tmp_path / "out" / "claims.json").read_text())["skipped"] == ["toy-extra"]


def test_the_seed_reaches_the_study(toy_studies, cli):
    assert cli("reproduce", "toy-right", "--seed", 1).status == 1


def test_list_runs_nothing(toy_studies, cli):
    listed = cli("reproduce", "--list", "--json").json["claims"]
    assert [claim["id"] for claim in listed] == ["toy-extra", "toy-right", "toy-wrong"]
    assert "toy-wrong  Two and two" in cli("reproduce", "--list").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["toy-rihgt"], "Did you mean toy-right"),
        (["toy-extra"], ".[neural]"),
        (["--list", "--out", "x"], "--list"),
    ],
)
def test_bad_input_names_the_mend(toy_studies, cli, arguments, message):
    printed = cli("reproduce", *arguments)
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err
