"""What a policy does in the logged states, beside what the log did there."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.decision_tree import DecisionTree, Leaf
from bellfit.approx.regions import Regions
from bellfit.base.arrays import Floats, Ints
from bellfit.base.draws import draw
from bellfit.diagnostics.summaries import few_places, in_order, overlap, pruned, sums_by
from bellfit.logs.schema import Schema
from bellfit.report import wording
from bellfit.report.amounts import in_ranges
from bellfit.report.tree_rules import branches

_MAX_RULES = 10
_MAX_COLOURS = 6
_MAX_SWAPS = 4
_BINS, _MAX_BINS, _BANDS, _MAX_BANDS = 32, 40, 4, 6


@dataclass(frozen=True)
class Rule:
    where: str
    share: float  # of the logged decisions
    action: str  # the policy's commonest
    policy_takes: float  # how often it takes that action there
    log_takes: float
    policy_mix: list[float]  # a share for each of the summary's colours
    log_mix: list[float]


@dataclass(frozen=True)
class Band:
    """One strip of the map. Each list has an entry a bin."""

    label: str
    rows: list[int]
    policy_mix: list[list[float]]
    log_mix: list[list[float]]


@dataclass(frozen=True)
class Map:
    across: str  # the name of the column
    down: str | None
    ticks: list[tuple[float, str]]  # each with its place from 0 to 1
    bands: list[Band]


@dataclass(frozen=True)
class Swap:
    logged: str
    instead: str
    share: float  # of the logged decisions


@dataclass(frozen=True)
class PolicySummary:
    colours: list[str]  # the commonest actions
    others: int  # how many actions share one more colour
    policy_mix: list[float]
    log_mix: list[float]
    decisive: bool  # whether the policy takes one action in each state, or else draws one
    rules: list[Rule]
    faithfulness: float  # the share of the logged decisions in which the rules do as the policy does
    map: Map | None
    departures: float  # the share of the logged decisions in which the policy does otherwise
    swaps: list[Swap]
    is_tree: bool  # whether the rules are the policy itself, and no sketch of it
    in_ranges: bool  # whether the actions are ranges of amounts


def summarise_policy(
    schema: Schema, states: Floats, taken: Ints, probabilities: Floats, tree: DecisionTree | None = None
) -> PolicySummary:
    """All arrays have a row a logged decision. What `probabilities` lacks of 1 goes to unlogged actions."""
    schema = wording.as_spoken(schema, states)
    given = schema
    member: Ints = np.arange(len(schema.actions))
    if schema.amounts:
        schema, member = in_ranges(schema, taken, probabilities)
        probabilities = probabilities @ np.eye(len(schema.actions))[member]
        taken = member[taken]
    names = [*map(str, schema.actions), "an action that is not in the log"]
    probabilities = np.column_stack([probabilities, np.maximum(0, 1 - probabilities.sum(axis=1)).round(9)])
    rows, decisive = len(states), bool(probabilities.max(axis=1).min() > 1 - 1e-9)

    # The policy's own actions come first, since the pictures are about it.
    use = probabilities.sum(axis=0) + 0.1 * np.bincount(taken, minlength=len(names))
    used = np.argsort(-use, kind="stable")[: np.count_nonzero(use)]
    by_name = sorted(used[:_MAX_COLOURS], key=lambda action: wording.natural(names[action]))
    named = np.array(sorted(by_name) if given.amounts else by_name)
    colour = np.full(len(names), len(named))
    colour[named] = np.arange(len(named))
    palette = np.eye(len(named) + 1)[colour, : len(named) + (len(used) > len(named))]
    mixes = np.hstack([probabilities @ palette, palette[taken]])

    if tree is None:
        rules, faithfulness, tested = _sketch(schema, states, taken, probabilities, mixes, names, decisive)
    else:
        rules = _leaf_rules(tree, given, states, member, taken, probabilities, mixes)
        faithfulness = 1.0
        tested = _tested(tree)

    swaps = sums_by(taken, probabilities, len(names)) / rows
    departures = max(0.0, 1 - float(np.trace(swaps)))
    np.fill_diagonal(swaps, 0)
    largest = zip(*np.unravel_index(np.argsort(-swaps, axis=None)[:_MAX_SWAPS], swaps.shape), strict=True)
    policy_mix, log_mix = np.split(mixes.mean(axis=0), 2)
    return PolicySummary(
        colours=[names[action] for action in named],
        others=len(used) - len(named),
        policy_mix=policy_mix.tolist(),
        log_mix=log_mix.tolist(),
        decisive=decisive,
        rules=rules,
        faithfulness=faithfulness,
        map=_map(schema, states, mixes, list(dict.fromkeys(tested))),
        departures=departures,
        swaps=[Swap(names[old], names[new], swaps[old, new]) for old, new in largest if swaps[old, new] > 0],
        is_tree=tree is not None,
        in_ranges=len(schema.actions) < len(given.actions),
    )


def _sketch(
    schema: Schema, states: Floats, taken: Ints, probabilities: Floats, mixes: Floats, names: list[str], decisive: bool
) -> tuple[list[Rule], float, list[int]]:
    """Return a few rules that imitate the policy, how often they do as it does, and the columns that they test."""
    rows = len(states)
    places = few_places(schema, states, draw(probabilities, np.random.default_rng(0)), np.ones(rows), _MAX_RULES)
    if isinstance(places, Regions):
        places = pruned(places, states, probabilities, decisive)
    place = places.locate(states)[0]
    counts = np.bincount(place, minlength=len(places))
    means, coloured = (
        sums_by(place, amounts, len(places)) / np.maximum(counts, 1)[:, None] for amounts in (probabilities, mixes)
    )
    leading = means.argmax(axis=1)
    rules = [
        Rule(
            wording.where(schema, places, index, np.flatnonzero(np.isnan(states[place == index]).any(axis=0)).tolist()),
            counts[index] / rows,
            names[leading[index]],
            means[index, leading[index]],
            float(np.mean(taken[place == index] == leading[index])),
            *(half.tolist() for half in np.split(coloured[index], 2)),
        )
        for index in in_order(places)
        if counts[index]
    ]
    if not isinstance(places, Regions):
        rules.sort(key=lambda rule: [wording.natural(piece) for piece in rule.where.split("`")])
    matches = probabilities[np.arange(rows), leading[place]] if decisive else overlap(probabilities, place, means)
    tested = places.column[places.left > 0].tolist() if isinstance(places, Regions) else []
    return rules, float(matches.mean()), tested


def _leaf_rules(
    tree: DecisionTree, schema: Schema, states: Floats, member: Ints, taken: Ints, probabilities: Floats, mixes: Floats
) -> list[Rule]:
    """`member` has the column of `probabilities` that each of the tree's actions counts under."""
    rules = []
    for branch in branches(tree, schema, states):
        weights = branch.rows / max(int(branch.rows.sum()), 1)
        action = member[branch.action]
        policy_mix, log_mix = np.split(weights @ mixes, 2)
        rule = Rule(
            where=branch.where,
            share=float(branch.rows.mean()),
            action=str(schema.actions[branch.action]),
            policy_takes=float(weights @ probabilities[:, action]),
            log_takes=float(weights @ (taken == action)),
            policy_mix=policy_mix.tolist(),
            log_mix=log_mix.tolist(),
        )
        rules.append(rule)
    return rules


