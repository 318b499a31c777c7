"""The names in a policy file. They are the format, and stay as they are when the code's names change."""

from typing import NamedTuple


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
        least_rows="min_rows",
        chosen_on="train_episodes",
        held_out="test_episodes",
    ),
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
    "radial": _part("approx.radial:RadialMap", "centres", "neighbours", embedding="standardiser"),
}
