"""Where jobs run and where their data stays: in this process and a temporary file, or on Dask workers."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from bellfit.base.errors import BellfitError

Outcome = TypeVar("Outcome")

Kept = Any
"""A value that stays with the workers for as long as this handle lives. A job receives the value itself."""


class _Spool:
    """A temporary file without a name. The system removes it however the process ends, so no copy of a log is left."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="bellfit-", buffering=0)  # noqa: SIM115 (closed with its last value)
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)


class _Spooled:
    def __init__(self, value: Any, spool: _Spool) -> None:
        self._spool = spool
        try:
            with spool.lock, open(spool.file.fileno(), "ab", closefd=False) as file:
                self._offset = file.seek(0, os.SEEK_END)
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise BellfitError(
                f"Cannot keep the table's parts in {tempfile.gettempdir()}: {error.strerror}. Free some space, or name "
                "another folder in TMPDIR."
            ) from error

    def load(self) -> Any:
        with self._spool.lock, open(self._spool.file.fileno(), "rb", closefd=False) as file:
            file.seek(self._offset)
            return pickle.load(file)


def _loaded(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_loaded, item))
    return item.load() if isinstance(item, _Spooled) else item


class Workers:
    """Runs one job at a time in this process, and keeps values on disk.

    As with the built-in `map`, a job takes one item from each column. An item is a plain value, a kept one, or a list
    of those. Outcomes come in the order of the items, so that their sum does not depend on where the jobs ran.
    """

    def map(self, job: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
        return (job(*map(_loaded, items)) for items in zip(*columns, strict=True))

    def keep(self, job: Callable[..., Any], *columns: Iterable[Any]) -> list[Kept]:
        spool = _Spool()
        return [_Spooled(outcome, spool) for outcome in self.map(job, *columns)]

    def keep_each(self, job: Callable[..., list[Any]], count: int, *columns: Iterable[Any]) -> list[list[Kept]]:
        """Keep apart each of the `count` values that a job returns."""
        spool = _Spool()
        return [[_Spooled(value, spool) for value in values] for values in self.map(job, *columns)]


def packed(value: Any) -> bytes:
    import cloudpickle  # Unlike pickle, it can send a policy that is a lambda.

    return bytes(cloudpickle.dumps(value))


@contextmanager
def connected(cluster: Any) -> Iterator[Workers]:
    """Take None, a Dask client, a scheduler's address, or "local". Close only what this opens."""
    if cluster is None or isinstance(cluster, Workers):
        yield cluster or Workers()
        return
    from bellfit.base.dask_client import client_of
    from bellfit.base.dask_workers import DaskWorkers

    with client_of(cluster) as client:
        yield DaskWorkers(client)
