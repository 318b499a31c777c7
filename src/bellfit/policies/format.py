"""The policy file. A policy is a tree of dataclasses, stored as JSON that names each part and points to its arrays.

The names here are the format, and stay as they are when the code's names change.
"""

import pkgutil
from typing import Any, NamedTuple

import numpy as np

from bellfit.base.archive import Arrays, archive_bytes
from bellfit.base.errors import InputError
from bellfit.logs.schema import Schema


class Part(NamedTuple):
    """One of the only classes that a file can name."""

    location: str
    fields: dict[str, str]  # from the name in the file to the class's attribute


def _part(location: str, *same: str, **renamed: str) -> Part:
    return Part(f"bellfit.{location}", {name: name for name in same} | renamed)


PARTS = {
    "policy": _part(
        "policies.policy:Policy",
        "schema",
        "function",
        "support",
        "history",
        "values",
        "layout",
        "provenance",
        least_rows="min_rows",
    ),
    "provenance": _part(
        "policies.provenance:Provenance",
        *("chosen_on", "horizon", "per", "reading", "columns", "recipe", "log_digest"),
        discount="gamma",
    ),
    "episodes": _part(
        "policies.recognition:TrainingEpisodes",
        *("fingerprints", "starts", "size", "depth", "cell", "is_labelled", "likeness"),
        *("labelled", "unlabelled", "cells"),
    ),
    "sketch": _part("policies.sketches:Sketch", "sums", "step"),
    "whole episodes": _part("policies.migration:WholeEpisodes", chosen_on="train", held_out="test"),
    "leaf": _part("approx.decision_tree:Leaf", "ranking"),
    "split": _part("approx.decision_tree:Split", "column", "threshold", "levels", "empty_passes", "passed", "failed"),
    "action as column": _part("approx.boosting:ActionAsColumn", "function", "codes"),
    "history": _part("logs.history:History", "summaries"),
    "recollection": _part("logs.history:Recollection", "kind", "action", "of_amount", "suffix"),
    "layout": _part("policies.recalling:Layout", "episode", "step", "action", "reward", "first_step", "reward_format"),
    "number format": _part("tables.table:NumberFormat", "decimal_mark", "separator"),
    "support": _part("approx.support:Support", "places", "counts", "low", "high", "has_empty", "fences"),
    "regions": _part("approx.regions:Regions", "column", "threshold", "is_category", "left", "scores"),
    "scores": _part("approx.scores:Scores", "slopes", embedding="standardiser"),
    "blend": _part("approx.blend:BlendFunction", "parts", "weights"),
    "embedding": _part("approx.standardiser:Standardiser", "column", "level", "centre", "scale"),
    "state index": _part("approx.table:StateIndex", "states", embedding="standardiser"),
    "table": _part("approx.table:TableFunction", "index", "values"),
    "axes": _part("approx.forest:Axes", "column", "low", "span", "rank_starts", "ranks"),
    "tree": _part("approx.forest:Tree", "column", "threshold", "left"),
    "forest": _part("approx.forest:ForestFunction", "axes", "tree_starts", "nodes", "values"),
    "network": _part("approx.network:NetworkFunction", "weights", "biases", embedding="standardiser"),
    "tiles": _part("approx.tiles:TileFunction", "columns", "scales", "offsets", "weights"),
    "linear": _part("approx.linear:LinearFunction", "features", "theta"),
    "polynomial": _part("approx.features:PolynomialMap", "terms", embedding="standardiser"),
    "fourier": _part("approx.features:FourierMap", "low", "span", "frequencies", embedding="standardiser"),
    "ramps": _part("approx.ramps:RampMap", "column", "start", "end", "if_empty", "terms"),
    "radial": _part("approx.radial:RadialMap", "centres", "neighbours", embedding="standardiser"),
}
_NAMES = {part.location: name for name, part in PARTS.items()}


def policy_bytes(policy: Any) -> bytes:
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


def built(part: Any, arrays: Arrays) -> Any:
    """Return the object that a file describes."""
    if isinstance(part, list):
        return tuple(built(item, arrays) for item in part)
    if not isinstance(part, dict):
        return part
    if "array" in part:
        return arrays[part["array"]]
    if "schema" in part:
        return Schema.from_plain(part["schema"])
    location, attributes = PARTS[part["part"]]
    fields = {attributes[key]: built(value, arrays) for key, value in part["fields"].items()}
    return pkgutil.resolve_name(location)(**fields)
