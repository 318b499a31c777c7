"""A model from a list of its transitions: a table with the user's labels, or Gymnasium's toy-text tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.checks import SUM_TOLERANCE
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.stage import Outcomes

if TYPE_CHECKING:
    import polars as pl

    from bellfit.tables.table import InputTable, Source

MAX_PAIRS = 10**8
MAX_SLIPS = 20  # With more terminal states than this, they are the model's design.
END = "(end)"
"""The label of the terminal state that is added, after the others, for the transitions that end the process."""


@dataclass(frozen=True, eq=False)
class Listed:
    """One entry a transition, as indices. A next state of -1 ends the process."""

    steps: Ints
    states: Ints
    actions: Ints
    next_states: Ints
    probabilities: Floats
    rewards: Floats


def _model(
    listed: Listed, states: Sequence[Any], actions: Sequence[Any], gamma: float | None, horizon: int | None, start: Any
) -> FiniteMDP:
    """A pair that is not listed is unavailable, and a state that lists no pair ends the process."""
    steps, width = int(listed.steps.max()) + 1, len(actions)
    if steps * len(states) * width > MAX_PAIRS:
        raise LimitError(f"{len(states):,} states by {width:,} actions is over {MAX_PAIRS:,} pairs. Check the columns.")
    allowed = np.zeros((steps, len(states) + 1, width), bool)
    allowed[listed.steps, listed.states, listed.actions] = True
    terminal = ~np.asarray(allowed.any(axis=(0, 2)))
    resting = np.nonzero(~allowed.any(axis=2) & ~terminal)  # Listed at other steps only
    allowed[resting[0], resting[1], 0] = True
    count = len(states) + bool((listed.next_states < 0).any() or len(resting[0]))
    if count > len(states):
        states, start = [*states, END], np.append(start, 0.0) if np.ndim(start) else start

    pairs = np.append(
        (listed.steps * count + listed.states) * width + listed.actions, (resting[0] * count + resting[1]) * width
    )
    order = np.argsort(pairs, kind="stable")
    targets, probabilities, rewards = (
        np.append(column, np.full(len(resting[0]), filler))[order]
        for column, filler in ((listed.next_states, -1), (listed.probabilities, 1.0), (listed.rewards, 0.0))
    )
    first = np.searchsorted(pairs[order], np.arange(steps * count * width + 1))
    matrices, laws = [], []
    for step in range(steps):
        marks = first[step * count * width : (step + 1) * count * width + 1]
        part = slice(marks[0], marks[-1])
        law = Outcomes(marks - marks[0], targets[part] % count, probabilities[part], rewards[part])
        matrices.append(
            sparse.csr_array((law.probabilities, law.next_states, law.first), (count * width, count), copy=True)
        )
        matrices[-1].sum_duplicates()
        laws.append(law)
    return FiniteMDP(
        matrices, laws, gamma, horizon=horizon, start=start, allowed=allowed[:, :count], terminal=terminal[:count],
        states=states, actions=actions,
    )  # fmt: skip


def from_table(
    source: "Source", gamma: float | None = None, *, horizon: int | None = None, start: Any = None, sheet: Any = None
) -> FiniteMDP:
    """Read the columns `state`, `action`, `next_state`, `probability` and `reward` of a file or a frame.

    Rows may share a next state and differ in the reward, which makes the reward random. A true `terminated` ends the
    process after that row. With a `step` column the dynamics depend on the step. `start` is one state's label.
    """
    from bellfit.tables.chunks import read_whole

    table = read_whole(source, header=("state", "action", "reward"), sheet=sheet)
    state, action, reward, probability = map(table.require, ("state", "action", "reward", "probability"))
    next_state = table.find("next state") or table.require("next_state")
    if not table.rows:
        raise InputError(f"{table.name} has no rows. List the model's transitions below the header.")
    ended = np.zeros(table.rows, bool)
    for column in filter(None, map(table.find, ("terminated", "terminal", "done"))):
        ended |= table.flags(column)
    probabilities = table.numbers(probability)
    wrong = (probabilities < 0) | (probabilities > 1 + SUM_TOLERANCE)
    if wrong.any():
        where = (table.frame.item(int(wrong.argmax()), column) for column in (state, action))
        table.refuse_any(wrong, probability, 'in state "{}", action "{}". Give one from 0 to 1.'.format(*where))

    both = _labels(table, probabilities, state, next_state)
    missing = both.is_null().to_numpy()
    table.refuse_any(missing[: table.rows], state, "where a label is needed. Fill it in, or remove the row.")
    table.refuse_any(missing[table.rows :] & ~ended, next_state, "where a label is needed. Name a state.")
    unused = np.append(np.zeros(table.rows, bool), ended)
    states, codes = _encode(both.clone().scatter(np.flatnonzero(unused), None))
    actions, action_codes = _encode(_labels(table, probabilities, action))
    states = table.as_stored(state, states, codes[: table.rows])
    actions = table.as_stored(action, actions, action_codes)
    steps, horizon = _steps(table, horizon)
    listed = Listed(steps, codes[: table.rows], action_codes, codes[table.rows :], probabilities, table.numbers(reward))
    _refuse_misspelt_ends(table, next_state, states, listed)
    if start is not None:
        start = index_of(start, states, table.name)
    elif steps.any():
        start = np.isin(np.arange(len(states)), listed.states[steps == 0]) * 1.0
        start /= start.sum()
    try:
        return _model(listed, states, actions, gamma, horizon, start)
    except InputError as error:
        raise type(error)(f"{table.name}: {error}") from error


def _refuse_misspelt_ends(table: "InputTable", column: str, states: list[Any], listed: Listed) -> None:
    """A next state without rows ends the process, so one that is only another spelling of a state would mislead."""
    from bellfit.tables.cells import fold
    from bellfit.tables.spellings import is_slip

    ends = np.setdiff1d(listed.next_states, np.append(listed.states, -1)).tolist()
    if ends and isinstance(states[0], str):
        spellings = {fold(states[state]): states[state] for state in np.unique(listed.states).tolist()}
        mentions = np.bincount(listed.next_states + 1)[1:]
        for end in ends:
            written = fold(states[end])
            meant = spellings.get(written)
            if meant is None and mentions[end] == 1 and len(ends) <= MAX_SLIPS:
                meant = next((label for known, label in spellings.items() if is_slip(written, known)), None)
            if meant:
                mend = f'If it is "{meant}", spell it so. If the process ends there, say so in a column "terminated".'
                table.refuse_any(listed.next_states == end, column, f"which has no rows. {mend}")


def _labels(table: "InputTable", probabilities: Floats, column: str, *more: str) -> "pl.Series":
    """Read labels as a log's are. Spellings of one word stay apart only where each has a whole law of its own."""
    import polars as pl

    from bellfit.tables.spellings import is_code, usual_spellings

    table.refuse_errors(column, *more)
    labels = table.labels(column, *more, allow_empty=bool(more))
    if labels.dtype != pl.String:
        return labels
    counts = labels.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    usual = {rare: meant for rare, meant in usual_spellings(counts["label"]).items() if not is_code(rare)}
    if not usual:
        return labels
    merged = labels.replace(usual)
    keys = [name for name in map(table.find, ("state", "action", "step")) if name and name != column]
    pairs = table.frame.select(*keys, merged.head(table.rows).alias(column), pl.Series(" chance", probabilities))
    totals = pairs.group_by(*keys, column).sum()[" chance"]
    return labels if (totals > 1 + SUM_TOLERANCE).any() else merged


