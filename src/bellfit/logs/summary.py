"""What is known of a whole log without its rows. The summaries of a log's parts add up to the log's."""

from dataclasses import dataclass, replace

from bellfit.base.arrays import Floats
from bellfit.logs.schema import Schema

_SURE_SCORE = 3.5
_LARGE_BIAS = 2.0

Range = tuple[float, ...]
"""The least and the greatest of some numbers, or nothing where there are none."""


def range_of(numbers: Floats | Range) -> Range:
    if isinstance(numbers, tuple):
        return (min(numbers), max(numbers)) if numbers else ()
    return (float(numbers.min()), float(numbers.max())) if len(numbers) else ()


@dataclass(frozen=True)
class Confounder:
    """A category with levels that are too rare to adjust for."""

    name: str
    score: float  # how clearly one episode's action predicts another's reward within them
    bias: float  # that they leave in an action's effect, in standard errors

    @property
    def is_severe(self) -> bool:
        """Whether it surely confounds, and by more than the noise. No allowance can then be trusted."""
        return self.score > _SURE_SCORE and self.bias > _LARGE_BIAS


@dataclass(frozen=True)
class Summary:
    schema: Schema
    horizon: int | None
    has_starts: bool
    notes: tuple[str, ...]
    groups: int
    episodes: int
    transitions: int
    starts: float  # as many as the episodes, or as the rows of a long record
    outcome_names: tuple[str, ...]
    unadjusted: tuple[Confounder, ...]
    longest_episode: int
    passing_rewards: Range  # of the transitions that go on
    final_rewards: Range  # of those that terminate

    @property
    def actions(self) -> tuple[object, ...]:
        return self.schema.actions

    @property
    def state_columns(self) -> list[str]:
        return [column.name for column in self.schema.observed.columns]

    @property
    def adjusting_columns(self) -> list[str]:
        return [column.name for column in self.schema.columns[len(self.state_columns) :]]

    @property
    def rewards(self) -> Range:
        return range_of(self.passing_rewards + self.final_rewards)

    def __add__(self, other: "Summary") -> "Summary":
        return replace(
            self,
            groups=self.groups + other.groups,
            episodes=self.episodes + other.episodes,
            transitions=self.transitions + other.transitions,
            starts=self.starts + other.starts,
            longest_episode=max(self.longest_episode, other.longest_episode),
            passing_rewards=range_of(self.passing_rewards + other.passing_rewards),
            final_rewards=range_of(self.final_rewards + other.final_rewards),
        )
