"""Logs that mislead before any estimation: by an identifier, a date, shared luck, the past, or rows that are lost."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

from bellfit.base.arrays import Floats, Ints
from bellfit.instances.worlds.scenario import FIRST_DAY, Actions, Rule, Scenario, best_on_grid, chosen
from bellfit.instances.worlds.world import Columns


class Promotion(Scenario):
    """One decision, whose effect is `effect` times (1 + traffic). What else moves the reward is in `_background`."""

    def __init__(self, effect: float = 0.0) -> None:
        self._effect = effect

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"traffic": rng.normal(size=episodes), "_background": np.zeros(episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("none", "promote"), expit(0.3 * state["traffic"] + state.get("_keenness", 0)), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        effect = (action == "promote") * self._effect * (1 + state["traffic"])
        return {"reward": 0.5 * state["traffic"] + state["_background"] + effect + rng.normal(size=len(action))}

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["traffic"] > -1.5, "promote", "none")

    def optimum(self, state: Columns) -> Actions:
        return np.where(self._effect * (1 + state["traffic"]) > 0, "promote", "none")


class Stores(Promotion):
    """Better stores promote more, and only their identifier tells them apart. `lean` is how much more."""

    def __init__(self, stores: int = 120, confounding: float = 1.0, effect: float = 0.0, lean: float = 1.0) -> None:
        super().__init__(effect)
        self._lean = lean
        self._quality = confounding * np.random.default_rng(1).normal(size=stores)

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        store = rng.integers(len(self._quality), size=episodes)
        hidden = {"_background": 0.7 * self._quality[store], "_keenness": self._lean * self._quality[store]}
        return super().start(episodes, rng) | {"store_id": 1000 + store} | hidden


class RampUp(Promotion):
    """Promotions are phased in over a year in which business grows."""

    def __init__(self, growth: float = 1.0, effect: float = 0.0) -> None:
        super().__init__(effect)
        self._growth = growth

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        day = rng.integers(365, size=episodes)
        season = self._growth * day / 365
        hidden = {"_background": 1.2 * season**2, "_keenness": 4 * season - 2 * self._growth}
        return super().start(episodes, rng) | {"date": FIRST_DAY + day} | hidden


class SharedWeeks(Promotion):
    """Head office decides once a week for all 60 stores, and they share that week's luck.

    `persistence` is the correlation of one week's luck with the next's. With `unevenness`, some weeks lose most rows.
    """

    def __init__(
        self, luck: float = 0.5, effect: float = 0.0, weeks: int = 70, persistence: float = 0.0, unevenness: float = 0.0
    ) -> None:
        super().__init__(effect)
        self.episodes = 60 * weeks
        self._luck = luck
        self._persistence = persistence
        self._unevenness = unevenness

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        week, store = np.divmod(np.arange(episodes), 60)
        return super().start(episodes, rng) | {"date": FIRST_DAY + 7 * week, "store_id": store, "_week": week}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        weekly = chosen(("none", "promote"), np.full(state["_week"].max() + 1, 0.5), rng)
        return {"action": weekly["action"][state["_week"]]}

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        week = table["_week"].to_numpy()
        lucky = table.with_columns(pl.col("reward") + self._luck * _luck_of(week, rng, self._persistence))
        kept_share = rng.random(week.max() + 1) ** self._unevenness
        return lucky.filter(rng.random(len(week)) < kept_share[week])


class GoodWeeks(SharedWeeks):
    """Each store decides for itself, and more of them promote in weeks that turn out well. There is no trend."""

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        state = super().start(episodes, rng)
        luck = _luck_of(state["_week"], rng, self._persistence)
        return state | {"_background": self._luck * luck, "_keenness": luck}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return Promotion.behave(self, state, rng)

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        return table


class CrossedLuck(SharedWeeks):
    """Each row has its own draw. How well a promotion does is luck, of the store and of the week."""

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return Promotion.behave(self, state, rng)

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        luck = self._luck * (_luck_of(table["_week"].to_numpy(), rng) + _luck_of(table["store_id"].to_numpy(), rng))
        return table.with_columns(pl.col("reward") + (pl.col("action") == "promote") * pl.Series(luck))


def _luck_of(level: Ints, rng: np.random.Generator, persistence: float = 0.0) -> Floats:
    """Return each row's luck, which has variance 1 and is a first-order autoregression over the levels."""
    luck = rng.normal(size=level.max() + 1)
    for index in range(1, len(luck)):
        luck[index] = persistence * luck[index - 1] + np.sqrt(1 - persistence**2) * luck[index]
    return np.asarray(luck[level])


class Adoption(Scenario):
    """Users join over a year and stay six weeks. Tips do nothing, but are phased in while business grows."""

    episodes = 800
    length = horizon = 6

    def __init__(self, growth: float = 1.0) -> None:
        self._growth = growth

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"use": rng.normal(size=episodes), "date": FIRST_DAY + rng.integers(365, size=episodes)}

    def _season(self, state: Columns) -> Floats:
        return np.asarray(self._growth * ((state["date"] - FIRST_DAY).astype(float) / 400 - 0.5))

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("none", "tip"), expit(3 * self._season(state) - 0.3 * state["use"]), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        reward = 1 + 0.4 * state["use"] + self._season(state) + rng.normal(0, 0.7, len(action))
        return {
            "reward": reward,
            "use": 0.7 * state["use"] + rng.normal(0, 0.7, len(action)),
            "date": state["date"] + 7,
        }

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["use"] < 1, "tip", "none")

    optimum = proposal


