"""The learners' rules. A real experiment calls `choose` and `record` as they are, and `play` compiles them in.

A learner's memory is three arrays: `arms` (a row an arm), `counters`, and `tree`, a tournament in which each node holds
the arm of highest index below it. A pull then costs the logarithm of the number of arms.
"""

import math

import numpy as np
from numba.extending import register_jitable

from bellfit.base.arrays import Floats, Ints
from bellfit.base.kernels import kernel

# Rules. The first four keep their arms in the tournament.
GREEDY, MOSS, UCB, SIRI, UCB_AIR, RUN, RUN_WITH_RECALL = range(7)
# Columns of `arms`
COLUMNS = 7
PULLS, TOTAL, SQUARES, INDEX, STREAK, FAILED, PENDING = range(COLUMNS)
SPREAD, RARITY = STREAK, FAILED  # UCB-AIR counts no failures, and keeps the two terms of its bonus there.
# Entries of `counters`
ASKED, DRAWN, CURRENT, OWED = range(4)
# Entries of `settings`
HORIZON, ARMS, SHAPE = range(3)


@register_jitable(inline="always")
def choose(rule: int, settings: Floats, arms: Floats, tree: Ints, counters: Ints) -> int:
    """Return the arm to pull. Arms are numbered in the order of their first pull."""
    counters[ASKED] += 1
    drawn, arm = counters[DRAWN], counters[CURRENT]
    if rule <= SIRI:
        if drawn < settings[ARMS]:
            arm = drawn
        elif counters[OWED] > 0:
            counters[OWED] -= 1
        else:
            arm = tree[1]
            if arm >= drawn:  # No arm has an index yet.
                arm = (counters[ASKED] - 1) % drawn
            elif rule == SIRI:
                counters[OWED] = int(arms[arm, PULLS] + arms[arm, PENDING]) - 1
    elif rule == UCB_AIR:
        if drawn < min(counters[ASKED] ** settings[SHAPE], settings[ARMS]):
            arm = drawn
        else:
            level, highest = math.log(counters[ASKED]), -1.0
            root = math.sqrt(level)
            for other in range(drawn):
                index = arms[other, INDEX] + root * arms[other, SPREAD] + level * arms[other, RARITY]
                if index > highest:
                    arm, highest = other, index
    elif drawn == 0 or (arms[arm, FAILED] > 0 and arms[arm, STREAK] < settings[SHAPE]):
        if drawn < settings[ARMS]:
            arm = drawn
        elif rule == RUN_WITH_RECALL:
            for other in range(drawn):
                if arms[other, STREAK] > arms[arm, STREAK]:
                    arm = other
            arms[arm, STREAK] = np.inf  # Kept for good.
    counters[DRAWN], counters[CURRENT] = max(drawn, arm + 1), arm
    return arm


@register_jitable(inline="always")
def record(rule: int, settings: Floats, arms: Floats, tree: Ints, arm: int, reward: float, coin: float) -> None:
    """Take in a reward from 0 to 1. Rules that count failures see a success if it is above the uniform `coin`."""
    arms[arm, PULLS] += 1
    arms[arm, TOTAL] += reward
    arms[arm, SQUARES] += reward * reward
    if rule >= RUN:
        if reward <= coin:
            arms[arm, FAILED] = 1
        elif arms[arm, FAILED] == 0:
            arms[arm, STREAK] += 1
    update_index(rule, settings, arms, tree, arm)


@register_jitable(inline="always")
def update_index(rule: int, settings: Floats, arms: Floats, tree: Ints, arm: int) -> None:
    """A pending pull shrinks the bonus as a finished one does, and leaves the mean alone (Liu and others, 2020)."""
    told = arms[arm, PULLS]
    pulls = told + arms[arm, PENDING]
    index = arms[arm, TOTAL] / told if told else 0.5
    if rule == UCB_AIR:
        variance = max(arms[arm, SQUARES] / told - index * index, 0.0) if told else 0.25
        arms[arm, SPREAD] = math.sqrt(2 * variance / pulls)
        arms[arm, RARITY] = 3 / pulls
    elif rule == MOSS and settings[ARMS] * pulls < settings[HORIZON]:
        index += math.sqrt(math.log(settings[HORIZON] / (settings[ARMS] * pulls)) / pulls)
    elif rule == UCB:
        index += math.sqrt(settings[SHAPE] / pulls)
    elif rule == SIRI:
        level = max(0.0, settings[SHAPE] - math.log(pulls)) / pulls
        index += 2 * math.sqrt(level) + 2 * level
    arms[arm, INDEX] = index
    if rule <= SIRI:
        node, winner = len(tree) // 2 + arm, arm
        tree[node] = arm
        while node > 1:
            rival = tree[node ^ 1]
            if arms[rival, INDEX] > index:
                winner, index = rival, arms[rival, INDEX]
            node //= 2
            tree[node] = winner


@kernel
def play(
    rule: int, settings: Floats, arms: Floats, tree: Ints, counters: Ints, means: Floats, noiseless: bool, coins: Floats
) -> float:
    """Pull once for each uniform coin, and return the sum of the means of the arms pulled."""
    total = 0.0
    for coin in coins:
        arm = choose(rule, settings, arms, tree, counters)
        total += means[arm]
        record(rule, settings, arms, tree, arm, means[arm] if noiseless else 1.0 * (coin < means[arm]), coin)
    return total
