"""Measured rows that can be measured further, and the choice between more draws and a new row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.planning.lookahead import NoisyLook
from bellfit.planning.setting import Setting
from bellfit.planning.task import State
from bellfit.planning.td import TD, measure_td
from bellfit.planning.versions import CONFIDENCE, NoisyVersions

FIRST_DRAWS = 1024
_MAX_GROWTH = 4  # Errors shrink faster than foreseen as theta gets pinned, so look again before drawing more.


@dataclass(eq=False)
class Row:
    state: State
    action: int
    measured: TD


def new_row(setting: Setting, state: State, action: int, draws: int) -> Row:
    setting.simulator.restore(state.checkpoint)
    return Row(state, action, measure_td(setting.simulator, setting.task, state, action, draws))


def noisy_versions(setting: Setting, rows: Sequence[Row], bound: float, allowance: float = 0.0) -> NoisyVersions:
    """Return the region of some rows. An event too rare to be drawn is taken to be as large as the largest reward."""
    rare = max([setting.epsilon, *(abs(row.measured.mean[0]) + row.measured.deviations[0] for row in rows)])
    exact = all(row.measured.count == 1 for row in rows)
    return NoisyVersions([row.measured for row in rows], setting.task.dimension, bound, 0 if exact else rare, allowance)


def draws_to_explain(versions: NoisyVersions, failure: NoisyLook) -> Floats | None:
    """Return the fewest further draws that could clear an action of a failing state, if noise is to blame at all."""
    plans = []
    for measured, residual, error in zip(failure.measured, failure.residuals, failure.errors, strict=True):
        noise = versions.sampling_error(measured.mean[1:])
        if abs(residual) - 2 * error <= (CONFIDENCE + 3) * noise:
            plans.append(versions.draws_for(measured.mean[1:], min(abs(residual) / 6, noise / 1.5)))
    return min(plans, key=np.sum, default=None)


def worth_a_new_row(
    versions: NoisyVersions, start: Floats, looks: Sequence[NoisyLook], draws: Floats, price: float
) -> NoisyLook | None:
    """Return a state whose row would spare more of the draws than its price. Badly conditioned rows take very many."""
    if not looks:
        return None
    gains = versions.gains(start, np.array([look.measured[look.best].mean[1:] for look in looks]))
    return looks[int(gains.argmax())] if gains.max() > 0.5 and gains.max() * draws.sum() > price else None


def draw_more(setting: Setting, rows: Sequence[Row], draws: Floats) -> None:
    for row, wanted in zip(rows, draws, strict=True):
        if wanted > 0:
            count = int(np.clip(wanted, row.measured.count // 8, (_MAX_GROWTH - 1) * row.measured.count))
            row.measured += new_row(setting, row.state, row.action, count).measured
