"""What the estimators and the learners find out about a log, whatever the policy. Each piece is found once."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bellfit.approx.radial import nearest_centre, place_centres
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.support import Support
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Ints
from bellfit.batch.bounds import value_bounds
from bellfit.batch.relevance import relevant_columns, steered_columns
from bellfit.logs.dataset import Dataset
from bellfit.logs.history import History
from bellfit.logs.log import Log
from bellfit.logs.timing import discount_a_row, with_carry
from bellfit.ope.aggregation import AggregatedChain
from bellfit.ope.lstd.columns import Inputs, Sources
from bellfit.ope.rollout.escape import Escapes
from bellfit.ope.rollout.model import Model
from bellfit.ope.settings import SETTINGS


class LogStructure:
    """All but the bounds come from the dataset's first part."""

    def __init__(self, data: Dataset, gamma: float, rng: np.random.Generator, *, models: bool = True) -> None:
        self.gamma = discount_a_row(data.first, gamma)
        self.data = data if data.first.elapsed is None else data.transformed(partial(with_carry, gamma, self.gamma))
        self.bounds = value_bounds(data.summary, self.gamma)
        self.log = self.data.first
        self._relevance_rng, self._centres_rng, self._inputs_rng = rng.spawn(3)
        self._escapes_seed = int(self._centres_rng.spawn(1)[0].integers(2**32))
        self._given = (gamma, rng)
        self._models = models

    def changed(self, change: Callable[[Log], Log], gamma: float | None = None, models: bool = True) -> "LogStructure":
        """Start afresh on a changed log, or with another discount."""
        own_gamma, rng = self._given
        return LogStructure(
            self.data.transformed(change),
            own_gamma if gamma is None else gamma,
            rng.spawn(1)[0],
            models=models and self._models,
        )

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.log)

    @cached_property
    def support(self) -> Support:
        """Which actions the log takes in each region of states."""
        return Support.of(self.sample)

    @cached_property
    def relevant(self) -> Bools:
        """The columns along which states are near or far. No estimate's fit is limited to them."""
        return relevant_columns(self.sample, self._relevance_rng) | steered_columns(self.sample)

    @cached_property
    def neighbourhoods(self) -> Ints:
        """The k-means cell of each point."""
        sample = self.sample
        if not sample.successors.nnz:
            return np.zeros(len(sample.of_point), np.int64)
        is_category = np.array([column.categories is not None for column in sample.schema.columns])
        # A cell that straddled categories would let the chain leak between them.
        points = Standardiser.of(sample.schema, sample.states).weighted(self.relevant * (1.0 + is_category))(
            sample.states
        )
        count = np.clip(
            sample.rows // (SETTINGS.region_rows * sample.actions),
            1,
            min(SETTINGS.max_regions, 1 + SETTINGS.max_slots // sample.actions),
        )
        centres = place_centres(points, sample.visits, int(count), self._centres_rng)
        return nearest_centre(points, centres)[sample.of_point]

    def regional_chain(self, sample: Sample) -> AggregatedChain:
        """Return the model of a sample of this log's points, with each neighbourhood as one place."""
        place = np.empty(len(sample.states), np.int64)
        place[sample.of_point] = self.neighbourhoods
        return AggregatedChain(sample, place, self.gamma, self.log.horizon)

    @cached_property
    def escapes(self) -> Escapes | None:
        return Escapes.of(self.log, self.relevant, self._escapes_seed)

    @cached_property
    def history(self) -> History:
        return History.of(self.log, self.gamma)

    @cached_property
    def inputs(self) -> Inputs:
        """The binned columns that a basis grows on."""
        return Inputs.of(self.log, Sources.of(self.log, self.relevant, self.history, self._inputs_rng))

    @cached_property
    def index(self) -> StateIndex | None:
        """The states, if they repeat enough for a table."""
        sample = self.sample
        if sample.schema.amounts:  # Neighbouring amounts must share their evidence.
            return None
        lone_share = np.count_nonzero(np.bincount(sample.of_point[self.log.point]) == 1) / self.log.transitions
        is_tiny = self.log.transitions < SETTINGS.few_states
        repeats = lone_share <= SETTINGS.max_lone_share or sample.has_no_neighbours or is_tiny
        return StateIndex.of(sample) if repeats else None

    @cached_property
    def model(self) -> Model | None:
        """A model of the dynamics, if they are nearly deterministic."""
        if (
            not self._models
            or self.index
            or self.log.terminated.all()
            or self.log.elapsed is not None
            or self.log.schema.amounts
        ):
            return None
        return Model.of(self.log, self.relevant, self.support)