def _encode(labels: "pl.Series") -> tuple[list[Any], Ints]:
    """Return the sorted labels and each cell's index, or -1 for an empty cell."""
    codes = labels.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
    return labels.drop_nulls().unique().sort().to_list(), codes


def _steps(table: "InputTable", horizon: int | None) -> tuple[Ints, int | None]:
    column = table.find("step")
    if column is None:
        return np.zeros(table.rows, np.int64), horizon
    values, steps = np.unique(table.numbers(column), return_inverse=True)
    if horizon not in (None, len(values)):
        raise InputError(f"{table.name} lists {len(values)} steps, and the horizon is {horizon}. Make them agree.")
    return steps, len(values)


def index_of(label: Any, states: Sequence[Any], name: str) -> int:
    """Find a label, or its spelling as the command line gives it."""
    for index, state in enumerate(states):
        if label in (state, str(state)):
            return index
    from bellfit.tables.cells import fold

    if len(alike := [index for index, state in enumerate(states) if fold(str(state)) == fold(str(label))]) == 1:
        return alike[0]
    raise InputError(f"{name} has no state {label!r} to start from. Give one of its labels, such as {states[0]!r}.")


def from_gymnasium(env: Any, gamma: float | None = None, *, horizon: int | None = None, start: Any = None) -> FiniteMDP:
    """Read the table `P` of a toy-text environment, or of the one with this id. Its time limit plays no part."""
    import gymnasium

    from bellfit.mdp.toy_text import transition_table

    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
            raise InputError(f"{env} is neither a file nor a Gymnasium id that can be made: {error}") from error
    table = transition_table(env)
    states = sorted(table)
    actions = sorted({action for row in table.values() for action in row})
    index = {state: number for number, state in enumerate(states)}
    entries = [
        (0, index[state], actions.index(action), -1 if ended else index[target], float(probability), float(reward))
        for state, row in table.items()
        for action, outcomes in row.items()
        for probability, target, reward, ended in outcomes
    ]
    inner = env.unwrapped
    first = getattr(inner, "initial_state_distrib", None) if start is None else index_of(start, states, str(inner))
    return _model(Listed(*map(np.array, zip(*entries, strict=True))), states, actions, gamma, horizon, first)
