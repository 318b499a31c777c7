import sqlite3

import numpy as np
import polars as pl
import pytest

import bellfit

ROWS = pl.DataFrame({"Wear": [1.0, 5.0, None, 9.0], "the kind": ["it's", "select", "a\\", None], "^n.*$": [0, 1, 0, 1]})


@pytest.mark.parametrize(
    "sql",
    [
        "CASE WHEN wear > 4 THEN 'replace' ELSE 'keep' END;",
        "case when WEAR is null or wear between -1 and 1e0 then 'a' else 'b' end",
        """CASE WHEN "the kind" IN ('it''s', 'select') THEN 'from -- x' ELSE 'b' END""",
        """CASE WHEN "the kind" = 'a\\' THEN ' (select 1) ' ELSE 'b' END""",
        """COALESCE(CAST(abs(wear - 6) AS INTEGER), 7) + "^n.*$" """,
        "'keep'",
    ],
)
def test_a_rule_acts_as_sqlite_does(sql):
    with sqlite3.connect(":memory:") as base:
        base.execute('CREATE TABLE t (Wear, "the kind", "^n.*$")')
        base.executemany("INSERT INTO t VALUES (?, ?, ?)", ROWS.rows())
        expected = [action for (action,) in base.execute(f"SELECT {sql.rstrip(';')} FROM t")]
    base.close()
    assert bellfit.Rule(sql).act(ROWS) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "wear IN (SELECT wear FROM read_csv('{}'))",
        "wear IN (FROM read_csv('{}'))",
        "wear IN (sel/**/ect wear from read_csv('{}'))",
        "E'\\'' || (SELECT wear FROM read_csv('{}')) || ''",
        "wear -- '\n IN (SELECT wear FROM read_csv('{}')) -- '",
        "read_csv('{}')",
        "wear > avg(wear)",
        "lag(wear) OVER (ORDER BY wear)",
        "wear; DROP TABLE t",
        "CASE WHEN wear",
        "",
        pytest.param("(" * 2000 + "1" + ")" * 2000, id="deep"),
        pytest.param("+".join(["wear"] * 2000), id="long"),
    ],
)
def test_a_rule_is_one_expression_of_a_row_and_reads_nothing(sql, tmp_path):
    (path := tmp_path / "other.csv").write_text("wear\n1.0\n")
    with pytest.raises(bellfit.BellfitError, match="rule"):
        bellfit.Rule(sql.format(path))


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("CASE WHEN x > 0 THEN 'a' END", "Add an ELSE"),
        ("CASE WHEN reward > 0 THEN 'a' ELSE 'b' END", "only state columns"),
        ("CASE WHEN x > 0 THEN a ELSE b END", "single quotes"),
        ("CASE WHEN x THEN 'a' ELSE 'b' END || x - 'z'", "The rule fails"),
    ],
)
def test_a_rule_that_does_not_fit_the_log_is_refused_with_its_mend(sql, named):
    x = np.arange(40) % 4
    log = bellfit.read_log({"x": x, "action": ["a"] * 20 + ["b"] * 20, "reward": np.sin(np.arange(40))}, horizon=1)
    with pytest.raises(bellfit.BellfitError, match=named):
        bellfit.evaluate(log, bellfit.Rule(sql))
