"""A folder is read whole, or what is left out is named."""

import polars as pl
import pytest

import bellfit
from bellfit.base.errors import InputError
from bellfit.tables import chunks
from bellfit.tables.chunks import read_whole

ROWS = pl.DataFrame({"x": [1, 2], "action": ["a", "b"], "reward": [0.5, 1.5]})


def test_every_file_counts_whatever_its_name(tmp_path, monkeypatch):
    folder = tmp_path / "log"
    (tmp_path / "elsewhere").mkdir()
    folder.mkdir()
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    ROWS.write_json(folder / "a.json")
    ROWS.write_csv(folder / "b.txt", separator="\t")
    ROWS.write_parquet(folder / "000000_0")
    ROWS.write_csv(folder / "_2024.csv")
    ROWS.write_ipc(folder / "linked" / "c.feather")
    for name in ("_SUCCESS", ".a.json.crc", "~$a.xlsx", "README.md"):
        (folder / name).write_text("Not a table")
    assert bellfit.read_log(folder, horizon=1).transitions == 10
    assert bellfit.read_log(folder / "li*", horizon=1).transitions == 2
    for part_rows in (1000, 1):
        monkeypatch.setattr(chunks, "PART_ROWS", part_rows)
        assert "Left out, as no table: README.md." in bellfit.read_log(folder, horizon=1).notes

    (folder / "notes.txt").write_text("Exported on Monday")
    with pytest.raises(InputError, match=r"notes\.txt"):
        read_whole(folder)


@pytest.mark.parametrize(
    ("record", "kind"), [("_delta_log/00000.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_of_removed_files_is_refused(tmp_path, record, kind):
    for path in (tmp_path / record, tmp_path / "data" / "a.parquet"):
        path.parent.mkdir()
        ROWS.write_parquet(path)
    for source in (tmp_path, tmp_path / "data", tmp_path / "**" / "*.parquet"):
        with pytest.raises(InputError, match=f"{kind} table"):
            bellfit.read_log(source, horizon=1)


def test_a_label_is_one_whatever_its_type_in_each_file(tmp_path):
    pl.DataFrame({"id": [1001.0], "big": [2**60 + 1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"id": ["1001", "A7"], "big": [1.0, 2.0]}).write_parquet(tmp_path / "b.parquet")
    assert read_whole(tmp_path).frame.rows() == [("1001", 2**60 + 1), ("1001", 1), ("A7", 2)]


@pytest.mark.parametrize("url", ["s3://bucket/log.parquet", "gs://bucket/log/*", "abfss://bucket/log"])
def test_a_url_is_refused(url):
    for read in (bellfit.read_log, bellfit.read_model, bellfit.load_policy):
        with pytest.raises(InputError, match=r"://bucket/log.* is a URL"):
            read(url)
