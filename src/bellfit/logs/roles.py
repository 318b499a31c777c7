"""Which column of a log plays which part."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bellfit.base.errors import InputError
from bellfit.tables import cells
from bellfit.tables.table import InputTable, listed, shown

Names = str | Iterable[str] | None
"""Column names, as a list or as "a,b,c"."""

NEXT = "next_"
TARGET = "target_"

_OPTIONAL = ("episode", "step", "terminated", "truncated", "propensity")
_END_FLAGS = ("done", "dones", "is_done", "terminal", "terminals", "is_terminal")
_LIKE_A_ROLE = {
    "propensity": (
        "propensity_score",
        "pscore",
        "action_prob",
        "action_probability",
        "behavior_prob",
        "behaviour_prob",
    ),
    "truncated": ("timeout", "timeouts", "truncations", "is_truncated"),
    "terminated": ("terminations", "is_terminated"),
}


@dataclass(frozen=True)
class Roles:
    action: str
    reward: str
    episode: str | None
    step: str | None
    terminated: str | None
    truncated: str | None
    propensity: str | None
    group: str | None
    done: str | None  # an end flag that does not say which kind of end
    state: tuple[str, ...] | None  # where the user named them
    candidates: tuple[str, ...]  # the columns that may be state by default
    ignored: tuple[str, ...]
    categorical: tuple[str, ...]
    adjust: tuple[str, ...]
    outcomes: tuple[str, ...]
    count: str | None
    following: Mapping[str, str]  # each column's `next_` twin, where it has one

    @property
    def used(self) -> set[str | None]:
        return {self.episode, self.step, self.group, *self.after_the_state}

    @property
    def after_the_state(self) -> set[str | None]:
        """The columns that are not known before the action."""
        return {
            self.action,
            self.reward,
            self.terminated,
            self.truncated,
            self.propensity,
            self.done,
            self.count,
            *self.outcomes,
        }


def _columns(table: InputTable, names: Names, option: str) -> tuple[str, ...]:
    """Find the named columns. A comma parts two names, unless a column's own name holds it."""
    items = [names] if isinstance(names, str) else list(map(str, names or ()))
    wanted = [name for item in items for name in ([item] if table.find(item) else item.split(",")) if name.strip()]
    return tuple(dict.fromkeys(table.require(name, f"Correct the name given to --{option}.") for name in wanted))


def is_flag(table: InputTable, column: str) -> bool:
    try:
        table.flags(column)
    except InputError:
        return False
    return True


def assign_roles(
    table: InputTable,
    named: Mapping[str, str | None],
    state: Names,
    ignore: Names,
    categorical: Names,
    adjust: Names,
    outcomes: Names,
    notes: list[str],
) -> Roles:
    """Find each role's column: the one that is named, or else the one of the role's own name."""
    chosen = None if state is None else _columns(table, state, "state")
    ignored = _columns(table, ignore, "ignore")
    adjusting = _columns(table, adjust, "adjust")
    others = _columns(table, outcomes, "outcomes")
    found = {role: table.require(name, f"Correct the name given to --{role}.") for role, name in named.items() if name}
    for role in ("action", "reward"):
        if role not in found:
            found[role] = table.require(role, f"Name the column that holds the {role} with --{role}.")
    for role in _OPTIONAL:
        if (
            role not in found
            and (column := table.find(role))
            and column not in (*ignored, *adjusting, *others, *found.values())
        ):
            found[role] = column
    for role, column in found.items():
        twice = [other for other in found if found[other] == column and other not in (role, "group")]
        if twice and role != "group":
            raise InputError(f"Column {shown(column)} cannot be both the {role} and the {twice[0]}. Name another.")

    listed_by_user = (*ignored, *adjusting, *others, *(chosen or ()))
    rest = [column for column in table.frame.columns if column not in (*found.values(), *listed_by_user)]
    flags = [column for column in rest if cells.fold(column) in _END_FLAGS and is_flag(table, column)]
    if "terminated" in found:  # Then such a column is a second end flag only if it is true at every termination.
        flags = [column for column in flags if table.flags(column)[table.flags(found["terminated"])].all()]
        notes += [
            f"Column {shown(column)} is not used, since {shown(found['terminated'])} marks the ends."
            for column in flags
        ]
    twins = ((table.find(name), twin) for name, twin in table.prefixed(NEXT).items() if twin not in (chosen or ()))
    following = {column: twin for column, twin in twins if column and twin not in found.values()}
    barred = {*flags, *following.values(), *table.prefixed(TARGET).values(), *table.prefixed(NEXT + TARGET).values()}
    if chosen is None and (targets := [column for column in table.prefixed(TARGET).values() if column in rest]):
        notes.append(f"{listed(targets)} is not state, since {TARGET} names a policy. To use it, list it in --state.")
    for role in ("action", "reward", *_OPTIONAL):
        alike = [column for column in rest if cells.fold(column) in (role, *_LIKE_A_ROLE.get(role, ()))]
        alike = [column for column in alike if role not in ("terminated", "truncated") or is_flag(table, column)]
        barred.update(alike)
        if alike and chosen is None:
            notes.append(f"{listed(alike)} is not used. If it holds the {role}, name it with --{role}.")

    roles = Roles(
        action=found["action"],
        reward=found["reward"],
        **{role: found.get(role) for role in (*_OPTIONAL, "group", "count")},
        done=flags[0] if flags and "terminated" not in found else None,
        state=chosen,
        candidates=tuple(column for column in rest if column not in barred),
        ignored=ignored,
        categorical=_columns(table, categorical, "categorical"),
        adjust=adjusting,
        outcomes=others,
        following=following,
    )
    for option, columns in (("state", chosen or ()), ("adjust", adjusting)):
        for column in columns:
            if column in roles.after_the_state:
                raise InputError(f"Column {shown(column)} is not known before the action. Take it out of --{option}.")
    if both := set(adjusting) & set(chosen or ()):
        raise InputError(f"{listed(sorted(both))} is in both --state and --adjust. Take it out of one.")
    return roles
