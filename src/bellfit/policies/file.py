"""The policy file. A policy is a tree of dataclasses, stored as JSON that names each part and points to its arrays."""

import pkgutil
from typing import Any

import numpy as np

from bellfit.base.archive import archive_bytes, read_archive
from bellfit.base.errors import InputError
from bellfit.base.files import PathLike
from bellfit.logs.schema import Schema
from bellfit.policies.format import PARTS
from bellfit.policies.policy import Policy

_NAMES = {part.location: name for name, part in PARTS.items()}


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
