"""The verdict on a valuation, and its reasons in plain sentences."""

from typing import Literal

import numpy as np

from bellfit.batch.bounds import ValueBounds
from bellfit.diagnostics import wording
from bellfit.diagnostics.intervals import Errors
from bellfit.diagnostics.valuation import Valuation
from bellfit.diagnostics.wording import number, percent
from bellfit.logs.log import Log
from bellfit.logs.schema import Label, Schema

Verdict = Literal["supported", "weak", "unsupported"]

# Rewards outside the log need not stay within the logged range, so widening cannot make up for a large gap.
_MAX_GAP_CHANCE = 0.2
_MAX_GAP_SHARE = 0.25
_MIN_EPISODES, _AMPLE_EPISODES = 4, 25
_NOTABLE = 0.25  # A source of error is worth a word once it widens the interval by this share.


def judge(
    valuation: Valuation, errors: Errors, log: Log, bounds: ValueBounds, unlogged: tuple[Label, ...] = ()
) -> tuple[Verdict, list[str]]:
    gaps, fatal, doubts = valuation.gaps, [], []
    stray_bias = errors.bias - valuation.bias
    if gaps.chance > _MAX_GAP_CHANCE or gaps.share > _MAX_GAP_SHARE:
        fatal += _gap_reasons(valuation, log.schema, unlogged)
        if bounds.certain and bounds.low < bounds.high and gaps.chance > _MAX_GAP_CHANCE:
            known = errors.estimate - gaps.assumed
            ends = np.array([bounds.low, bounds.high])
            low, high = np.clip(known + gaps.chance * ends, *ends)
            fatal.append(
                f"Even if rewards there stay within what the log shows, the value may be anywhere from about "
                f"{number(low, (high - low) / 5)} to {number(high, (high - low) / 5)}."
            )
    elif (errors.below + errors.above) / 2 + stray_bias > _NOTABLE * errors.noise:
        doubts += _gap_reasons(valuation, log.schema, unlogged)

    if not fatal and errors.effective_episodes < _AMPLE_EPISODES:
        unit = "episode" if len(errors.influence) == log.episodes else "group"
        count = max(1, round(errors.effective_episodes))
        few = f"The estimate rests on about {count} {unit}{'s' * (count > 1)}, of the {len(errors.influence):,} scored"
        if errors.effective_episodes < _MIN_EPISODES:
            fatal.append(f"{few}, which is too few to measure its noise.")
        else:
            doubts.append(f"{few}, so one more could move it much.")
    if not fatal and not (valuation.stable and np.isfinite(errors.half_width)):
        fatal.append(
            "No fit of this policy's value is stable: it leads to states that the log shows too rarely"
            + (", or it may never end an episode." if bounds.open_ended else ".")
        )
    if not fatal and bounds.certain and 0 < bounds.high - bounds.low < errors.half_width:
        fatal.append("The log's noise is larger than the whole range of values that its rewards can add up to.")
    if valuation.bias > errors.noise:
        doubts.append(
            f"Fits of different kinds and fineness disagree by up to {number(valuation.bias)}, "
            "and the interval is widened to cover that."
        )
    if not np.ptp(log.reward) and not log.terminated.any():
        doubts.append(
            f"Every reward in the log is {log.reward[0]:g} and no episode ends, so no policy can look different."
        )
    return ("unsupported", fatal) if fatal else ("weak", doubts) if doubts else ("supported", [])


def _gap_reasons(valuation: Valuation, schema: Schema, unlogged: tuple[Label, ...]) -> list[str]:
    gaps, reasons, schema = valuation.gaps, [], valuation.naming(schema)
    for hole in gaps.holes:
        if hole.share < 0.1 * gaps.holes[0].share or (hole.share < 0.01 and gaps.share > 10 * hole.share):
            continue
        time = f"{percent(hole.share)} of its time"
        if hole.action is None:
            names = " or ".join(f"`{label}`" for label in unlogged[:5])
            what = f"{names}, which the log never takes" if unlogged else "an action that is ruled out"
            reasons.append(f"The policy takes {what}, for {time}.")
        elif hole.place < 0:
            reasons.append(f"The policy spends {time} in states where the log stops, and never shows what follows.")
        else:
            where = wording.place(schema, valuation.support.places, hole.place)
            where = where if where == "in any state" else f"when {where}"
            reasons.append(
                f"`{schema.actions[hole.action]}` is never taken {where}, and the policy spends {time} there."
            )
    if (edge := gaps.edge) is not None:
        side, name = "above" if edge.above else "below", schema.columns[edge.column].name
        reasons.append(
            f"`{schema.actions[edge.action]}` is never taken when `{name}` is {side} "
            f"{wording.cell(schema, edge.column, edge.limit)}, and the policy goes there."
        )
    if valuation.left_log:
        reasons.append(
            f"The policy has a {percent(valuation.left_log)} chance of a state or a choice unlike any logged one."
        )
    elif gaps.share > 2 * sum(hole.share for hole in gaps.holes):
        reasons.append(
            f"The policy spends {percent(gaps.share)} of its time, in all, on choices that the log never shows."
        )
    return list(dict.fromkeys(reasons))
