"""A log in one part or many. Each part is a random sample of whole groups, so the first can stand for all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from bellfit.base.arrays import Bools, Ints
from bellfit.base.cluster import Kept, Workers
from bellfit.logs.log import Log
from bellfit.logs.sampling import hold_out
from bellfit.logs.summary import Summary

Outcome = TypeVar("Outcome")


class InMemory(Workers):
    """Keeps each value as it is, so that a log of one part costs nothing."""

    def keep(self, job: Callable[..., Any], *columns: Iterable[Any]) -> list[Kept]:
        return list(self.map(job, *columns))


@dataclass(frozen=True, eq=False)
class Part:
    """A kept log, with what the client knows of it."""

    log: Kept
    summary: Summary
    fingerprints: Ints  # an episode each
    group: Ints


def describe(log: Log) -> tuple[Summary, Ints, Ints]:
    return log.summary, log.fingerprints, log.group


def itself(value: Outcome) -> Outcome:
    return value


@dataclass(frozen=True, eq=False)
class Dataset:
    parts: list[Part]
    notes: tuple[str, ...]
    store: Workers = field(default_factory=InMemory)  # keeps the parts, and runs the jobs on them
    workers: Workers = field(default_factory=Workers)  # runs the jobs that need no part

    @classmethod
    def of(cls, log: Log) -> "Dataset":
        return cls([Part(log, *describe(log))], log.notes)

    @cached_property
    def summary(self) -> Summary:
        return replace(reduce(add, (part.summary for part in self.parts)), notes=self.notes)

    @cached_property
    def first(self) -> Log:
        """The first part, in this process."""
        return replace(self.fetch(self.logs[0]), fingerprints=self.parts[0].fingerprints)

    @property
    def logs(self) -> list[Kept]:
        return [part.log for part in self.parts]

    @property
    def transitions(self) -> int:
        return sum(part.summary.transitions for part in self.parts)

    @property
    def fingerprints(self) -> Ints:
        return np.concatenate([np.zeros(0, np.uint64), *(part.fingerprints for part in self.parts)])

    def fetch(self, kept: Kept) -> Any:
        return next(self.store.map(itself, [kept]))

    def map(self, job: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
        """Run a job on each part's log, and on one item of each further column."""
        return self.store.map(job, self.logs, *columns)

    def transformed(self, change: Callable[[Log], Log]) -> "Dataset":
        """Apply to every part a change that keeps its episodes."""
        logs = self.store.keep(change, self.logs)
        parts = [
            Part(log, summary, part.fingerprints, group)
            for part, log, (summary, _, group) in zip(self.parts, logs, self.store.map(describe, logs), strict=True)
        ]
        return replace(self, parts=parts)

    def select(self, masks: Sequence[Bools]) -> "Dataset":
        """Return the episodes that each part's mask keeps. Parts with no transition are left out."""
        parts = []
        for part, mask in zip(self.parts, masks, strict=True):
            if mask.all():
                parts.append(part)
            elif mask.any():
                (log,) = self.store.keep(Log.select, [part.log], [mask])
                summary, _, group = next(self.store.map(describe, [log]))
                parts.append(Part(log, summary, part.fingerprints[mask], group))
        return replace(self, parts=[part for part in parts if part.summary.transitions])

    def split(self, share: float, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """Return the groups that stay, and about `share` of them that are held out."""
        count = len(self.parts)
        if count == 1:
            held = [hold_out(self.first, share, rng)]
        else:  # Whole parts are random samples already, and need no copying.
            is_held = rng.permutation(count) < np.clip(round(share * count), 1, count - 1)
            held = [np.full(len(part.group), flag) for part, flag in zip(self.parts, is_held, strict=True)]
        return self.select([~mask for mask in held]), self.select(held)
