"""Polars' threads do not survive a fork, and a child that waits for them hangs."""

import os

from bellfit.base.errors import BellfitError

_owners: set[int] = set()  # the process that started the threads, once one has


def claim_polars() -> None:
    """Call this before reading or writing a table."""
    refuse_forked()
    _owners.add(os.getpid())


def refuse_forked() -> None:
    if _owners - {os.getpid()}:
        raise BellfitError(
            "This process was forked from one that had read a table, and Polars would hang in it. Start processes "
            'with multiprocessing.get_context("spawn") or "forkserver".'
        )