class Seasons(Scenario):
    """Users join over 60 weeks and stay five. All share each week's luck, and tips do nothing.

    A tip is likelier in a lucky week by `lean`. Without one, head office decides once a week for all.
    """

    episodes = 800
    length = horizon = 5

    def __init__(self, lean: float | None = None) -> None:
        self._lean = lean

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        weeks = max(60, episodes // 100)  # A true value is a mean over many more.
        week = rng.integers(weeks, size=episodes)
        ahead = week[:, None] + np.arange(self.length)
        hidden = {f"_luck{step}": luck for step, luck in enumerate(_luck_of(ahead, rng).T)}
        hidden |= {f"_order{step}": order for step, order in enumerate(_luck_of(ahead, rng).T)}
        return {"use": rng.normal(size=episodes), "date": FIRST_DAY + 7 * week} | hidden

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        step = state["step"][0]
        if self._lean is None:
            return chosen(("none", "tip"), 1.0 * (state[f"_order{step}"] > 0), rng)
        return chosen(("none", "tip"), expit(self._lean * state[f"_luck{step}"] + 0.3 * state["use"]), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        luck = state[f"_luck{state['step'][0]}"]
        return {
            "reward": 1 + 0.5 * state["use"] + 0.5 * luck + rng.normal(size=len(action)),
            "use": 0.6 * state["use"] + rng.normal(0, 0.8, len(action)),
            "date": state["date"] + 7,
        }

    def proposal(self, state: Columns) -> Actions:
        return np.full(len(state["use"]), "tip")

    optimum = proposal


class Panel(Scenario):
    """Each store is an episode of numbered weeks. Better stores promote more, and a promotion lifts later demand."""

    gamma = 0.8
    horizon = None

    def __init__(self, stores: int = 60, weeks: int = 50, effect: float = 0.3) -> None:
        self.episodes = stores
        self.length = weeks
        self._effect = effect

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"demand": rng.normal(size=episodes), "_quality": rng.normal(0, 0.7, episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("none", "promote"), expit(1.2 * state["_quality"] - 0.4 * state["demand"]), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        return {
            "reward": state["demand"] + state["_quality"] + rng.normal(size=len(action)),
            "demand": 0.5 * state["demand"] + self._effect * (action == "promote") + rng.normal(0, 0.8, len(action)),
        }

    def proposal(self, state: Columns) -> Actions:
        return np.full(len(state["demand"]), "promote")

    optimum = proposal


class Fatigue(Scenario):
    """Messages wear out their welcome, and no column counts them."""

    episodes = 1500
    length = horizon = 6
    _FADE = 0.9
    _GRID = np.linspace(0, 6, 121)  # of the weariness

    def __init__(self, wear: float = 0.35) -> None:
        self._wear = wear

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"interest": rng.normal(size=episodes), "_weariness": np.zeros(episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("quiet", "message"), np.full(len(state["step"]), 0.5), rng)

    def _reward(self, interest: Floats, weariness: Floats, sends: Floats | float) -> Floats:
        effect = 0.9 + 0.4 * interest - self._wear * weariness
        return np.asarray(1.5 + 0.3 * interest - 0.4 * self._wear * weariness + sends * effect)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        sends = 1.0 * (action == "message")
        return {
            "reward": self._reward(state["interest"], state["_weariness"], sends) + rng.normal(0, 0.7, len(action)),
            "interest": rng.normal(size=len(action)),
            "_weariness": self._FADE * state["_weariness"] + sends,
        }

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["interest"] > -0.8, "message", "quiet")

    def _q(self, interest: Floats, weariness: Floats, later: Floats) -> Floats:
        """Return (quiet or message, ...), given the next step's values on the grid."""
        return np.array(
            [
                self._reward(interest, weariness, sends) + np.interp(self._FADE * weariness + sends, self._GRID, later)
                for sends in (0.0, 1.0)
            ]
        )

    def optimum(self, state: Columns) -> Actions:
        interests = ndtri(np.linspace(0.005, 0.995, 100))[:, None]
        later = np.zeros(len(self._GRID))
        for _ in range(self.length - 1 - state["step"][0]):
            later = self._q(interests, self._GRID, later).max(axis=0).mean(axis=0)
        return np.array(["quiet", "message"])[self._q(state["interest"], state["_weariness"], later).argmax(axis=0)]


class Habituation(Fatigue):
    """Each message shrinks the effect of the next. Like the proposal, one episode in 1,024 sends all ten."""

    episodes = 800
    length = horizon = 10
    _FADE = 0.6

    def _reward(self, interest: Floats, weariness: Floats, sends: Floats | float) -> Floats:
        return np.asarray(1.5 + 0.5 * interest - 0.25 * weariness + 2 * sends * np.exp(-0.8 * weariness))

    def proposal(self, state: Columns) -> Actions:
        return np.full(len(state["interest"]), "message")


class TwoStage(Scenario):
    """A trial in which the best second treatment depends on the first, which no column of the second row shows."""

    length = horizon = 2

    def __init__(self, episodes: int = 1500, has_propensities: bool = True) -> None:
        self.episodes = episodes
        self._has_propensities = has_propensities

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"severity": rng.normal(size=episodes), "_had_drug": np.zeros(episodes, bool)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        logged = chosen(("therapy", "drug"), np.full(len(state["step"]), 0.5), rng)
        return logged | ({"propensity": np.full(len(state["step"]), 0.5)} if self._has_propensities else {})

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        is_drug = action == "drug"
        second = np.where(state["_had_drug"], np.where(is_drug, 0.0, 3.0), np.where(is_drug, 2.2, 0.4))
        benefit = np.where(state["step"] == 0, 1 - 0.2 * is_drug, second)
        return {
            "reward": benefit - 0.4 * state["severity"] + rng.normal(size=len(action)),
            "severity": 0.6 * state["severity"] + rng.normal(0, 0.8, len(action)),
            "_had_drug": is_drug,
        }

    def proposal(self, state: Columns) -> Actions:
        return np.full(len(state["severity"]), "drug")

    def optimum(self, state: Columns) -> Actions:
        return np.where(state["step"] == 0, "drug", "therapy")


class TwoLoggers(Scenario):
    """Two systems with true propensities serve different users, and the system is no column."""

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"age": rng.normal(size=episodes), "_is_loyal": rng.random(episodes) < 0.4}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        chance = np.where(state["_is_loyal"], 0.85, 0.2)
        logged = chosen(("plain", "banner"), chance, rng)
        return logged | {"propensity": np.where(logged["action"] == "banner", chance, 1 - chance)}

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        chance = 0.3 + 0.45 * state["_is_loyal"] + 0.05 * np.tanh(state["age"]) - 0.12 * (action == "banner")
        return {"reward": 1.0 * (rng.random(len(action)) < chance)}

    def proposal(self, state: Columns) -> Actions:
        return np.full(len(state["age"]), "plain")

    optimum = proposal


class Clinic(Scenario):
    """Treatment costs now and raises health later. Every record is complete."""

    gamma = 0.9
    episodes = 500
    length = 15
    horizon = None

    def start(self, episodes: int, rng: np.random.Generator) -> Columns:
        return {"health": rng.normal(size=episodes)}

    def behave(self, state: Columns, rng: np.random.Generator) -> Columns:
        return chosen(("wait", "treat"), expit(-0.4 - 0.5 * state["health"]), rng)

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        treats = action == "treat"
        return {
            "reward": 1 + np.tanh(state["health"]) - 0.5 * treats + rng.normal(0, 0.5, len(action)),
            "health": 0.75 * state["health"] + 0.7 * treats - 0.3 + rng.normal(0, 0.5, len(action)),
        }

    def proposal(self, state: Columns) -> Actions:
        return np.where(state["health"] < 0.6, "treat", "wait")

    @cached_property
    def _best(self) -> Rule:
        return best_on_grid(self, "health", np.linspace(-4, 4, 81), ["wait", "treat"])

    def optimum(self, state: Columns) -> Actions:
        return self._best(state)


class Dropout(Clinic):
    """The sick may die, and the treated leave the record more often than the others."""

    episodes = 1500

    def __init__(self, leaving: float = 0.25) -> None:
        self._leaving = leaving

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        dies = rng.random(len(action)) < 0.25 * expit(-0.5 - state["health"])
        return super().step(state, action, rng) | {"terminated": dies, "_elapsed": np.where(dies, np.inf, 1)}

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        leaves = rng.random(len(table)) < np.where(table["action"] == "treat", self._leaving, 0.03)
        stops = pl.col("terminated") | pl.col("_leaves")
        return table.with_columns(_leaves=leaves).filter((stops.cum_sum() - stops).over("episode") == 0)


class ExportWindow(Clinic):
    """Health fades over the gap between visits. The export ends on one date, which hides the long gaps."""

    episodes = 1200
    length = 40
    options = {"step": "date"}  # noqa: RUF012

    def step(self, state: Columns, action: Actions, rng: np.random.Generator) -> Columns:
        after = super().step(state, action, rng)
        gap = np.ceil(rng.exponential(40, len(action)))
        return after | {"health": after["health"] - 0.012 * (gap - 40), "_gap": gap}

    def recorded(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        joined = pl.Series(rng.integers(300, size=len(table) // self.length).repeat(self.length))
        day = (pl.col("_gap").cum_sum() - pl.col("_gap")).over("episode") + joined
        dated = table.with_columns(_day=day.cast(pl.Int64)).filter(pl.col("_day") < 365)
        return dated.with_columns(date=FIRST_DAY + dated["_day"].to_numpy()).drop("step")