def _tested(tree: DecisionTree) -> list[int]:
    return [] if isinstance(tree, Leaf) else [tree.column, *_tested(tree.passed), *_tested(tree.failed)]


def _map(schema: Schema, states: Floats, mixes: Floats, tested: list[int]) -> Map | None:
    """Lay the rules' first number column across, and their first other column down."""
    numbers = [j for j in tested if schema.columns[j].categories is None and schema.columns[j].kind != "boolean"]
    numbers = [j for j in numbers if np.nanmin(states[:, j]) < np.nanmax(states[:, j])]
    if not numbers:
        return None
    across, down = numbers[0], next((j for j in tested if j != numbers[0]), None)
    x, ticks = _bins(schema, across, states[:, across])
    y, labels = (np.zeros_like(x), [""]) if down is None else _bands(schema, down, states[:, down])
    shape = (len(labels), int(x.max()) + 1)
    counts = np.bincount(y * shape[1] + x, minlength=shape[0] * shape[1])
    means = (sums_by(y * shape[1] + x, mixes, len(counts)) / np.maximum(counts, 1)[:, None]).reshape(*shape, -1)
    bands = [
        Band(label, rows.tolist(), *(half.tolist() for half in np.split(mean, 2, axis=1)))
        for label, rows, mean in zip(labels, counts.reshape(shape), means, strict=True)
        if rows.any()
    ]
    names = [None if j is None else schema.columns[j].name for j in (across, down)]
    return Map(str(names[0]), names[1], [(at / shape[1], text) for at, text in ticks], bands)


