"""The experiment that both planners' studies of misspecification run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal

EPSILON = 0.1
HORIZON = 8
_GAPS = (0.0, 0.3)


def under_misfit(
    name: str,
    planner: Callable[[Hashed], Plan],
    world: Hashed,
    *,
    level: float,
    formula: str,
    runs: int,
    note: str = "",
) -> Finding:
    """Plan in worlds whose value misses the features by a tenth of `level`, by `level`, and by ten times it."""
    world = replace(world, gaps=_GAPS)
    misfits = level * np.array([0.1, 1, 10])
    losses = np.zeros((len(misfits), runs))
    matched = np.zeros((len(misfits), runs), bool)
    for row, number in np.ndindex(losses.shape):
        own = replace(world, misfit=float(misfits[row]), seed=world.seed * runs + number)
        plan = planner(own)
        losses[row, number] = own.loss(plan, episodes=50, seed=own.seed)
        matched[row, number] = plan.status == "matched"
    return Finding(
        [
            at_most(f"largest loss at a misfit up to {level:.2g}", measured=losses[:2].max(), predicted=EPSILON),
            at_least(
                "loss of a constant action, as a control", measured=world.exact_loss(lambda rows: 0), predicted=EPSILON
            ),
            equal(
                "runs at any misfit that report a match and lose over epsilon",
                measured=int(np.sum(matched & (losses > EPSILON))),
                predicted=0,
            ),
        ],
        f"Runs {name} with epsilon = {EPSILON} on deterministic hashed worlds whose value has noise added, of up to "
        f"{formula} = {level:.2g}. At ten times that{note}, the largest loss is {losses[2].max():.2g}. Some actions "
        "lose almost nothing, so a small error can mislead. The planner's own report is cautious: it may withhold a "
        "match from a policy that is good.",
        lines(
            misfits,
            {"largest loss": losses.max(axis=1), "share that report a match": matched.mean(axis=1)},
            {"epsilon": EPSILON},
            xlabel="misfit",
            ylabel="loss, or share of runs",
            logx=True,
        ),
    )
