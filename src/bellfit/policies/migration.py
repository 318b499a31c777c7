"""Policy files of format 1. Their fingerprints hash each episode's label with all its actions and rewards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.base.arrays import Ints
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.schema import Schema
from bellfit.policies.recognition import Recognised


def from_format_1(policy: dict[str, Any]) -> dict[str, Any]:
    """Return the description in format 2. The old file has no discount and no recipe, so those stay unknown."""
    fields = dict(policy["fields"])
    episodes = {"part": "whole episodes", "fields": {name: fields.pop(name) for name in ("chosen_on", "held_out")}}
    provenance = {"part": "provenance", "fields": {"chosen_on": episodes}}
    return policy | {"fields": fields | {"provenance": provenance}}


@dataclass(frozen=True, eq=False)
class WholeEpisodes:
    """Recognises only the episodes that have not changed."""

    train: Ints
    test: Ints

    def found_in(self, data: Dataset, schema: Schema) -> Recognised:
        matches = [np.isin(part.fingerprints, self.train) for part in data.parts]
        is_chance = matches[0].any() and not self._overlaps(data.first)
        return Recognised([own & (not is_chance) for own in matches])

    def _overlaps(self, log: Log) -> bool:
        """Whether more episodes match than chance explains.

        Short episodes with few possible outcomes also match by chance. Leaving those out would bias the estimate, since
        common outcomes match more often.
        """
        seen = np.concatenate([self.train, self.test])
        known = np.count_nonzero(np.isin(log.fingerprints, seen))
        copies = np.unique(_contents(log), return_counts=True)[1]
        if known >= min(log.episodes, len(seen)):
            return True
        if not log.labelled:
            return len(copies) > 0.9 * log.episodes
        by_chance = min(log.episodes, len(seen)) * (copies @ (copies - 1)) / max(1, log.episodes * (log.episodes - 1))
        return bool(known > 1.5 * by_chance + 5 * np.sqrt(by_chance))


def _contents(log: Log) -> Ints:
    """Hash what each episode's fingerprint holds besides its label."""
    parts = [log.step, log.action, log.reward] + ([] if log.labelled else list(log.states[log.point].T))
    contents = np.zeros(log.episodes, np.uint64)
    np.add.at(contents, log.episode, row_keys(np.column_stack(parts)))
    return contents
