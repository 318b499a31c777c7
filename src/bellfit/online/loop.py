"""The episodes of `explore`: a random start that shows what the observations are like, learning, and a final test."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from bellfit.approx.table import TableFunction
from bellfit.base.arrays import Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.base.progress import Progress
from bellfit.online.deadline import Deadline
from bellfit.online.observations import Observations, continuous_columns, has_floats
from bellfit.online.protocol import Learner
from bellfit.policies.policy import Policy
from bellfit.simulators.collect import Decision
from bellfit.simulators.protocols import Online, Outcome

MAX_BYTES = 8 << 30
_BYTES_A_DECISION = 200
_FIRST_OBSERVATIONS = 2000

Act = Callable[[Any, int], int]
Learn = Callable[[int, int, Outcome], None]


class Experience:
    """Plays episodes, and keeps every decision."""

    def __init__(self, simulator: Online, horizon: int, episodes: int, deadline: Deadline, progress: Progress) -> None:
        self._simulator = simulator
        self._horizon = horizon
        self._episodes = episodes
        self._deadline = deadline
        self._progress = progress
        self.decisions: list[Decision] = []
        self.returns: list[float] = []
        self._bytes = 0
        self._arrays: dict[bytes, Any] = {}

    def play_at_random(self, space: spaces.Space[Any], most: int, rng: np.random.Generator) -> list[Any]:
        """Return observations enough to tell whether they repeat, from one episode or up to `most`."""
        count = len(self._simulator.actions)
        while True:
            self._play("exploring", lambda observation, step: int(rng.integers(count)))
            seen = [each.observation for each in self.decisions]
            if not has_floats(space) or len(self.returns) >= most or self._deadline.has_passed():
                return seen
            played = len(self.returns)
            looks = played >= 4 and played.bit_count() == 1  # At powers of two, so that looking costs little.
            if looks and (len(seen) >= _FIRST_OBSERVATIONS or not continuous_columns(space, seen).any()):
                return seen

    def teach(self, learner: Learner, until: int) -> None:
        """Show the learner the episodes so far, and let it play until there are so many."""
        first = self._simulator.actions[0]
        for each in self.decisions:
            if each.step == 0:
                learner.start(each.observation)
            outcome = Outcome(each.next_observation, each.reward, each.terminated, each.truncated)
            learner.learn(each.step, each.action - first, outcome)

        def act(observation: Any, step: int) -> int:
            if step == 0:
                learner.start(observation)
            return learner.act(step)

        while len(self.returns) < until and not self._deadline.has_passed():
            learner.plan(len(self.returns))
            self._play("exploring", act, learner.learn)

    def test(self, policy: Policy, observations: Observations, episodes: int) -> None:
        """Play up to so many more episodes with a fixed policy."""
        until = len(self.returns) + episodes
        self._deadline.begin_test()
        steps = np.arange(self._horizon)
        answers: dict[Hashable, Ints] = {}

        def act(observation: Any, step: int) -> int:
            if not isinstance(policy.function, TableFunction):
                return int(policy.choose(observations.encode([observation], [step]))[0])
            key = observations.key(observation)
            if key not in answers:
                answers[key] = policy.choose(observations.encode([observation], steps))
            return int(answers[key][step])

        while len(self.returns) < until and not self._deadline.has_passed():
            self._play("testing the policy", act)

    def _play(self, stage: str, act: Act, learn: Learn | None = None) -> None:
        """Play an episode. One that is cut short has no return, and is dropped."""
        first = len(self.decisions)
        try:
            is_whole = self._episode(stage, act, learn)
        except KeyboardInterrupt:  # It came from the user's own code or signal handler.
            if not self.returns:
                raise
            self._deadline.interrupt()
            is_whole = False
        if not is_whole:
            del self.decisions[first:]

    def _episode(self, stage: str, act: Act, learn: Learn | None) -> bool:
        simulator, episode, total = self._simulator, len(self.returns), 0.0
        self._progress(stage, episode, self._episodes)
        observation = self._kept(simulator.start())
        for step in range(self._horizon):
            if self.returns and self._deadline.has_passed():
                return False
            index = act(observation, step)
            following, reward, terminated, truncated = simulator.step(simulator.actions[index])
            if not math.isfinite(reward):
                raise InputError(
                    f"The environment paid {reward} in episode {episode}, step {step}. Rewards must be finite."
                )
            following, truncated = self._kept(following), truncated or step + 1 == self._horizon
            if learn:
                learn(step, index, Outcome(following, reward, terminated, truncated))
            self.decisions.append(
                Decision(episode, step, observation, simulator.actions[index], reward, following, terminated, truncated)
            )
            total += reward
            if terminated or truncated:
                break
            observation = following
        if self._bytes + _BYTES_A_DECISION * len(self.decisions) > MAX_BYTES:
            raise LimitError(
                f"The experience passed {MAX_BYTES >> 30} GB in episode {episode:,}. Ask for fewer episodes or steps."
            )
        self.returns.append(total)
        return True

    def _kept(self, observation: Any) -> Any:
        """Keep one copy of each large array, such as a one-hot vector."""
        if not isinstance(observation, np.ndarray) or observation.nbytes < _BYTES_A_DECISION:
            return observation
        kept = self._arrays.setdefault(observation.tobytes(), observation)
        self._bytes += 2 * observation.nbytes * (kept is observation)
        return kept
