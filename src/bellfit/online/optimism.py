"""GOLF and GLOW: play the most optimistic function that the data have not ruled out.

They differ in the test. With D(f) = f_h(s, a) - r - max f_{h+1}(s', .) and sums over a step's data, f stays if

    GOLF:  sum D(f)^2 - min over g in F_h of sum (g(s, a) - r - max f_{h+1}(s', .))^2  <=  beta
    GLOW:  sum (u D(f) - penalty u^2)  <=  beta,  for u = min(w / (clip t), 1) and every w in W_h

GOLF (Jin, Liu and Miryoosefi, 2021; Xie, Foster, Bai, Jiang and Kakade, 2023) needs a class closed under the Bellman
backup. GLOW (Amortila, Foster, Jiang, Sekhari and Xie, 2024) needs only Q* in F and the density ratios in W.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellfit.base.arrays import Floats
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.logs.log import ENDED, Log
from bellfit.logs.read import in_memory
from bellfit.online.classes import ValueClass, check_size, checked_layers
from bellfit.online.episodes import MAX_EPISODES, Player, Row, Search


def golf(
    env: Any,
    functions: ValueClass,
    *,
    episodes: int,
    beta: float | None = None,
    delta: float = 0.05,
    max_return: float = 1.0,
    seed: int = 0,
) -> Search:
    """Run GOLF. `env` is a FiniteMDP, or an environment that shows the state's number. Returns lie in [0, max_return].

    By default beta = log(sum of the layers' sizes / delta) / 2. The theory's is log(|F| T H / delta).
    """
    beta = _threshold(beta, sum(map(len, functions.layers)), delta, max_return)
    shapes = [(len(layer), len(after)) for layer, after in zip(functions.layers, functions.values[1:], strict=True)]
    check_size("GOLF's table of losses", sum(map(math.prod, shapes)))
    losses = [np.zeros(shape) for shape in shapes]

    def test(step: int, row: Row | None, episode: int) -> Floats:
        loss = losses[step]
        (here, after) = functions.links[step]
        if row:
            state, action, reward, next_state = row
            targets = reward + functions.values[step + 1][:, next_state]
            loss += ((functions.layers[step][:, state, action, None] - targets) / max_return) ** 2
        return loss[here, after] - loss.min(axis=0)[after] - beta

    return _search(env, functions, test, episodes, seed, optimistic=True)


def glow(
    env: Any,
    functions: ValueClass,
    weights: Sequence[ArrayLike],
    *,
    episodes: int,
    log: Log | None = None,
    clip: float | None = None,
    copies: int = 4,
    penalty: float = 0.25,
    beta: float | None = None,
    delta: float = 0.05,
    max_return: float = 1.0,
    seed: int = 0,
) -> Search:
    """Run GLOW, or with `log` its hybrid form, which needs no optimism if the log covers a good policy.

    Args:
        weights: for each step (members, states, actions): density ratios, which may be infinite, or indicators.
        log: earlier episodes, whose one state column holds the state's number. Round t adds its t-th row of each step
            to the online rows, and plays the function of least weighted error, summed over the steps.
        clip: the scale of the clipping. By default there is none: u is w, cut to [-1, 1].
        copies: also test u / 2, u / 4, ..., because one u detects only errors above `penalty` times u.
        beta: by default log(number of tests / delta) / 2. The theory has penalty = 8, copies = 1,
            beta = 36 log(6 |F| |W| T H / delta) and clip = sqrt(coverability / (T log(|F| |W| / delta))).
    """
    tables = checked_layers("weights", weights)
    if len(tables) != functions.horizon or tables[0].shape[1:] != functions.shape:
        raise InputError(f"weights must match the class: {functions.horizon} arrays of (members, *{functions.shape}).")
    check_count("copies", copies, maximum=30)
    check_number("penalty", penalty, minimum=0)
    if clip is not None:
        check_number("clip", clip, minimum=1e-300)
    beta = _threshold(beta, copies * sum(map(len, tables)), delta, max_return)
    sizes = [
        (len(table) + math.prod(functions.shape)) * links.shape[1]
        for table, links in zip(tables, functions.links, strict=True)
    ]
    check_size("GLOW's table of errors", copies * max(sizes))
    offline = [[] for _ in tables] if log is None else _layers_of(in_memory(log).observed, functions)
    errors: list[dict[tuple[int, int], Floats]] = [{} for _ in tables]
    visits: list[Counter[tuple[int, int]]] = [Counter() for _ in tables]
    scales = 0.5 ** np.arange(copies)[:, None, None]

    def test(step: int, row: Row | None, episode: int) -> Floats:
        for each in ([row] if row else []) + offline[step][episode : episode + 1]:
            errors[step][each[:2]] = errors[step].get(each[:2], 0) + functions.residuals(step, *each) / max_return
            visits[step][each[:2]] += 1
        if not errors[step]:
            return np.zeros(functions.links[step].shape[1])
        states, actions = zip(*errors[step], strict=True)
        u = np.clip(tables[step][:, states, actions] / (1 if clip is None else clip * (episode + 1)), -1, 1)
        weighted = u @ np.array(list(errors[step].values()))
        mass = u**2 @ list(visits[step].values())
        # Optimism needs only overestimates removed. Without it both signs count.
        worst = (scales * (weighted if log is None else abs(weighted)) - penalty * scales**2 * mass[:, None]).max(
            (0, 1)
        )
        return worst - beta if log is None else worst

    return _search(env, functions, test, episodes, seed, optimistic=log is None, tolerated=beta * functions.horizon)


def _threshold(beta: float | None, tests: int, delta: float, max_return: float) -> float:
    check_number("max_return", max_return, minimum=1e-300)
    check_number("delta", delta, minimum=1e-300, maximum=1)
    # By Hoeffding's bound for martingales, one test rejects Q* with probability at most exp(-2 beta).
    beta = math.log(tests / delta) / 2 if beta is None else beta
    check_number("beta", beta, minimum=0)
    return beta


def _search(
    env: Any,
    functions: ValueClass,
    test: Callable[[int, Row | None, int], Floats],
    episodes: int,
    seed: int,
    *,
    optimistic: bool,
    tolerated: float = 0.0,
) -> Search:
    """`test` takes in a step's new row, and returns by how much each link fails. A link that fails may pass later."""
    check_count("episodes", episodes, maximum=MAX_EPISODES)
    player = Player(env, functions.shape, seed)
    refuted = False
    choices = np.zeros((episodes, functions.horizon), int)
    rows: list[Row] = []
    for episode in range(episodes):
        player.start()
        costs = [
            np.maximum(test(step, rows[step] if step < len(rows) else None, episode), 0)
            for step in range(functions.horizon)
        ]
        promise = functions.values[0] @ player.starts * optimistic
        choices[episode], cost = functions.best_chain(costs, promise, np.maximum if optimistic else np.add)
        refuted |= cost > (0 if optimistic else tolerated)
        rows = player.finish(functions.policy(choices[episode]))
    late, counts = np.unique(choices[episodes // 2 :], axis=0, return_counts=True)
    return Search(np.array(player.returns), choices, functions.policy(late[counts.argmax()]), refuted)


def _layers_of(log: Log, functions: ValueClass) -> list[list[Row]]:
    columns = [index for index in range(len(log.schema.columns)) if index != log.schema.clock]
    if len(columns) != 1 or not log.has_starts:
        raise InputError(
            f"The log needs episodes and one state column, with the state's number. It has {log.state_columns}."
        )
    numbers = log.schema.decode(log.states)[log.state_columns[columns[0]]].to_list()
    for kind, labels, count in (
        ("state", set(numbers), functions.shape[0]),
        ("action", log.actions, functions.shape[1]),
    ):
        if strangers := [label for label in labels if label not in range(count)]:
            raise InputError(f"The log holds the {kind} {strangers[0]!r}, and the class knows 0 to {count - 1}.")
    states = np.append(np.array(numbers, int), ENDED)
    rows = zip(
        states[log.point].tolist(),
        np.array(log.actions, int)[log.action].tolist(),
        log.reward.tolist(),
        states[log.next_point].tolist(),
        strict=True,
    )
    layers: list[list[Row]] = [[] for _ in functions.layers]
    for step, row in zip(log.point - log.starts[log.episode], rows, strict=True):
        if step >= functions.horizon:
            raise InputError(f"The log has an episode of over {functions.horizon} steps, which is the class's horizon.")
        layers[step].append(row)
    return layers
