"""Gradient-boosted trees from LightGBM (Ke et al., 2017). The action is one more column, so all actions share them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellfit.approx.forest import Axes, ForestFunction, Tree
from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats, sums
from bellfit.base.statistics import spaced
from bellfit.logs.schema import StateColumn

_LEAVES = 16
_LEARNING_RATE = 0.1
_MAX_ROUNDS = 400
_PATIENCE = 10  # rounds without a better held-out error
_HELD_OUT = 5  # One cell in so many tells when to stop.
_MAX_BINS = 63


@dataclass(frozen=True, eq=False)
class ActionAsColumn:
    """Asks a function with one output about each action in turn."""

    function: QFunction
    codes: Floats  # what its last column holds for each action

    def __call__(self, states: Floats) -> Floats:
        extended = np.column_stack([states, np.zeros(len(states))])
        q = np.empty((len(states), len(self.codes)))
        for action, code in enumerate(self.codes):
            extended[:, -1] = code
            q[:, action] = self.function(extended)[:, 0]
        return q


@dataclass(frozen=True)
class Boosted:
    """With no count of `rounds`, held-out cells decide it."""

    rounds: int | None = None

    def bind(self, sample: Sample, rng: np.random.Generator) -> "BoostedFitter":
        return BoostedFitter(self, sample)


class BoostedFitter:
    linear = False

    def __init__(self, settings: Boosted, sample: Sample) -> None:
        self._settings = settings
        self._sample = sample

    def fit(self, targets: Floats) -> Floats:
        sample = self._sample
        cells = sample.subset(np.arange(len(targets)))
        columns = (*sample.schema.columns, StateColumn("action"))
        means = sums(sample.action, sample.count * targets, sample.actions) / (
            sums(sample.action, sample.count, sample.actions) + 1
        )
        codes = 1.0 * (np.arange(sample.actions) if sample.schema.amounts else np.argsort(np.argsort(means)))
        states = np.column_stack([cells.states, codes[sample.action]])
        joint = replace(cells, schema=replace(sample.schema, columns=columns), states=states)
        axes = Axes.of(joint, targets, np.arange(len(columns)))

        # The library works in single precision.
        centre = float(np.average(targets, weights=sample.count))
        scale = targets.std() or 1.0
        trees = _grown(axes(states) * 1.0, (targets - centre) / scale, sample.count, self._settings.rounds)
        self._function = ActionAsColumn(_as_forest(axes, trees, centre, scale), codes)
        return self._function(sample.states)

    def function(self) -> ActionAsColumn:
        return self._function


def rounds_of(function: QFunction) -> int:
    assert isinstance(function, ActionAsColumn) and isinstance(function.function, ForestFunction)
    return len(function.function.tree_starts) - 1


def _grown(x: Floats, targets: Floats, count: Floats, rounds: int | None) -> list[dict[str, Any]]:
    """Return each tree's root, as the library describes it."""
    import lightgbm

    parameters = {"objective": "l2", "learning_rate": _LEARNING_RATE, "num_leaves": _LEAVES, "max_bin": _MAX_BINS}
    parameters |= {"min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 20, "min_data_in_bin": 1, "use_missing": False}
    parameters |= {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1}
    data = lightgbm.Dataset(x, targets, weight=count, params=parameters)
    if rounds is None:
        cells = np.arange(len(targets))
        held = spaced(cells, len(cells) // _HELD_OUT + 1)
        stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
        train, validation = (data.subset(some.tolist()) for some in (np.delete(cells, held), held))
        rounds = lightgbm.train(parameters, train, _MAX_ROUNDS, [validation], callbacks=[stopping]).best_iteration
    return [tree["tree_structure"] for tree in lightgbm.train(parameters, data, rounds).dump_model()["tree_info"]]


def _as_forest(axes: Axes, roots: list[dict[str, Any]], centre: float, scale: float) -> ForestFunction:
    rows = []
    starts = [0]
    for root in roots:
        nodes = [root]
        for node in nodes:  # The list grows as it is read, so children follow their parents.
            if "leaf_value" in node:
                rows.append((0, 0, 0, node["leaf_value"]))
            else:
                rows.append((node["split_feature"], np.floor(node["threshold"]), len(nodes), 0.0))
                nodes += [node["left_child"], node["right_child"]]
        starts.append(len(rows))
    *links, values = np.array(rows).T
    # A forest takes the mean of its trees, and boosting their sum.
    values = centre + scale * len(roots) * values[:, None]
    return ForestFunction(axes, np.array(starts), Tree(*(link.astype(np.int32) for link in links)), values)
