"""The experiment that both planners' studies of misspecification run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bellfit.instances.planning.hashed import Hashed
from bellfit.planning.plan import Plan
from bellfit.studies.frame.charts import lines
from bellfit.studies.frame.finding import Finding, at_least, at_most, equal
from bellfit.studies.frame.measures import rarely

EPSILON = 0.1
HORIZON = 8
_DELTA = 0.05  # The objective is a loss of at most epsilon with this probability of failure.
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
    """Plan in worlds whose value misses the features by `level`, and by three and ten times it."""
    world = replace(world, gaps=_GAPS)
    misfits = level * np.array([1, 3, 10])
    losses = np.zeros((len(misfits), runs))
    matched = np.zeros((len(misfits), runs), bool)
    for row, number in np.ndindex(losses.shape):
        own = replace(world, misfit=float(misfits[row]), seed=world.seed * runs + number)
        plan = planner(own)
        losses[row, number] = own.loss(plan, episodes=50, seed=own.seed)
        matched[row, number] = plan.status == "matched"
    return Finding(
        [
            at_most(f"mean loss at a misfit of {level:.2g}", measured=losses[0].mean(), predicted=EPSILON),
            rarely(
                "share of those runs that lose over epsilon",
                measured=float(np.mean(losses[0] > EPSILON)),
                predicted=_DELTA,
                runs=runs,
            ),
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
        f"{formula} = {level:.2g}. At ten times that{note}, the mean loss is {losses[2].mean():.2g}. Some actions "
        "lose almost nothing, so a small error can mislead. The planner's own report is cautious: it may withhold a "
        "match from a policy that is good.",
        lines(
            misfits,
            {
                "mean loss": losses.mean(axis=1),
                "largest loss": losses.max(axis=1),
                "share that report a match": matched.mean(axis=1),
            },
            {"epsilon": EPSILON},
            xlabel="misfit",
            ylabel="loss, or share of runs",
            logx=True,
        ),
    )
