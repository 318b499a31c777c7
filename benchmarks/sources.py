"""The calibration benchmark's logs that mislead by their source: a late column, a fitted model, or Gymnasium."""

from dataclasses import dataclass
from functools import cached_property, partial

import gymnasium
import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import bellfit
from bellfit.instances.worlds import recording


@dataclass(frozen=True)
class Drawn:
    read: object  # returns the log, or raises
    options: dict  # of `evaluate`
    truths: tuple[float, float]  # of the policy and of the logged behaviour
    leak: str | None = None  # the column that a refusal should name


@dataclass(frozen=True)
class Recorded:
    """A world of `recording`. The truth is that of its honest columns."""

    world: object
    episodes: int
    has_propensities: bool = False

    @cached_property
    def truths(self):
        world = self.world
        policies = (world.following(world.proposal), world.behaviour)
        episodes = 2_000_000 if world.horizon == 1 else 100_000
        return tuple(world.returns(policy, episodes, np.random.default_rng(0)).mean() for policy in policies)

    def draw(self, rng):
        world = self.world
        table = world.table(world.behaviour, self.episodes, rng)
        read = partial(world.read, table if self.has_propensities else table.drop("propensity"))
        options = {"policy": world.as_function(world.following(world.proposal)), "gamma": world.gamma}
        return Drawn(read, options, self.truths, getattr(world, "leak", None))


@dataclass(frozen=True)
class Memorising:
    """The action does nothing, so every policy is worth 0. One model an action is fitted to the log that scores it."""

    model: object
    is_cross_fitted: bool = False
    rows: int = 3000

    def train(self, table):
        def model_of(action):
            own = table.filter(action=action)
            return self.model().fit(own.select("^column_.*$").to_numpy(), own["reward"].to_numpy())

        models = [model_of(0), model_of(1)]
        return lambda frame: np.argmax([one.predict(frame.select("^column_.*$").to_numpy()) for one in models], axis=0)

    def draw(self, rng):
        states = rng.normal(size=(self.rows, 5))
        reward = 0.5 * states[:, 0] + rng.normal(size=self.rows)
        table = pl.DataFrame(states).with_columns(action=rng.integers(2, size=self.rows), reward=reward)
        table = table.with_columns(propensity=0.5) if rng.random() < 0.5 else table
        options = {"fit": self.train} if self.is_cross_fitted else {"policy": self.train(table)}
        return Drawn(partial(bellfit.read_log, table, horizon=1), options, (0.0, 0.0))


@dataclass(frozen=True)
class Taxi:
    """Both policies are the optimal one, but for a chance of a uniform action."""

    logged_epsilon: float
    epsilon: float
    rows: int = 8000
    gamma: float = 0.99

    @cached_property
    def model(self):
        """Return the transitions that go on, the rewards, and the start distribution."""
        rules = gymnasium.make("Taxi-v4").unwrapped
        moves = np.zeros((500, 6, 500))
        rewards = np.zeros((500, 6))
        for state, action in np.ndindex(500, 6):
            ((_, following, rewards[state, action], ends),) = rules.P[state][action]
            moves[state, action, following] = not ends
        return moves, rewards, rules.initial_state_distrib

    @cached_property
    def best(self):
        moves, rewards, _ = self.model
        q = rewards
        for _ in range(50):  # No trip is longer.
            q = rewards + self.gamma * moves @ q.max(axis=1)
        return q.argmax(axis=1)

    def probabilities(self, epsilon):
        return (1 - epsilon) * np.eye(6)[self.best] + epsilon / 6

    def value(self, epsilon):
        moves, rewards, start = self.model
        policy = self.probabilities(epsilon)
        chain = np.einsum("sa,san->sn", policy, moves)
        return float(start @ np.linalg.solve(np.eye(500) - self.gamma * chain, (policy * rewards).sum(axis=1)))

    def act(self, frame):
        return dict(enumerate(self.probabilities(self.epsilon)[frame["obs"].cast(pl.String).cast(pl.Int64)].T))

    def draw(self, rng):
        env = gymnasium.make("Taxi-v4")
        seed = int(rng.integers(2**31))
        table = bellfit.collect(env, self.best.__getitem__, rows=self.rows, epsilon=self.logged_epsilon, seed=seed)
        truths = (self.value(self.epsilon), self.value(self.logged_epsilon))
        return Drawn(partial(bellfit.read_log, table), {"policy": self.act, "gamma": self.gamma}, truths)


_FOREST = partial(RandomForestRegressor, 10, min_samples_leaf=5, max_features=2, random_state=0)

SOURCES = {
    "second outcome": Recorded(recording.SecondOutcome(), 4000),
    "noisy copy": Recorded(recording.NoisyCopy(), 200),
    "measured after the action": Recorded(recording.EndOfDay(), 200),
    "beyond the propensity": Recorded(recording.Mediator(), 4000, has_propensities=True),
    "no late column": Recorded(recording.Irrigation(), 200),
    "last year's score": Recorded(recording.Tutoring(), 4000),
    "opting out": Recorded(recording.Dropout(), 1500),
    "forest fitted to the log": Memorising(_FOREST),
    "small tree fitted to the log": Memorising(partial(DecisionTreeRegressor, max_depth=4, random_state=0)),
    "small tree, as fit=": Memorising(partial(DecisionTreeRegressor, max_depth=4, random_state=0), True),
    "Taxi, a better policy": Taxi(0.3, 0.0),
    "Taxi, a worse policy": Taxi(0.3, 0.5),
}
