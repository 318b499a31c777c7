import gzip
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from bellfit.base.errors import InputError, LimitError
from bellfit.tables import cells, packing
from bellfit.tables.table import read_table, table_bytes

CLEAN = "site,cost,hot\nZürich,1200.5,true\nBern,-2.25,false\nGenève,,true\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **{"header": ["site", "cost"], **options})

    return save


def check_is_clean(table):
    assert table.labels(table.require("site")).to_list() == ["Zürich", "Bern", "Genève"]
    np.testing.assert_array_equal(table.numbers(table.require("cost"), allow_empty=True), [1200.5, -2.25, np.nan])
    assert table.flags(table.require("hot")).tolist() == [True, False, True]


FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("1200.5", "1.200,5").replace("2.25", "2,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Costs, by site\n\n" + CLEAN,
    "padded title": "Costs;;\n;;\n" + SEMICOLONS,
    "title with a quote": 'The 12" belts\n' + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nBern", "\n\n,,\n  \nBern") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "names": CLEAN.replace("site,cost,hot", " SITE ,Cost ,Hot"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "space and quote": CLEAN.replace(",1200.5", ', "1,200.5"'),
    "flags": CLEAN.replace("true", "Yes", 1).replace("true", "1").replace("false", "FALSE"),
    "accounts": CLEAN.replace("-2.25", "($2.25)").replace("1200.5", '"$1,200.50"'),
    "minus": CLEAN.replace("-", "−"),
    "from R": CLEAN.replace(",,", ",NA,"),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
    "comma in a name": SEMICOLONS.replace("hot", "hot;note, if any").replace("e\n", "e;\n"),
    "json lines": '{"site":"Zürich","cost":1200.5,"hot":true}\n\n{"site":"Bern","cost":-2.25}\n'
    '{"hot":1,"site":"Genève","cost":NaN}',
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_save_a_table_reads_as_the_clean_one(saved, form):
    check_is_clean(saved(FORMS[form]))


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a[1].parquet", "a.parquet.gz", "a.jsonl", "a.json"])
def test_what_is_written_reads_back(saved, name):
    check_is_clean(saved(table_bytes(pl.read_csv(CLEAN.encode()), name), name))


def test_frames_and_dicts_read_alike():
    frame = pl.read_csv(CLEAN.encode())
    columns = frame.to_dict(as_series=False)
    nullable = pd.DataFrame(columns).convert_dtypes().astype({"site": "category"})
    for source in (frame, frame.lazy(), columns, pd.DataFrame(columns).set_index("site"), nullable):
        check_is_clean(read_table(source))


def test_vectors_and_records_spread_over_columns():
    table = read_table({"x": np.eye(2), "y": [[1, 2.5], [3, 4]], "z": [{"a": 1}, {"a": 2}]})
    assert table.frame.to_dict(as_series=False) == {
        "x_0": [1, 0], "x_1": [0, 1], "y_0": [1, 3], "y_1": [2.5, 4], "z_a": [1, 2],
    }  # fmt: skip


def test_a_workbook_finds_its_sheet_and_header_and_keeps_small_numbers(tmp_path, capfd):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Costs by site")
        for name in ("May", "June"):
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Title")
            for row, values in enumerate(
                [["site", None, "cost", name], ["None", None, 1.5e-11, 1], ["NA", None, "n/a", "x"]]
            ):
                sheet.write_row(3 + row, 1, values)
    with pytest.raises(InputError, match=r"May.*June.*--sheet"):
        read_table(tmp_path / "a.xlsx", header=["site", "cost"])
    with pytest.raises(InputError, match='no sheet "July"'):
        read_table(tmp_path / "a.xlsx", sheet="July")
    for options in ({"header": ["site", "june"]}, {"sheet": "june"}, {"sheet": "3"}):
        table = read_table(tmp_path / "a.xlsx", **options)
        assert table.labels("site").to_list() == ["None", "NA"]
        np.testing.assert_array_equal(table.numbers("cost", allow_empty=True), [1.5e-11, np.nan])
        with pytest.raises(InputError, match='sheet "June", row 6: column "June" holds "x"'):
            table.numbers("June")
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'Title\n\nsite,cost\n"two\nlines",1\n\nb,oops\n',
            r'line 7: column "cost" holds "oops", which is not a number',
        ),
        ("site,cost\na,1\nb,\n", 'line 3: column "cost" holds nothing'),
        ("site,cost\na,1\nb,inf\n", "line 3.*not a finite number"),
        ("site,cost\na,1\nb,2,5\n", "line 3: the header has 2 cells and this row has 3"),
        ("site,cost\na\nb,2,5\n", "line 2: the header has 2 cells and this row has 1"),
        ('site,cost\n"a,1\nb,2\nc",3\n', "line 2: a quotation mark"),
        ('site,cost\na,"1,234"\n', "line 2.*decimals or thousands"),
        ("site;cost\na;1,5\nb;2,5\nc;1.5\n", 'line 4: column "cost" holds "1.5"'),
        ("site;cost\na;950\nb;1.200\n", "line 3.*decimals or thousands"),
        ("site,cost\na,$1\nb,€2\n", "not a number"),
        ("site,cost,cost\na,1,2\n", '2 columns named "cost"'),
        ("site,COST,Cost\na,1,2\n", "may mean any of"),
        ("site,price\na,1\n", 'no column "cost", only "site", "price"'),
        ('{"cost": 1}\n{"cost": \n', "line 2 is not JSON"),
        ("\n\n", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "as a workbook"),
    ],
)
def test_a_fault_is_named_with_its_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        table = saved(content)
        table.numbers(table.require("cost"))


