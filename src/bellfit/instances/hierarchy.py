"""Examples that separate the levels of linear realizability (Definition 2.5). They are bellfit's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.mdp.finite import FiniteMDP

LEVELS = ("linear_policy", "linear_q", "all_policies", "complete", "linear_mdp")


@dataclass(frozen=True, eq=False)
class Example:
    mdp: FiniteMDP
    features: Floats  # (states, actions, d)
    levels: frozenset[str]  # those of LEVELS that hold, by construction


def _example(levels: tuple[str, ...], *states: tuple[Any, Any, Any]) -> Example:
    """Each state lists its actions' features, rewards and successors. A successor of -1 is the end."""
    features, rewards, following = (np.array(part) for part in zip(*states, strict=True))
    size = len(states) + 1
    one_more = ((0, 1), (0, 0))
    moves = np.eye(size)[np.pad(following, one_more, constant_values=-1)]
    mdp = FiniteMDP(moves, np.pad(rewards, one_more), 0.5, start=0, terminal=[size - 1])
    return Example(
        mdp, np.pad(features.reshape(*rewards.shape, -1), (*one_more, (0, 0))).astype(float), frozenset(levels)
    )


def separating_examples() -> dict[str, Example]:
    """Return one example for each step up the hierarchy. Completeness and linear q^pi do not imply each other."""
    e1 = [1, 0]
    e2 = [0, 1]
    zero = [0, 0]
    ends = [-1, -1]
    root = ([e1, e1], zero, [1, 2])
    choice = ([e2, zero], [1, 0], ends)
    no_choice = ([e2, e2], [1, 1], ends)
    return {
        "nothing": _example((), ([1, 2, 3], [0, 1, 0], [-1, -1, -1])),
        "only the policy": _example(LEVELS[:1], ([1, 2], [0, 1], ends)),
        "only q*": _example(LEVELS[:2], ([0.5, 0.5], zero, [1, 1]), ([1, 0], [1, 0], ends)),
        "all policies, not complete": _example(LEVELS[:3], ([0.5], [0], [1]), ([1], [1], [-1])),
        "complete, not all policies": _example((*LEVELS[:2], "complete"), root, choice, choice),
        "both, not a linear MDP": _example(LEVELS[:4], root, no_choice, no_choice),
        "linear MDP": _example(LEVELS, ([e1, e1], zero, [1, 1]), choice, choice),
    }
