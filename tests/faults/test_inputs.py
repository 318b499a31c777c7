"""Input that is damaged, extreme, or made to look like something else."""

import base64
import csv
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from bellfit import read_log, read_model
from bellfit.base.errors import InputError, LimitError
from bellfit.tables.table import read_table

LABELS = ["<script>alert(1)</script>", "[/red]:smile:\x1b[2J", r"$\bad{$", "=SUM(A1)", "_low", "{{ 7 * 7 }}"]


def decisions(rows=600, actions=("a", "b")):
    rng = np.random.default_rng(0)
    x, taken = rng.normal(size=rows), rng.integers(len(actions), size=rows)
    reward = (taken == (x > 0)) + rng.normal(0, 0.1, rows)
    return pl.DataFrame({"x": x, "action": np.array(actions)[taken], "reward": reward})


def model(next_state, *known, **more):
    columns = {"state": known, "action": "go", "next_state": [next_state, *known[:-1]], "probability": 1, "reward": 1}
    return pl.DataFrame({name: list(cells) if name == "state" else cells for name, cells in (columns | more).items()})


def test_labels_stay_text_in_every_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = decisions(1200, LABELS).rename({"x": "".join(LABELS)})
    log = log.with_columns(pl.Series("=kind", np.resize(LABELS, 1200)))
    log.write_csv("<script>.csv")
    model(LABELS[-1], *LABELS).with_columns(action=pl.Series(LABELS)).write_csv("model.csv")
    for words in (
        ("learn", "<script>.csv", "--horizon", 1, "--out", "out/learn"),
        ("evaluate", "<script>.csv", "--horizon", 1, "--policy", "out/learn/policy.bellfit", "--out", "out/evaluate"),
        ("diagnose", "<script>.csv", "--horizon", 1, "--out", "out/diagnose"),
        ("act", "out/learn/policy.bellfit", "<script>.csv", "--out", "out/actions.csv"),
        ("solve", "model.csv", "--gamma", 0.5, "--out", "out/solve"),
    ):
        printed = cli(*words)
        assert printed.status == 0 and "\x1b" not in printed.out + printed.err, printed.err
    assert r"[/red]:smile:\x1b[2J" in printed.out
    pages, tables = (list(tmp_path.glob(f"out/**/*.{suffix}")) for suffix in ("html", "csv"))
    assert (len(pages), len(tables)) == (3, 2)
    for page in (path.read_text() for path in pages):
        assert "<script>" not in page and "&lt;script&gt;" in page
        for image in re.findall(r"svg\+xml;base64,([\w+/=]+)", page):
            assert not any(one.tag.endswith("script") for one in ElementTree.fromstring(base64.b64decode(image)).iter())
    for table in tables:
        cells = {cell for row in csv.reader(table.read_text().splitlines()) for cell in row}
        assert "'=SUM(A1)" in cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("result.json", "learn {} --out ."),
        ("report.html", "evaluate {} --target-action a --out ."),
        ("diagnosis.json", "diagnose {} --out ."),
        ("states.csv", "act policy.bellfit {} --out states.csv"),
        ("policy.csv", "act {} states.csv --out policy.csv"),
        ("policy.csv", "solve {} --gamma 0.5 --out ."),
        ("result.json", "bandit {} --out ."),
    ],
)
def test_no_command_overwrites_its_input_under_another_name(cli, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text("mean,weight\n0.5,1\n")
    (tmp_path / "link.csv").symlink_to(name)
    printed = cli(*words.format("link.csv").split())
    assert printed.status == 2 and "is an input" in printed.err
    assert (tmp_path / name).read_text() == "mean,weight\n0.5,1\n"


def test_an_error_cell_in_a_workbook_is_named(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for column, cells in enumerate([["wear", 1.5, 2.5], ["load", 1.5e-11, 0.1 + 0.7]]):
            sheet.write_column(0, column, cells)
        sheet.write_formula(3, 0, "=1/0", value="#DIV/0!")
        sheet.write_formula(3, 1, "=NA()", value="#N/A")
    table = read_table(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match='row 4: column "wear" holds "#DIV/0!"'):
        table.numbers("wear", allow_empty=True)
    with pytest.raises(InputError, match='row 4: column "load" holds "#N/A"'):
        table.numbers("load", allow_empty=True)


@pytest.mark.parametrize("slip", ["brokn", "borken", "brokenn", "braken"])
def test_a_mistyped_next_state_is_refused_unless_it_is_said_to_end(slip):
    with pytest.raises(InputError, match=f'"{slip}", which has no rows. If it is "broken"'):
        read_model(model(slip, "new", "broken"), 0.5)
    assert read_model(model(slip, "new", "broken", terminated=[True, False]), 0.5).terminal.sum() == 1


@pytest.mark.parametrize(
    ("end", "known"), [("sold", "hold"), ("room_b", "room_a"), ("roomB", "roomA"), ("stage10", "stage1"), ("a", "ab")]
)
def test_a_terminal_state_may_resemble_another(end, known):
    assert read_model(model(end, "new", known), 0.5).terminal.sum() == 1


@pytest.mark.parametrize("column", ["x", "reward"])
def test_numbers_whose_powers_would_vanish_or_overflow_are_refused(column):
    with pytest.raises(LimitError, match=f'"{column}".*smaller unit'):
        read_log(decisions().with_columns(pl.col(column) * 1e-200), horizon=1)
    with pytest.raises(InputError, match=f'"{column}".*larger unit'):
        read_log(decisions().with_columns(pl.col(column) * 1e90), horizon=1)


def test_act_leaves_out_the_empty_rows_below_a_table(cli, tmp_path):
    decisions().with_columns(y=pl.col("x") ** 2).write_csv(tmp_path / "log.csv")
    assert cli("learn", tmp_path / "log.csv", "--horizon", 1, "--out", tmp_path).status == 0
    (tmp_path / "states.csv").write_text("x,y\n-1,1\n,\n1,1\n,\n,\n")
    actions = cli("act", tmp_path / "policy.bellfit", tmp_path / "states.csv", "--json").json["actions"]
    assert len(actions) == 3 and actions[::2] == ["a", "b"]