@pytest.mark.parametrize(
    ("content", "costs"),
    [
        ('cost,rate\n"1,234",0.5\n950,2\n', [1234, 950]),
        ("cost;rate\n1,234;0,5\n950;2\n", [1.234, 950]),
        ("cost;rate\n1.234;0,5\n950;2\n", [1234, 950]),
        ("cost;rate\n1.234;0.5\n950;2\n", [1.234, 950]),
        ("cost\n1,5\n2\n", [1.5, 2]),
        ("cost\n12%\n1e-3\n5-\n1 234\n", [0.12, 0.001, -5, 1234]),
    ],
)
def test_other_numbers_settle_what_a_mark_means(saved, content, costs):
    assert saved(content).numbers("cost").tolist() == costs


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["2", "5.0", "-40"], [2, 5, -40]),
        (["0.5", "1"], [0.5, 1.0]),
        (["TRUE", "false"], [True, False]),
        *((text, text) for text in (["007", "7"], ["1.1", "1.10"], ["10%", "0%"], ["1,2", "2,1"], ["(1)", "2"])),
        *((text, text) for text in (["yes", "no"], ["None", "mail"], ["1" * 25, "1" * 24 + "2"])),
    ],
)
def test_labels_keep_their_identity(written, labels):
    read = read_table({"label": written}).labels("label").to_list()
    assert (read, list(map(type, read))) == (labels, list(map(type, labels)))


def test_a_spreadsheet_may_have_put_thousands_marks_in_identifiers(saved):
    assert saved('site,cost\n"4,400",0.5\n950,2\n').labels("site").to_list() == [4400, 950]


def test_stacked_columns_are_read_in_one_way():
    table = read_table({"state": [1, 2], "next_state": ["2", "end"]})
    assert table.labels("state", "next_state").to_list() == ["1", "2", "2", "end"]
    with pytest.raises(InputError, match='row 2: column "next_state"'):
        table.numbers("state", "next_state")


@pytest.mark.parametrize(
    "written",
    [
        "2025-04-23",
        "23/04/2025",
        "4/23/25",
        "23.04.2025 00:00",
        "23-Apr-25",
        "April 23, 2025",
        "2025/4/23 12:00 AM",
        "2025-04-23T02:00:00+02:00",
        "2025-04-23 00:00:00.000 UTC",
        "2025-04-23T00:00:00Z",
    ],
)
def test_dates_as_people_write_them(written):
    (reading,) = cells.readings_as_times(pl.Series([written]))
    assert reading.item() == (date(2025, 4, 23) - date(1970, 1, 1)).days * 86_400 * 10**6


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    frame = pl.DataFrame({"=name": ["=1+1", "@sum(a)", "-cmd|x", "-2.5", None], "value": [-1, -2, -3, -4, -5]})
    assert table_bytes(frame, "a.csv") == b"'=name,value\n'=1+1,-1\n'@sum(a),-2\n'-cmd|x,-3\n-2.5,-4\n,-5\n"
    assert pl.read_parquet(table_bytes(frame, "a.parquet")).equals(frame)


def test_limits(saved, monkeypatch, tmp_path):
    with pytest.raises(LimitError, match="10,001 columns"):
        saved(",".join(f"c{index}" for index in range(10_001)))
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(LimitError, match="unpacks"):
        saved(gzip.compress(CLEAN.encode()))
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)
