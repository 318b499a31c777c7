"""A log that is too large to read before it is needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bellfit.base.arrays import Bools
from bellfit.base.cluster import Workers
from bellfit.base.progress import Progress, silent
from bellfit.logs.fingerprints import row_fingerprints
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts, read_parts
from bellfit.logs.roles import Roles
from bellfit.logs.transitions import Settings, log_of
from bellfit.tables.chunks import Chunks

_FACTS = ("schema", "horizon", "has_starts", "labelled", "notes")


@dataclass(frozen=True, eq=False)
class _Survey:
    """What a reading in parts found. It outlives the workers."""

    pilot: Log
    roles: Roles
    episodes: int
    transitions: int

    @classmethod
    def of(cls, parts: Parts, *notes: str) -> "_Survey":
        pilot = replace(parts.pilot, notes=(*parts.extremes.notes, *notes))
        return cls(pilot, parts.roles, parts.episodes, parts.transitions)


class LargeLog(Log):
    """`learn` and `evaluate` visit it part by part. Asking for one of its arrays reads all of it into memory."""

    def __new__(cls, *source: Any, **fields: Any) -> Any:
        """`dataclasses.replace` passes all the fields, and gets a plain log."""
        return Log(**fields) if fields else super().__new__(cls)

    def __init__(self, chunks: Chunks, settings: Settings, survey: _Survey | None = None) -> None:
        self._chunks, self._settings, self._survey = chunks, settings, survey
        self._here: Parts | None = None

    def parts(self, workers: Workers, progress: Progress = silent) -> Parts:
        """On this machine the parts are read once, and kept for as long as the log."""
        if type(workers) is not Workers:
            return read_parts(self._chunks, self._settings, workers, progress)
        self._here = self._here or read_parts(self._chunks, self._settings, workers, progress)
        return self._here

    def described(self, parts: Parts, *notes: str) -> "LargeLog":
        """Return the log as a result keeps it: with its counts and notes, and no hold on the workers."""
        return LargeLog(self._chunks, self._settings, _Survey.of(parts, *notes))

    @cached_property
    def whole(self) -> Log:
        if self._survey is None:
            return log_of(self._chunks.table(), self._settings)[0]
        log = log_of(self._chunks.table(), self._settings, (self.schema, self._survey.roles))[0]
        return log if log.labelled else replace(log, fingerprints=row_fingerprints(log.fingerprints))

    def _counted(self) -> _Survey | Log:
        if self._survey is None and "whole" not in vars(self):
            self._survey = _Survey.of(self.parts(Workers()))
        return self._survey or self.whole

    @property
    def episodes(self) -> int:
        return self._counted().episodes

    @property
    def transitions(self) -> int:
        return self._counted().transitions

    def select(self, keep: Bools) -> Log:
        return self.whole.select(keep)

    def __getattr__(self, name: str) -> Any:
        if name not in Log.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(in_hand(self) if name in _FACTS else self.whole, name)

    def __repr__(self) -> str:
        return f"LargeLog({self._chunks.name!r}, about {self._chunks.rows:,} rows)"


def in_hand(log: Log) -> Log:
    """Return the log, or of a large one a random sample of the episodes."""
    known = log._counted() if isinstance(log, LargeLog) else log
    return known.pilot if isinstance(known, _Survey) else known
