"""The policy file. A policy is a tree of dataclasses, stored as JSON that names each part and points to its arrays."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from bellfit.base.archive import archive_bytes, read_archive
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.base.outputs import holds
from bellfit.logs.schema import Schema
from bellfit.policies.format import PARTS
from bellfit.policies.policy import Policy

_NAMES = {part.location: name for name, part in PARTS.items()}
_POLICY_FILE = "policy.bellfit"
_SQL_FILE = "policy.sql"


def policy_bytes(policy: Policy) -> bytes:
    arrays: dict[str, Any] = {}

    def described(part: Any, path: str) -> Any:
        if part is None or isinstance(part, int | float | str):
            return part
        if isinstance(part, np.ndarray):
            arrays[path] = part
            return {"array": path}
        if isinstance(part, Schema):
            return {"schema": part.to_plain()}
        if isinstance(part, tuple):
            return [described(item, f"{path}.{place}") for place, item in enumerate(part)]
        name = _NAMES.get(f"{type(part).__module__}:{type(part).__name__}")
        if name is None:
            raise InputError(
                "This policy runs your own code (a feature function or a scikit-learn regressor), and a policy file "
                "holds none. To save a policy, fit it with Table, Forest, Network, or Linear on built-in features."
            )
        fields = {key: getattr(part, attribute) for key, attribute in PARTS[name].fields.items()}
        return {"part": name, "fields": {key: described(value, f"{path}.{key}") for key, value in fields.items()}}

    return archive_bytes("policy", described(policy, "policy"), arrays)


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
    description, arrays = read_archive(path, "policy")

    def built(part: Any) -> Any:
        if isinstance(part, list):
            return tuple(map(built, part))
        if not isinstance(part, dict):
            return part
        if "array" in part:
            return arrays[part["array"]]
        if "schema" in part:
            return Schema.from_plain(part["schema"])
        location, attributes = PARTS[part["part"]]
        return pkgutil.resolve_name(location)(
            **{attributes[key]: built(value) for key, value in part["fields"].items()}
        )

    try:
        policy: Policy = built(description)
        probe = np.zeros((1, len(policy.schema.columns)))
        if policy.function(probe).shape != (1, len(policy.actions)):
            raise ValueError("the values do not match the actions")
        policy.covers(probe, policy.choose(probe))
    except Exception as error:  # The checksum held, so some other program wrote this, and it may hold anything.
        raise InputError(f"{path} is damaged: its parts do not fit together. Make the policy anew.") from error
    return policy
