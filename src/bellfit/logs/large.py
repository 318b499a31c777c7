"""A log that is too large to read before it is needed."""

from dataclasses import dataclass
from functools import cached_property

from bellfit.base.cluster import Workers
from bellfit.base.progress import Progress, silent
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.parts import read_parts
from bellfit.logs.summary import Summary
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.chunks import Chunks


@dataclass(frozen=True, eq=False, repr=False)
class LargeLog:
    """`learn` and `evaluate` visit it part by part, and the plain algorithms read it whole."""

    chunks: Chunks
    settings: Settings

    def dataset(self, workers: Workers, progress: Progress = silent) -> Dataset:
        """On this machine the parts are read once, and kept for as long as the log."""
        if type(workers) is not Workers:
            return read_parts(self.chunks, self.settings, workers, progress)
        if "_local" not in vars(self):
            vars(self)["_local"] = read_parts(self.chunks, self.settings, workers, progress)
        return vars(self)["_local"]

    @cached_property
    def whole(self) -> Log:
        return log_of(self.chunks.table(), self.settings)[0]

    @property
    def summary(self) -> Summary:
        return self.dataset(Workers()).summary

    @property
    def actions(self) -> tuple[object, ...]:
        return self.summary.actions

    @property
    def state_columns(self) -> list[str]:
        return self.summary.state_columns

    @property
    def notes(self) -> tuple[str, ...]:
        return self.summary.notes

    @property
    def episodes(self) -> int:
        return self.summary.episodes

    @property
    def transitions(self) -> int:
        return self.summary.transitions

    def __repr__(self) -> str:
        return f"LargeLog({self.chunks.name!r}, about {self.chunks.rows:,} rows)"
