"""Logs whose state leaves out something that an episode's earlier rows show."""

from dataclasses import replace

import numpy as np

from bellfit.logs.history import History, Recollection
from bellfit.logs.log import Log


def related_summaries(history: History, used: tuple[Recollection, ...]) -> History:
    """Return all summaries of the actions if some is used, and likewise of the reward."""
    kinds = {summary.of_reward for summary in used}
    return History(tuple(summary for summary in history.summaries if summary.of_reward in kinds))


def with_history(history: History, as_state: bool, log: Log) -> Log:
    """Put the summaries between the state and the adjusting columns, as one or the other."""
    schema = log.schema
    place = len(schema.observed.columns)
    added = len(history.columns)
    schema = replace(
        schema,
        columns=(*schema.columns[:place], *history.columns, *schema.columns[place:]),
        clock=schema.clock if schema.clock is None or schema.clock < place else schema.clock + added,
        adjusting=schema.adjusting + (0 if as_state else added),
    )
    states = np.hstack([log.states[:, :place], history.at_points(log), log.states[:, place:]])
    return replace(log, schema=schema, states=states)
