"""`act` reads a table as the log was read, and gives each cell back."""

import datetime
import io
import weakref
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

import bellfit
from bellfit.tables import chunks
from bellfit.tables.table import read_table
from bellfit.workflows import acting

WEAR = [500, 500, 7500, 7500] * 5
LOG = {"wear": WEAR, "action": ["keep", "replace"] * 10, "reward": [1.5, 0.5, 0.5, 1.5] * 5}


def save_policy(log, **options):
    bellfit.fqi(bellfit.read_log(log, horizon=1, **options), bellfit.Table()).policy.save("policy.bellfit")


@pytest.fixture
def act(cli, tmp_path, monkeypatch):
    """Run a policy that keeps at 500 and replaces at 7,500, on a path or on the text of a file."""
    monkeypatch.chdir(tmp_path)
    save_policy(LOG)

    def run(states, *options):
        if "\n" in states:
            Path("states.csv").write_text(states)
        return cli("act", "policy.bellfit", "states.csv" if "\n" in states else states, *options)

    return run


@pytest.mark.parametrize("options", [{}, {"categorical": "wear"}])
@pytest.mark.parametrize(("big", "half"), [("7.500", ",5"), ("7,500", ".5")])
def test_numbers_are_read_as_in_the_log(act, big, half, options):
    rows = [f"500;keep;1{half}", f"500;replace;0{half}", f"{big};keep;0{half}", f"{big};replace;1{half}"]
    Path("log.csv").write_text("\n".join(["wear;action;reward", *rows * 5]))
    save_policy("log.csv", **options)
    for states in (f"id;wear\nA;{big}\nB;500\n", f"wear\n{big}\n500\n"):
        assert act(states, "--json").json == {"actions": ["replace", "keep"], "covered": [True, True]}
    assert bellfit.load_policy("policy.bellfit").act({"wear": [big]}) == ["replace"]


def test_a_table_that_is_saved_another_way_is_not_held_to_the_logs_marks(act):
    Path("log.csv").write_text("wear;action;reward\n" + "7.500;keep;0,5\n7.500;replace;1,5\n7,5;keep;1\n" * 5)
    save_policy("log.csv")
    assert act("wear,rate\n7.500,0.25\n", "--json").json["actions"] == ["keep"]
    assert "decimals or thousands" in act("id,wear\nA,7.500\n").err


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ("wear,allowed_keep,allowed_replace\n500,yes,no\n500,no,no\n", "line 3: every action of the policy is ruled"),
        ("wear,allowed_keep,allowed_replce\n7500,yes,no\n", '"allowed_replce" names no action'),
        ("wear,allowed_swap\n7500,no\n", '"allowed_swap" names no action'),
        ("wear,allowed_replace\n7500,none\n", "neither true nor false"),
    ],
)
def test_no_action_that_may_be_ruled_out_is_recommended(act, states, message):
    printed = act(states)
    assert (printed.status, printed.out) == (2, "") and message in printed.err


def test_the_log_may_rule_on_an_action_that_it_never_takes(act):
    save_policy(LOG | {"allowed_replace": [True] * 20, "allowed_sell": [False] * 20})
    assert act("wear,allowed_replace,allowed_sell\n7500,no,no\n", "--json").json["actions"] == ["keep"]


def test_a_workbooks_identifiers_and_days_come_back_as_shown(act):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "day", "wear"])
        sheet.write_row(1, 0, [1001, datetime.date(2025, 4, 3), 500])
    assert act("a.xlsx").out == "id,day,wear,action,covered\n1001,2025-04-03,500,keep,true\n"


ODD_TYPES = pl.DataFrame(
    {
        "id": [Decimal(10**24 + 1)],
        "blob": [b"\xff"],
        "span": [datetime.timedelta(1)],
        "clock": [datetime.time(9)],
        "moment": [datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)],
        "record": [{"a": [b"x"], "b": None}],
        "none": [None],
        "tags": pl.Series([[]], dtype=pl.List(pl.String)),
        "kind": pl.Series(["x"], dtype=pl.Categorical),
        "huge": pl.Series([2**100], dtype=pl.Int128),
        "*": [1],
        "^a$": [2],
        "": [3],
        " line": [4],
    }
)


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "json", "jsonl", "parquet", "parquet.gz", "feather"])
def test_columns_of_any_type_pass_through(act, suffix):
    ODD_TYPES.hstack([pl.Series("wear", [7500], pl.UInt16)]).write_parquet("states.parquet")
    printed = act("states.parquet", "--out", f"out.{suffix}")
    assert (printed.status, printed.err) == (0, "")
    written = read_table(f"out.{suffix}")
    assert [written.labels(name).item() for name in ("id", "action")] == [str(10**24 + 1), "replace"]


@pytest.mark.parametrize("column", ODD_TYPES.columns[:9])
def test_a_state_of_any_type_gets_an_action_or_a_message(act, column):
    ODD_TYPES.select(wear=column).write_parquet("states.parquet")
    printed = act("states.parquet")
    assert "keep" in printed.out or "replace" in printed.out if printed.status == 0 else '"wear"' in printed.err


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_a_folder_is_taken_a_chunk_at_a_time(act, monkeypatch, suffix):
    for site in "ab":
        Path(f"days/site={site}").mkdir(parents=True)
    pl.DataFrame({"id": range(20), "wear": WEAR}).write_parquet("days/site=a/0.parquet")
    Path("days/site=b/0.csv").write_text("wear,id\n7500,X\n,\n")
    monkeypatch.setattr(chunks, "PART_ROWS", 2)
    alive = weakref.WeakSet()
    sizes = []
    make = acting.Decided.__init__

    def counted(self, *fields):
        make(self, *fields)
        alive.add(self)
        sizes.append(len(alive))

    monkeypatch.setattr(acting.Decided, "__init__", counted)
    assert act("days", "--out", f"out.{suffix}").out == f"Wrote 21 rows to out.{suffix}\n"
    assert len(sizes) == 11 and max(sizes) <= 5
    written = read_table(f"out.{suffix}").frame
    assert written["id"].to_list() == [*map(str, range(20)), "X"]
    assert written["site"].to_list() == ["a"] * 20 + ["b"]
    assert written["action"].to_list() == ["keep", "keep", "replace", "replace"] * 5 + ["replace"]

    assert "is an input" in act("days", "--out", "days/site=b/0.csv").err
    Path("days/site=b/0.csv").write_text("wear,id\n500,X\noops,Y\n")
    printed = act("days")
    assert printed.out == "" and "0.csv, line 3" in printed.err


def test_act_reads_standard_input(act, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"wear\n500\n")))
    assert act("-").out == "wear,action,covered\n500,keep,true\n"
