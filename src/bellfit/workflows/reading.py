"""Reading a log as the policies that it is to score need it."""

from collections.abc import Sequence
from typing import Any

from bellfit.logs.large import LargeLog
from bellfit.logs.log import Log
from bellfit.logs.read import is_minari, read_log
from bellfit.policies.provenance import names_in
from bellfit.policies.rules import Always
from bellfit.policies.targets import TargetPolicy
from bellfit.tables.chunks import first_rows, open_table
from bellfit.tables.table import InputTable

_ROLES = ("episode", "step", "action", "reward", "terminated", "truncated", "propensity", "group")
_LISTS = ("state", "ignore", "adjust", "outcomes")


def read_for(source: Any, policies: Sequence[TargetPolicy], **options: Any) -> Log | LargeLog:
    """Keep the policies' own columns out of the state, and read a saved policy's codes as codes."""
    if isinstance(source, Log | LargeLog):
        return source
    if is_minari(source) or not policies:
        return read_log(source, **options)
    header = [options.get(role) or role for role in _ROLES]
    table = open_table(source, header, options.pop("sheet", None))
    options = _with_defaults(options, policies, first_rows(table))
    header = [options.get(role) or role for role in _ROLES]
    for policy in policies:
        options = policy.reading_options(first_rows(table), header, options)
    return read_log(table, **options)


def _with_defaults(options: dict[str, Any], policies: Sequence[TargetPolicy], table: InputTable) -> dict[str, Any]:
    """Fill in, from the policies' files, what the user left open. A column that the user placed stays there."""
    given = {name: value for name, value in options.items() if value}
    placed = {table.find(name) for option in _LISTS for name in names_in(table, given.get(option))}
    is_alone = len({id(policy) for policy in policies if not isinstance(policy, Always)}) == 1
    defaults: dict[str, Any] = {}
    for provenance in filter(None, (policy.provenance for policy in policies)):
        defaults = provenance.reading_defaults(table, is_alone) | defaults
    for option in defaults.keys() & _LISTS:
        defaults[option] = [name for name in names_in(table, defaults[option]) if table.find(name) not in placed]
    return options | defaults | given
