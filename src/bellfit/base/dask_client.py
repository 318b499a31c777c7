"""Reaching a Dask cluster, or starting one on this machine."""

import logging
import multiprocessing
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from bellfit.base.errors import BellfitError, InputError
from bellfit.base.extras import require
from bellfit.base.scratch import scratch

CONNECT_SECONDS = 10


@contextmanager
def client_of(cluster: Any) -> Iterator[Any]:
    """Take a Dask client, a scheduler's address, or "local". Close only what this opens."""
    distributed = require("cluster", "distributed")
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    if not isinstance(cluster, str) or not cluster:
        raise InputError(f'cluster is {cluster!r}. Give a Dask client, the address of a scheduler, or "local".')
    with ExitStack() as opened:
        logger = logging.getLogger("distributed.client")  # It prints a traceback for each error that we put in words.
        opened.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)
        scheduler = opened.enter_context(local_cluster()) if cluster == "local" else cluster
        try:
            client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {cluster!r}. Start one and give its address, such as "
                'tcp://127.0.0.1:8786, or give "local".'
            ) from error
        try:
            yield client
        finally:
            with suppress(OSError):  # A lost scheduler cannot answer.
                client.close(timeout=CONNECT_SECONDS)


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Any]:
    """Start one worker process a core. With Dask's defaults the dashboard would listen on every interface."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise SystemExit(1)  # This is a new worker that runs the user's script again. Its parent gives the message.
    distributed = require("cluster", "distributed")
    settings = require("cluster", "dask").config.set
    with scratch(Path(tempfile.mkdtemp(prefix="bellfit-"))) as spill, settings({"temporary-directory": str(spill)}):
        try:
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise BellfitError(
                f"The local workers did not start ({error}). Each imports your script again, so put its work under "
                '`if __name__ == "__main__":`.'
            ) from None
        with cluster:
            yield cluster
