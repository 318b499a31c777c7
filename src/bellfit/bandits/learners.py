"""Learners for many arms, with an ask-and-tell interface. With T pulls, K arms and n pulls of one arm:

    greedy           K arms once each, then the best mean
    moss             K arms; mean + sqrt(max(0, log(T / (K n))) / n)
    ucb              K arms; mean + sqrt(2 log T / n)
    ucb-air          a new arm while there are under t^(B / (B + 1)); else mean + sqrt(2 var log t / n) + 3 log t / n
    siri             for simple regret: K arms, then double the pulls of the most promising, again and again
    1-failure        a new arm after each failure
    m-run            1-failure, but keep an arm that starts with K successes, or after K arms the longest run
    m-run-no-recall  the same without going back

B is the reservoir's tail exponent: a share x^B of the arms lies within x of the best.
"""

import math
from numbers import Integral, Real

import numpy as np

from bellfit.bandits import rules
from bellfit.bandits.adversary import MAX_PULLS
from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_count, check_number
from bellfit.base.errors import InputError
from bellfit.base.kernels import blocks

LEARNERS = {
    "greedy": rules.GREEDY,
    "moss": rules.MOSS,
    "ucb": rules.UCB,
    "ucb-air": rules.UCB_AIR,
    "siri": rules.SIRI,
    "1-failure": rules.RUN,
    "m-run": rules.RUN_WITH_RECALL,
    "m-run-no-recall": rules.RUN,
}


class BanditLearner:
    """Says which arm to pull, and learns from the rewards. Arms are numbered from 0 in the order first asked for.

    Args:
        name: one of `LEARNERS`.
        pulls: how many pulls the experiment has in all.
        arms: K. By default T^(B / (B + 1)), which is the square root of the pulls.
        available: how many arms exist, where they are not endless. Hand them over in a random order.
        rewards: the least and the greatest reward.
        tail: B.
    """

    def __init__(
        self,
        name: str = "moss",
        *,
        pulls: int,
        arms: int | None = None,
        available: int | None = None,
        rewards: tuple[float, float] = (0.0, 1.0),
        tail: float = 1.0,
        seed: int | np.random.Generator = 0,
    ) -> None:
        if name not in LEARNERS:
            raise InputError(f'There is no learner "{name}". Choose from {", ".join(LEARNERS)}.')
        check_count("pulls", pulls, maximum=MAX_PULLS)
        check_number("tail", tail, minimum=0.01, maximum=100)
        for setting, count in (("arms", arms), ("available", available)):
            if count is not None:
                check_count(setting, count)
        if not -math.inf < rewards[0] < rewards[1] < math.inf:
            raise InputError(f"rewards must be the least and the greatest reward, such as (0, 1), not {rewards}.")
        self.name, self.rewards = name, rewards
        self._rule, self._rng = LEARNERS[name], np.random.default_rng(seed)
        growth = tail / (tail + 1)
        wanted = arms or math.ceil(0.3 * pulls ** (min(tail, 2) / 2) if name == "siri" else pulls**growth)
        endless = name in ("1-failure", "m-run-no-recall")
        self.capacity = min(pulls if endless else wanted, available or pulls, pulls)
        shape = {
            "ucb": 2 * math.log(pulls),
            "ucb-air": growth,
            "siri": 2 * math.floor(math.log2(self.capacity)) / tail * math.log(2) - math.log(0.01),
            "1-failure": math.inf,
        }.get(name, wanted)
        self._settings = np.array([pulls, self.capacity, shape], dtype=float)
        # The last row stands for "no arm yet" in the tournament, and loses to every arm.
        self._arms = np.zeros((self.capacity + 1, rules.COLUMNS))
        self._arms[-1, rules.INDEX] = -1
        self._tree = np.full(2 << (self.capacity - 1).bit_length() if self._rule <= rules.SIRI else 0, self.capacity)
        self._counters = np.zeros(4, np.int64)
        self._unfailed: list[int] = []  # for the rules that count failures: the arms whose first run goes on

    def ask(self) -> int:
        """Return the arm to pull next. You may ask again before its reward is in: pending pulls count as made."""
        arm = self._choose_run() if self._rule >= rules.RUN else self._choose()
        self._arms[arm, rules.PENDING] += 1
        if rules.GREEDY < self._rule < rules.RUN:
            rules.update_index(self._rule, self._settings, self._arms, self._tree, arm)
        return arm

    def _choose(self) -> int:
        return int(rules.choose(self._rule, self._settings, self._arms, self._tree, self._counters))

    def _choose_run(self) -> int:
        """Play several runs side by side. An arm on trial waits for its reward while there are new arms to try."""
        arms = self._arms
        running = np.array(self._unfailed, int)
        is_kept = arms[running, rules.STREAK] >= self._settings[rules.SHAPE]
        if is_kept.any():
            self._counters[rules.CURRENT] = running[is_kept][0]
            return self._choose()
        if len(running):
            self._counters[rules.CURRENT] = self.drawn - 1  # Where one pull at a time would be, once all have failed.
        running = running[arms[running, rules.FAILED] == 0]
        self._unfailed = running.tolist()
        pending = arms[running, rules.PENDING]
        if len(running) and (pending.min() == 0 or self.drawn == self.capacity):
            self._counters[rules.CURRENT] = running[pending.argmin()]
        elif self.drawn < self.capacity:
            self._unfailed.append(self.drawn)
            self._counters[rules.CURRENT] = self.drawn
            self._counters[rules.DRAWN] += 1
        return self._choose()

    def tell(self, arm: int, reward: float) -> None:
        """Report the reward of one pull."""
        low, high = self.rewards
        if not isinstance(arm, Integral) or not 0 <= arm < self.drawn:
            raise InputError(f"Arm {arm!r} was never asked for. Tell only of arms that ask() returned.")
        if not isinstance(reward, Real | np.bool_) or not low <= reward <= high:
            raise InputError(f"Arm {arm} paid {reward!r}, outside {low:g} to {high:g}. Set rewards=(least, greatest).")
        self._arms[arm, rules.PENDING] = max(self._arms[arm, rules.PENDING] - 1, 0)
        share = (float(reward) - low) / (high - low)
        rules.record(self._rule, self._settings, self._arms, self._tree, int(arm), share, self._rng.random())

    def simulate(self, means: Floats, pulls: int, *, noiseless: bool = False) -> float:
        """Ask and tell `pulls` times on arms with these means, and return the sum of the means pulled."""
        if len(means) < self.capacity:
            raise InputError(f"{self.name} may try {self.capacity} arms. Give as many means, or set available.")
        memory = (self._rule, self._settings, self._arms, self._tree, self._counters)
        return sum(
            rules.play(*memory, np.asarray(means, float), noiseless, self._rng.random(block.stop - block.start))
            for block in blocks(pulls, 1 << 16)
        )

    @property
    def drawn(self) -> int:
        """How many different arms were asked for."""
        return int(self._counters[rules.DRAWN])

    @property
    def counts(self) -> Ints:
        """How many rewards each arm has reported."""
        return self._arms[: self.drawn, rules.PULLS].astype(int)

    def recommend(self) -> int:
        """Return the arm to keep: the most pulled, and among those the best paid."""
        if not self.counts.any():
            raise InputError("No reward has been told yet, so there is nothing to recommend.")
        most = np.flatnonzero(self.counts == self.counts.max())
        return int(most[self._arms[most, rules.TOTAL].argmax()])
