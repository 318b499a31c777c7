"""The places where a log is thin, in words."""

import math
from dataclasses import dataclass

from bellfit.diagnostics.variance import Spot
from bellfit.report import wording


@dataclass(frozen=True)
class DescribedSpot:
    where: str
    action: str | None
    rows: int
    log_share: float
    policy_share: float
    noise_share: float | None

    @property
    def narrowing(self) -> float:
        """By what share twice as many rows here would narrow the noise of the value."""
        return 1 - math.sqrt(1 - (self.noise_share or 0) / 2)


def described_spots(spots: list[Spot]) -> list[DescribedSpot]:
    return [
        DescribedSpot(
            _where(spot),
            None
            if spot.action is None
            else "near " * bool(spot.schema.amounts) + str(spot.schema.actions[spot.action]),
            spot.rows,
            spot.log_share,
            spot.policy_share,
            spot.noise_share,
        )
        for spot in spots
    ]


def _where(spot: Spot) -> str:
    if spot.place >= 0 and spot.places is not None:
        return wording.where(spot.schema, spot.places, spot.place)
    return "in any state" if spot.action is None else "in states where the log stops"
