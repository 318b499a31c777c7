"""Amounts for a reader: a few ranges in place of a fine grid, and the response as a plot."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.diagnostics.response import Response
from bellfit.logs.schema import Schema
from bellfit.report.answer import Names
from bellfit.report.wording import number

_RANGES = 5


def in_ranges(schema: Schema, taken: Ints, probabilities: Floats) -> tuple[Schema, Ints]:
    """Return the schema with ranges as its actions, and the range of each grid point. They are about equally used."""
    assert schema.amounts is not None
    grid = np.array(schema.actions, float)
    if len(grid) <= _RANGES:
        return replace(schema, amounts=None), np.arange(len(grid))
    use = np.bincount(taken, minlength=len(grid)) + probabilities.sum(axis=0)
    middles = (np.cumsum(use) - use / 2) / use.sum()
    member = np.unique(np.minimum(middles * _RANGES, _RANGES - 1).astype(int), return_inverse=True)[1]
    firsts = np.flatnonzero(np.diff(member, prepend=-1))
    if (grid % 1 == 0).all():
        spans = zip(grid[firsts], grid[np.append(firsts[1:], 0) - 1], strict=True)
        labels = [" to ".join(dict.fromkeys(f"{end:,.0f}" for end in span)) for span in spans]
    else:
        edges = np.concatenate([schema.amounts[:1], (grid[firsts[1:] - 1] + grid[firsts[1:]]) / 2, schema.amounts[1:]])
        ends = [number(edge, np.diff(edges).min()) for edge in edges]
        labels = [f"{low} to {high}" for low, high in pairwise(ends)]
    return replace(schema, actions=tuple(labels), amounts=None), member


def response_plot(response: Response, chosen: Floats, names: Names) -> str:
    """`chosen` has the policy's amounts in the logged states."""
    from bellfit.report.figures import COLOURS, plot

    edges = response.edges
    own = np.histogram(chosen, edges)[0] / max(len(chosen), 1)

    def draw(axes: Any) -> None:
        axes.fill_between(response.amounts, response.low, response.high, alpha=0.25, linewidth=0)
        axes.plot(response.amounts, response.estimate)
        axes.set_ylabel(("change in " if response.is_relative else "") + names.reward[:30])
        axes.tick_params(labelbottom=False)
        axes.set_xlim(edges[0], edges[-1])
        grid = axes.figure.add_gridspec(2, 1, height_ratios=(3, 1))
        axes.set_subplotspec(grid[0])
        below = axes.figure.add_subplot(grid[1], sharex=axes)
        below.stairs(response.shares, edges, fill=True, color="#b4bcc7", label="the log")
        below.stairs(own, edges, color=COLOURS[1], linewidth=1.5, label="the policy")
        below.set(xlabel=names.action[:60], ylabel="rows", yticks=[])
        below.legend(loc="upper right", fontsize=9)

    return plot(draw, height=4.2)
