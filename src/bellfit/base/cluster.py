"""Where jobs run and where their data stays: in this process and a temporary folder, or on Dask workers."""

import logging
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from bellfit.base.errors import BellfitError, InputError
from bellfit.base.extras import require

Outcome = TypeVar("Outcome")

Kept = Any
"""A value that stays with the workers for as long as this handle lives. A job receives the value itself."""

_PATIENCE = 10  # seconds to wait for a scheduler
_PATIENCE_FOR_WORKERS = 120


class _File:
    def __init__(self, value: Any, folder: tempfile.TemporaryDirectory[str]) -> None:
        self._folder = folder  # which is removed once its last file is let go
        try:
            with tempfile.NamedTemporaryFile(dir=folder.name, delete=False) as file:
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise BellfitError(
                f"Cannot keep the log's parts in {folder.name}: {error.strerror}. Free some space, or name another "
                "folder in TMPDIR."
            ) from error
        self._path = Path(file.name)
        weakref.finalize(self, self._path.unlink, missing_ok=True)

    def load(self) -> Any:
        with self._path.open("rb") as file:
            return pickle.load(file)


def _loaded(item: Any) -> Any:
    return list(map(_loaded, item)) if isinstance(item, list) else item.load() if isinstance(item, _File) else item


class Workers:
    """Runs one job at a time in this process, and keeps values on disk.

    As with the built-in `map`, a job takes one item from each column. An item is a plain value, a kept one, or a list
    of those. Outcomes come in the order of the items, so that their sum does not depend on where the jobs ran.
    """

    def map(self, job: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
        return (job(*map(_loaded, items)) for items in zip(*columns, strict=True))

    def keep(self, job: Callable[..., Any], *columns: Iterable[Any]) -> list[Kept]:
        return [_File(outcome, self._folder) for outcome in self.map(job, *columns)]

    def keep_each(self, job: Callable[..., list[Any]], count: int, *columns: Iterable[Any]) -> list[list[Kept]]:
        """Keep apart each of the `count` values that a job returns."""
        return [[_File(value, self._folder) for value in values] for values in self.map(job, *columns)]

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="bellfit-")


def _unpacked(item: bytes | list[Any]) -> Any:
    return list(map(_unpacked, item)) if isinstance(item, list) else pickle.loads(item)


def packed(value: Any) -> bytes:
    import cloudpickle  # Unlike pickle, it can send a policy that is a lambda.

    return bytes(cloudpickle.dumps(value))


def _run(several: bool, job: bytes, *items: Any) -> bytes | list[bytes]:
    from bellfit.base.kernels import repeatable

    with repeatable():
        outcome = pickle.loads(job)(*map(_unpacked, items))
    return list(map(packed, outcome)) if several else packed(outcome)


class DaskWorkers(Workers):
    """Runs jobs on a cluster.

    Values travel and rest as bytes, whose size Dask knows when it decides what to spill. Nothing is scattered, so the
    scheduler knows how each value was made, and makes it again if its worker dies.
    """

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, job: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
        from distributed import KilledWorker

        pending = self.keep(job, *columns)[::-1]
        try:
            while pending:
                yield pickle.loads(pending.pop().result())
        except KilledWorker as error:
            raise BellfitError("Workers keep dying on one job, most likely for lack of memory. Give more.") from error

    def keep(self, job: Callable[..., Any], *columns: Iterable[Any]) -> list[Kept]:
        return self._submit(False, job, columns)

    def keep_each(self, job: Callable[..., list[Any]], count: int, *columns: Iterable[Any]) -> list[list[Kept]]:
        return [
            self._client.map(list.__getitem__, [values] * count, range(count), pure=False)
            for values in self._submit(True, job, columns)
        ]

    def _submit(self, several: bool, job: Callable[..., Any], columns: tuple[Iterable[Any], ...]) -> list[Kept]:
        import dask
        from distributed import Future

        def sent(item: Any) -> Any:
            return (
                list(map(sent, item)) if isinstance(item, list) else item if isinstance(item, Future) else packed(item)
            )

        # Dask's warning advises scattering, which would not survive the death of a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            shared = self._client.submit(bytes, packed(job), pure=False)  # so that it travels once to each worker
            return [
                self._client.submit(_run, several, shared, *map(sent, items), pure=False)
                for items in zip(*columns, strict=True)
            ]


@contextmanager
def connected(cluster: Any) -> Iterator[Workers]:
    """Take None, a Dask client, a scheduler's address, or "local". Close only what this opens."""
    if cluster is None or isinstance(cluster, Workers):
        yield cluster or Workers()
        return
    distributed = require("cluster", "distributed")
    if not isinstance(cluster, str | distributed.Client) or cluster == "":
        raise InputError(f'cluster is {cluster!r}. Give a Dask client, the address of a scheduler, or "local".')
    with ExitStack() as opened:
        if cluster == "local":
            cluster = opened.enter_context(
                distributed.Client(opened.enter_context(local_cluster()), set_as_default=False)
            )
        try:
            if isinstance(cluster, str):
                cluster = opened.enter_context(distributed.Client(cluster, timeout=_PATIENCE, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {cluster!r}. Start one and give its address, such as "
                'tcp://127.0.0.1:8786, or give "local".'
            ) from error
        try:
            cluster.wait_for_workers(1, timeout=_PATIENCE_FOR_WORKERS)
        except TimeoutError as error:
            raise InputError("The Dask scheduler has no workers. Start some with `dask worker`.") from error
        yield DaskWorkers(cluster)


def local_cluster(workers: int | None = None) -> Any:
    """Start one worker process a core. With Dask's defaults the dashboard would listen on every interface."""
    return require("cluster", "distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    )
