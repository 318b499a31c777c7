"""Polars' threads do not survive a fork, and a child that waits for them hangs."""

import os
from functools import cache

from bellfit.base.errors import BellfitError


@cache
def _first_reader() -> int:
    return os.getpid()


def refuse_forked() -> None:
    """Call this before handing work to Polars."""
    if _first_reader() != os.getpid():
        raise BellfitError(
            "This process was forked from one that had read a table, and Polars would hang in it. Start processes "
            'with multiprocessing.get_context("spawn") or "forkserver".'
        )
