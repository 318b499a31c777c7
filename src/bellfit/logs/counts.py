"""Rows that each stand for many equal one-step episodes."""

from dataclasses import replace

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.logs.fingerprints import mix
from bellfit.logs.log import Log

MAX_COPIES = 100_000  # in all. Beyond it, each copy still stands for several episodes.


def counted(log: Log, counts: Floats) -> Log:
    """Share each row's count among some copies, so that splits and tests have units to work with."""
    copies = np.ceil(counts / max(1.0, counts.sum() / MAX_COPIES)).astype(np.int64)
    source = np.repeat(np.arange(log.episodes), copies)
    each = (counts / np.maximum(copies, 1))[source]
    own = np.arange(len(source))
    has_groups = log.groups < log.episodes
    return replace(
        log.with_transitions(source).with_points(source),
        point=own,
        point_episode=own,
        starts=own,
        group=np.unique(log.group[source], return_inverse=True)[1] if has_groups else own,
        fingerprints=mix(log.fingerprints[source] + mix(own - np.searchsorted(source, source))),
        labels=None,
        weight=each,
        count=each,
    )
