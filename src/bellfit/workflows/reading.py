"""Reading a log as the policies that it is to score need it."""

from collections.abc import Sequence
from typing import Any

from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.read import is_minari, read_log
from bellfit.policies.targets import TargetPolicy
from bellfit.tables.chunks import first_rows, open_table

_ROLES = ("episode", "step", "action", "reward", "terminated", "truncated", "propensity", "group")


def read_for(source: Any, policies: Sequence[TargetPolicy], **options: Any) -> Log | LargeLog:
    """Keep the policies' own columns out of the state, and read a saved policy's codes as codes."""
    if isinstance(source, Log | LargeLog):
        return source
    if is_minari(source) or not policies:
        return read_log(source, **options)
    header = [options.get(role) or role for role in _ROLES]
    table = open_table(source, header, options.pop("sheet", None))
    for policy in policies:
        options = policy.reading_options(first_rows(table), header, options)
    return read_log(table, **options)
