"""Running jobs on a Dask cluster, and noticing when it can no longer run them."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from bellfit.base.cluster import Kept, Outcome, Workers, packed
from bellfit.base.errors import BellfitError

POLL_SECONDS = 1.0
SCHEDULER_SECONDS = 30.0  # for an answer
WORKER_SECONDS = 45.0  # for a first worker, or for one to come back

_LOST = "The connection to the Dask scheduler is lost. Start it again, and run this again."


def _unpacked(item: bytes | list[Any]) -> Any:
    return list(map(_unpacked, item)) if isinstance(item, list) else pickle.loads(item)


def _run(several: bool, job: bytes, *items: Any) -> bytes | list[bytes]:
    from bellfit.base.kernels import repeatable

    with repeatable():
        outcome = pickle.loads(job)(*map(_unpacked, items))
    return list(map(packed, outcome)) if several else packed(outcome)


def _build_probe() -> Callable[[], str]:
    """Return a function that names the installed bellfit. A nested one travels by value, so any machine can run it."""

    def probe() -> str:
        import hashlib
        from pathlib import Path

        try:
            import bellfit
        except ImportError:
            return "no bellfit"
        digest = hashlib.sha256()  # Two clones may differ under one version number.
        for path in sorted(Path(bellfit.__file__).parent.rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_text("utf-8").encode())
        return f"bellfit {getattr(bellfit, '__version__', '0.1.0')} (build {digest.hexdigest()[:8]})"

    return probe


class DaskWorkers(Workers):
    """Runs jobs on a cluster.

    Values travel and rest as bytes, whose size Dask knows when it decides what to spill. Nothing is scattered, so the
    scheduler knows how each value was made, and makes it again if its worker dies.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._build = _build_probe()()
        self._checked: set[str] = set()
        self._check_cluster()
        self._check_build("The Dask scheduler", self._ask(client.run_on_scheduler, _build_probe()))

    def map(self, job: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
        pending = self.keep(job, *columns)[::-1]
        while pending:
            yield pickle.loads(self._result(pending.pop()))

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
            if isinstance(item, list):
                return list(map(sent, item))
            return item if isinstance(item, Future) else packed(item)

        self._check_cluster()
        # Dask's warning advises scattering, which would not survive the death of a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            shared = self._client.submit(bytes, packed(job), pure=False)  # so that it travels once to each worker
            return [
                self._client.submit(_run, several, shared, *map(sent, items), pure=False)
                for items in zip(*columns, strict=True)
            ]

    def _result(self, future: Any) -> bytes:
        """Wait for a job, however long it takes, for as long as the cluster can still finish it."""
        from distributed import KilledWorker

        timeout = POLL_SECONDS
        while True:
            try:
                return bytes(future.result(timeout))
            except TimeoutError:
                if future.status == "error":  # The job itself raised this.
                    raise
                self._check_cluster()
                timeout *= 2 if future.done() else 1  # A large outcome needs time to arrive.
            except KilledWorker as error:
                raise BellfitError("Workers keep dying on one job, likely for lack of memory. Give more.") from error
            except CancelledError as error:
                raise BellfitError(_LOST) from error
            except Exception:
                self._check_cluster()  # A lost scheduler, or a newcomer of another version, may be the cause.
                raise

    def _check_cluster(self) -> None:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (workers := self._ask(self._client.nthreads)):
            if time.monotonic() > deadline:
                state = "has no workers left" if self._checked else "has no workers"
                raise BellfitError(f"The Dask scheduler {state}. Start some with `dask worker`, and run this again.")
            time.sleep(POLL_SECONDS / 10)
        if newcomers := sorted(workers.keys() - self._checked):
            builds = self._ask(self._client.run, _build_probe(), workers=newcomers, on_error="ignore")
            for address, build in builds.items():
                self._check_build(f"The Dask worker at {address}", build)
                self._checked.add(address)

    def _check_build(self, who: str, build: str) -> None:
        if build != self._build:
            raise BellfitError(f"{who} has {build}, and this is {self._build}. Install the same version everywhere.")

    def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a method of the client, with a time limit."""
        if self._client.status != "running":
            raise BellfitError(_LOST)

        async def call() -> Any:  # On the client's own event loop, its methods are coroutines.
            return await method(*arguments, **options)

        try:
            return self._client.sync(call, callback_timeout=SCHEDULER_SECONDS)
        except (OSError, CancelledError) as error:
            raise BellfitError(_LOST) from error
