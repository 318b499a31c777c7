"""The experiment that both planners' studies of misspecification run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_most, equal

EPSILON = 0.1
HORIZON = 8


def under_misfit(
    name: str, planner: Callable[[Hashed], Plan], world: Hashed, *, small: float, formula: str, runs: int, steps: int
) -> Finding:
    """Plan in worlds whose value misses the features by `small`, and by ten times more at each step."""
    misfits = small * 10.0 ** np.arange(steps)
    losses = np.zeros((len(misfits), runs))
    matched = np.zeros((len(misfits), runs), bool)
    for row, number in np.ndindex(losses.shape):
        own = replace(world, gaps=(0.0, 0.3), misfit=float(misfits[row]), seed=world.seed * runs + number)
        plan = planner(own)
        losses[row, number] = own.loss(plan, episodes=50, seed=own.seed)
        matched[row, number] = plan.status == "matched"
    return Finding(
        [
            at_most(f"largest loss at a misfit of {small:.2g}", measured=losses[0].max(), predicted=EPSILON),
            equal(
                "runs at any misfit that report a match and lose over epsilon",
                measured=int(np.sum(matched & (losses > EPSILON))),
                predicted=0,
            ),
        ],
        f"Runs {name} on deterministic hashed worlds whose value has noise added. A misfit of {formula} counts as "
        "small; the proposal gives no constant, so that scale is bellfit's own. Beyond it there is no guarantee. "
        "Some actions lose almost nothing, so a small error can mislead. The planner's own report is cautious: it "
        "may withhold a match from a policy that is good.",
        lines(
            misfits,
            {"largest loss": losses.max(axis=1), "share that report a match": matched.mean(axis=1)},
            {"epsilon": EPSILON},
            xlabel="misfit",
            ylabel="loss, or share of runs",
            logx=True,
        ),
    )
