"""What a policy knows of the log and the settings that it came from."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bellfit.base.arrays import Bools, Ints
from bellfit.base.plain import plain
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.schema import Schema
from bellfit.policies.marks import Marked, cell_for, depth_for
from bellfit.policies.migration import WholeEpisodes
from bellfit.policies.recognition import Recognised, TrainingEpisodes, digest
from bellfit.tables.cells import fold
from bellfit.tables.table import InputTable

_ROLES = ("episode", "step", "action", "reward", "terminated", "truncated", "propensity", "group", "count")


@dataclass(frozen=True, eq=False)
class Provenance:
    chosen_on: TrainingEpisodes | WholeEpisodes | None = None
    gamma: float | None = None
    horizon: int | None = None
    per: str | float | None = None
    reading: str = "{}"  # the keywords of `read_log`, as JSON
    columns: tuple[str, ...] = ()  # of the log's table
    recipe: str = "null"  # the keywords of `learn`, as JSON
    log_digest: int | None = None
    # `Log.fingerprints` of the same log's other episodes. They tell actions and rewards, so no file holds them.
    held_out: Ints = field(default_factory=lambda: np.zeros(0, np.uint64), metadata={"saved": False})

    def __post_init__(self) -> None:
        # A file may hold anything.
        if not (isinstance(self.read_keywords, dict) and isinstance(self.learn_keywords, dict | None)):
            raise TypeError("the settings are malformed")

    @classmethod
    def of(
        cls,
        data: Dataset,
        schema: Schema,
        gamma: float | None,
        chosen: Bools | None = None,
        recipe: dict[str, Any] | None = None,
    ) -> "Provenance":
        """`chosen` marks the episodes that chose the policy, if not all did."""
        log = data.first
        depth = depth_for(log)
        cell = cell_for(log, schema)
        marked = Marked.of(data, schema, depth, cell)
        marks = marked.marks if chosen is None else marked.marks[marked.units_in(chosen)]
        keywords = plain(log.origin.keywords)
        return cls(
            TrainingEpisodes.of(marks, depth, cell),
            gamma,
            None if log.time_limit else log.horizon,
            keywords.get("per"),
            json.dumps(keywords, sort_keys=True),
            tuple(sorted(log.origin.columns)),
            json.dumps(plain(recipe)),
            digest(marked.marks, data.transitions),
        )

    @classmethod
    def of_fit(cls, log: Log, gamma: float | None = None) -> "Provenance":
        """For a plain algorithm, which fits all rows."""
        return cls.of(Dataset.of(log), log.schema.observed, gamma)

    @property
    def read_keywords(self) -> Any:
        return json.loads(self.reading)

    @property
    def learn_keywords(self) -> Any:
        return json.loads(self.recipe)

    def is_of(self, data: Dataset, schema: Schema) -> bool:
        """Whether this is the very log that the policy came from."""
        if self.log_digest is None or not isinstance(self.chosen_on, TrainingEpisodes):
            return False
        return digest(Marked.of(data, schema, self.chosen_on.depth).marks, data.transitions) == self.log_digest

    def found_in(self, data: Dataset, schema: Schema) -> Recognised | None:
        """Return the episodes that chose the policy."""
        if self.chosen_on is None:
            return None
        found = self.chosen_on.found_in(data, schema)
        is_missed = not any(map(np.any, found.episodes)) and self.is_of(data, schema)
        return replace(found, more_are_hidden=True) if is_missed else found

    def holds_out(self, log: Log) -> bool:
        """Whether these are episodes of the policy's own log that took no part in choosing it."""
        held_out = self.chosen_on.test if isinstance(self.chosen_on, WholeEpisodes) else self.held_out
        return bool(np.isin(log.fingerprints, held_out).all())

    def reading_defaults(self, table: InputTable, is_alone: bool) -> dict[str, Any]:
        """Return the keywords of `read_log` that carry over to this table.

        A table with the same columns is read as the log was. Another may hold a new confounder, which the old choice of
        state would hide, and so may one that is to score other policies too.
        """
        keywords = self.read_keywords
        defaults = {"horizon": self.horizon, "per": self.per, "continuous": keywords.get("continuous")}
        defaults |= {role: keywords[role] for role in _ROLES if role in keywords and table.find(keywords[role])}
        defaults["adjust"] = _present(table, keywords.get("adjust"))
        if set(map(fold, table.frame.columns)) == set(map(fold, self.columns)):
            shared = ("ends", "allow_gaps", "categorical", "outcomes", *("state", "ignore") * is_alone)
            defaults |= {name: keywords.get(name) for name in shared}
        return {name: value for name, value in defaults.items() if value}


def names_in(table: InputTable, names: str | list[str] | None) -> list[str]:
    """Return the names that an option lists. A comma parts two, unless a column's own name holds it."""
    items = [names] if isinstance(names, str) else list(map(str, names or ()))
    return [name for item in items for name in ([item] if table.find(item) else item.split(","))]


def _present(table: InputTable, names: str | list[str] | None) -> list[str]:
    return [name for name in names_in(table, names) if table.find(name)]
