"""Exports, packed files, encodings and workbooks."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tracemalloc
import zipfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from bellfit.base.errors import InputError, LimitError
from bellfit.tables import packing
from bellfit.tables.table import read_table

CLEAN = "site,cost\nNew York,1.5\nZürich,\nBern,-2.0\n"
FRAME = pl.read_csv(CLEAN.encode())


@pytest.fixture
def saved(tmp_path):
    def save(content, header=("site", "cost")):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", header=header)

    return save


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**columns):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for index, (name, cells) in enumerate(columns.items()):
            for row, cell in enumerate([name, *cells]):
                if isinstance(cell, tuple):
                    sheet.write_formula(row, index, cell[0], value=cell[1])
                else:
                    sheet.write(row, index, cell)
    return buffer.getvalue()


def check_is_clean(table):
    assert table.labels("site").to_list() == FRAME["site"].to_list()
    assert pl.Series(table.numbers("cost", allow_empty=True)).fill_nan(None).to_list() == [1.5, None, -2]


EXPORTS = {
    "feather": FRAME.write_ipc(None, compression="lz4").getvalue(),
    "arrow stream": FRAME.write_ipc_stream(None).getvalue(),
    "zip": zipped({"export/": "", "export/a.csv": CLEAN, "__MACOSX/export/._a.csv": "x", "README.txt": "Costs"}),
    "zipped workbook": zipped({"a.xlsx": workbook(**FRAME.to_dict(as_series=False))}),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "spaces": FRAME.write_csv(separator=" "),
    "spaces and an index": pd.DataFrame(FRAME.to_dict(as_series=False))[["cost", "site"]].to_csv(sep=" "),
    "R": '"site" "cost"\n"1" "New York" 1.5\n"2" "Zürich" NA\n"3" "Bern" -2\n',
    "aligned": 'The cost by region\n\n      site  cost \n"New York"   1.5 \n    Zürich     . \n      Bern    -2 \n',
    "SAS": CLEAN.replace(",\n", ",.\n"),
    "Stata": CLEAN.replace(",\n", ",.a\n"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_reads_as_the_clean_table_from_a_file_and_from_standard_input(saved, form, monkeypatch):
    content = EXPORTS[form].encode() if isinstance(EXPORTS[form], str) else EXPORTS[form]
    check_is_clean(saved(content))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    table = read_table("-", header=["site", "cost"])
    check_is_clean(table)
    assert table.place(0).startswith("standard input, ")


def test_a_space_in_the_name_of_a_lone_column_is_no_separator(saved):
    assert saved("site name\nNew York\n", ["site name"]).frame.to_dict(as_series=False) == {"site name": ["New York"]}


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_is_named_with_the_way_to_convert_it(saved, version):
    pd.DataFrame({"cost": [1.5]}).to_stata(buffer := io.BytesIO(), version=version)
    with pytest.raises(InputError, match=r"Stata file.*export delimited"):
        saved(buffer.getvalue())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS", "SPSS file.*read_spss"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3\x14", "SAS file.*PROC EXPORT"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "SAS file"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), r"2 tables.*a\.csv.*b\.csv"),
        (CLEAN.encode() + b"caf\xe9,1\n", "line 5 holds a byte that is not UTF-8"),
        ("site,cost\nМосква,1\n".encode() + b"\xa0,2\n", "line 3 holds a byte"),
        *(
            (f"site,cost\n{site},1\n".encode(encoding), "line 2.*save the file as UTF-8")
            for site, encoding in [
                ("Москва", "cp1251"),
                ("Αθήνα", "cp1253"),
                ("北京", "gbk"),
                ("とうきょう", "shift_jis"),
                ("서울", "euc_kr"),
                ("Wrocław", "cp1250"),
            ]
        ),
        ('site,cost\n"12 inch,1\nb,2\n5" belt,3\n', "line 2: a quotation mark"),
        ('cost,site\n1,"a\n2,b\n', "line 2: a quotation mark"),
    ],
)
def test_what_cannot_be_read_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        saved(content)


@pytest.mark.parametrize("site", ["„Größe“", "«\xa0café\xa0»", "äöüß", "€€€", "Ação", "5\xa0m³", "Þórður"])
def test_western_text_is_not_taken_for_another_encoding(saved, site):
    assert saved(f"site,cost\n{site},1\n".encode("cp1252")).frame["site"].item() == site


@pytest.mark.parametrize("note", ["12 High St, Leeds, UK\nring first", "a, b\nc", "a\n\nb,c,d\n", 'say "x,y"\n1,2,3'])
def test_a_quoted_cell_may_hold_separators_and_new_lines(saved, note):
    frame = pl.DataFrame({"site": [note, "ok"], "cost": ["1", "2"]})
    for written in (frame, frame.select("cost", "site")):
        assert saved(written.write_csv()).frame["site"].to_list() == [note.strip(), "ok"]


@pytest.mark.parametrize("pack", [gzip.compress, lambda raw: zipped({"a.csv": raw})])
def test_a_file_past_the_limit_is_refused_before_it_fills_the_memory(saved, monkeypatch, pack):
    monkeypatch.setattr(packing, "TRUSTED_BYTES", 10)
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 2**23)
    check_is_clean(saved(pack(CLEAN.encode())))
    bomb = pack(bytes(2**23 + 1))
    tracemalloc.start()
    with pytest.raises(LimitError, match="unpacks to over"):
        saved(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_a_workbook_keeps_whole_numbers_whole_and_words_among_numbers(saved):
    table = saved(workbook(site=[1001, 1002, 1003], cost=[1.5e-11, "None", 2]))
    assert table.frame.to_dict(as_series=False) == {"site": [1001, 1002, 1003], "cost": ["1.5e-11", "None", "2"]}
    assert table.frame["site"].dtype == pl.Int64


@pytest.mark.parametrize("value", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_a_formula_without_a_stored_value_is_an_error_where_it_is_used(saved, value):
    with zipfile.ZipFile(io.BytesIO(workbook(site=[("=0", 0), ("=1", 1)], cost=[1, "=A3*2"]))) as book:
        parts = {name: re.sub(rb"(?<=\*2</f>)<v>0</v>", value, book.read(name)) for name in book.namelist()}
    table = saved(zipped(parts))
    assert table.numbers("site").tolist() == [0, 1]
    with pytest.raises(InputError, match='row 3: column "cost" holds a formula without a stored value'):
        table.numbers("cost", allow_empty=True)
