"""Reading a policy file, and the files that `learn` writes of a policy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from bellfit.base.archive import read_archive
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.base.outputs import holds
from bellfit.policies.format import built, policy_bytes
from bellfit.policies.migration import from_format_1
from bellfit.policies.policy import Policy

_POLICY_FILE = "policy.bellfit"
_SQL_FILE = "policy.sql"


def policy_files(policy: Policy) -> dict[str, bytes]:
    """Return what `learn` writes of a policy, by file name."""
    files = {_POLICY_FILE: policy_bytes(policy)}
    return files | {_SQL_FILE: _sql_bytes(policy)} if policy.is_tree else files


@contextmanager
def replacing_policy(folder: PathLike) -> Iterator[None]:
    """Remove the SQL of the folder's policy, if a policy that is no tree replaces it. Any other SQL is the user's."""
    policy_path = Path(folder, _POLICY_FILE)
    sql_path = Path(folder, _SQL_FILE)
    is_ours = False
    with suppress(InputError):
        is_ours = sql_path.is_file() and holds(sql_path, _sql_bytes(load_policy(policy_path)))
    yield
    if is_ours and not load_policy(policy_path).is_tree:
        sql_path.unlink(missing_ok=True)


def _sql_bytes(policy: Policy) -> bytes:
    return f"{policy.to_sql()}\n".encode()


def load_policy(path: PathLike) -> Policy:
    """Read a policy file. This runs no code from the file."""
    description, arrays = read_archive(path, "policy", [from_format_1])
    try:
        policy: Policy = built(description, arrays)
        probe = np.zeros((1, len(policy.schema.columns)))
        if policy.function(probe).shape != (1, len(policy.actions)):
            raise ValueError("the values do not match the actions")
        if [column.name for column in policy.schema.columns] != policy.state_columns + policy.history_columns:
            raise ValueError("the summaries do not match the columns")
        if policy.values is not None and policy.action_values(probe).shape != (1, len(policy.actions)):
            raise ValueError("the estimated values do not match the actions")
        policy.covers(probe, policy.choose(probe))
    except Exception as error:  # The checksum held, so some other program wrote this, and it may hold anything.
        raise InputError(f"{path} is damaged: its parts do not fit together. Make the policy anew.") from error
    return policy