def _mark(schema: Schema, column: int, value: float, marks: Floats) -> str:
    """Write a value with the digits that tell it from its neighbours among the marks."""
    steps = np.diff(np.unique(marks))
    if schema.columns[column].kind == "number" and len(steps):
        value = round(float(value), -int(np.floor(np.log10(np.median(steps) / 2)))) + 0.0
    return wording.cell(schema, column, value)


def _bins(schema: Schema, column: int, cells: Floats) -> tuple[Ints, list[tuple[float, str]]]:
    """Return each cell's bin, with empty cells last, and the ticks in units of bins."""
    empty = np.isnan(cells)
    values = np.unique(cells[~empty])
    if len(values) <= _MAX_BINS:
        edges, marks, shift = values, values, 0.5
    else:
        low, high = np.quantile(cells[~empty], [0.01, 0.99])
        if high - low < np.ptp(values) / 5:  # Equal steps would squeeze nearly all rows into a few bins.
            marks = np.quantile(values, np.linspace(0, 1, _BINS + 1), method="nearest")
        elif schema.columns[column].kind == "integer":
            stride = np.ceil((np.ptp(values) + 1) / _MAX_BINS)
            marks = np.arange(values[0], values[-1] + stride + 1, stride)[: int(np.ptp(values) // stride) + 2]
        else:
            marks = np.linspace(values[0], values[-1], _BINS + 1)
        edges, shift = marks[:-1], 0.0
    bins = np.searchsorted(edges, cells, side="right") - 1
    widest = max(len(_mark(schema, column, end, marks)) for end in marks[[0, -1]])
    count = 5 if widest <= 4 else 3 if widest <= 8 else 2
    chosen = np.unique(np.linspace(0, len(marks) - 1, count).round().astype(int))
    ticks = [(at + shift, _mark(schema, column, float(marks[at]), marks)) for at in chosen]
    if empty.any():
        bins[empty] = len(edges) + 1
        ticks[-1] = (len(edges) + 2, "empty")
    return bins, ticks


def _bands(schema: Schema, column: int, cells: Floats) -> tuple[Ints, list[str]]:
    """Return each cell's band, and the bands' labels. Empty cells come last."""
    empty = np.isnan(cells)
    values, counts = np.unique(cells[~empty], return_counts=True)
    if schema.columns[column].categories is not None or len(values) <= _MAX_BANDS:
        kept = np.sort(values[np.argsort(-counts, kind="stable")[:_MAX_BANDS]])
        if schema.columns[column].categories is not None:
            kept = np.array(sorted(kept, key=lambda code: wording.natural(wording.cell(schema, column, code))))
        bands = np.column_stack([cells[:, None] == kept, np.ones(len(cells), bool)]).argmax(axis=1)
        labels = [*(wording.cell(schema, column, value) for value in kept), "others"]
    else:
        starts = np.unique(np.quantile(cells[~empty], np.arange(_BANDS) / _BANDS, method="nearest"))
        starts = np.union1d(starts, values[1:2]) if len(starts) == 1 else starts
        bands = np.searchsorted(starts, cells, side="right") - 1
        lasts = values[np.append(np.searchsorted(values, starts[1:]), 0) - 1]
        spans = zip(starts, lasts, strict=True)
        labels = [
            " to ".join(dict.fromkeys(_mark(schema, column, end, np.append(starts, values[-1])) for end in span))
            for span in spans
        ]
    return np.where(empty, len(labels), bands), [*labels, "empty"]
