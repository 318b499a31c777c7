"""Which actions a log takes, and where."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.approx.table import StateIndex
from bellfit.diagnostics.summaries import Places, in_order, sums_by

_MAX_LISTED = 12
_SURELY_MISSING = 0.05  # the chance that a log that mixes its actions evenly still leaves such a hole somewhere


@dataclass(frozen=True)
class ActionCoverage:
    action: str
    rows: int
    share: float  # of all rows
    missing_share: float  # of all rows: those in regions where it is allowed and not taken


@dataclass(frozen=True)
class RegionCoverage:
    place: int
    rows: int
    counts: list[int]  # an action each
    missing: list[str]  # actions that are allowed there, and absent by more than chance


@dataclass(frozen=True)
class LogCoverage:
    actions: list[ActionCoverage]
    regions: list[RegionCoverage]  # the largest, and first those with a missing action
    region_count: int
    places: Places


def log_coverage(sample: Sample) -> LogCoverage:
    """Count the actions in each state where there are few, and else in regions that differ in their mix of actions."""
    index = StateIndex.of(sample)
    support = Support.of(sample, index if len(index) <= _MAX_LISTED or sample.has_no_neighbours else None)
    places, names = support.places, [str(label) for label in sample.schema.actions]
    place = places.locate(sample.states)[0]
    counts = sample.totals(place, len(places), sample.count)
    allowed = np.ones((len(place), len(names))) if sample.allowed is None else sample.allowed
    open_rows = sums_by(place, allowed * sample.visits[:, None], len(places))
    rows, totals = counts.sum(axis=1), counts.sum(axis=0)

    # An action that is expected m times is absent with chance exp(-m). Regions were also free to choose their borders.
    expected = open_rows * totals / np.maximum(open_rows.sum(axis=0), 1)
    looks = np.count_nonzero(expected) * (1 if isinstance(places, StateIndex) else 100)
    missing = (support.counts == 0) & (expected > np.log(looks / _SURELY_MISSING))
    held = [one for one in in_order(places) if rows[one]]
    listed = set(sorted(held, key=lambda one: (not missing[one].any(), -rows[one]))[:_MAX_LISTED])
    lost = (open_rows * missing).sum(axis=0) / sample.rows
    return LogCoverage(
        [ActionCoverage(name, int(totals[a]), totals[a] / sample.rows, lost[a]) for a, name in enumerate(names)],
        [
            RegionCoverage(
                one,
                int(rows[one]),
                counts[one].astype(int).tolist(),
                [names[action] for action in np.flatnonzero(missing[one])],
            )
            for one in held
            if one in listed
        ],
        len(held),
        places,
    )
