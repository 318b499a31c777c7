"""What the reader of each format returns."""

from dataclasses import dataclass

import polars as pl

from bellfit.base.arrays import Ints


@dataclass(frozen=True, eq=False)
class Contents:
    frame: pl.DataFrame
    lines: Ints | None = None  # each row's line in the file, or row in the sheet, from 1
    separator: str | None = None  # of delimited text, in which cells have no types
    sheet: str | None = None
    is_padded: bool = True  # False where it is certain that no cell needs stripping

    @property
    def unit(self) -> str:
        return "row" if self.sheet or self.lines is None else "line"
